import struct

import av
import numpy as np
import pytest
from PIL import Image

from mmxconn.datasets.formats.media import find_media, open_media
from mmxconn.errors import InputError
from tests.videos import noise, write_video

UNEVEN = [0, 1, 2, 3, 5, 8, 12, 30]
PAUSED = [0, 1, 2, *range(100, 117)]  # as a screen's recording is while nothing moves
KINDS = {
    "plain.mp4": {},
    "index_first.mp4": dict(movflags="+faststart"),
    "fragments.mp4": dict(movflags="empty_moov", frag_duration="700000"),
    "long_sound.mp4": dict(sound=4, movflags="+faststart"),
    "long_sound.mkv": dict(sound=4),
    "late_start.mkv": dict(times=range(5, 25)),
    "av1.mp4": dict(codec="libsvtav1", movflags="+faststart"),
    "vp9.webm": dict(codec="libvpx-vp9"),
    "camera.ts": {},
    "mjpeg.avi": dict(codec="mjpeg", pix_fmt="yuvj420p"),
    "b_frames.avi": {},
    "flash.flv": {},
    "windows.wmv": dict(codec="wmv2"),
    "dvd.mpg": dict(codec="mpeg2video", fps=25),
}


def frames_of(path, **options):
    return list(open_media(path, **options).frames)


@pytest.mark.parametrize("name", KINDS)
def test_a_whole_video_passes_and_a_cut_one_is_reported(name, tmp_path):
    path = write_video(tmp_path / name, noise(20, (64, 64)), **KINDS[name])
    frames, content = frames_of(path), path.read_bytes()
    assert [frame.number for frame in frames] == list(range(20))
    assert (np.diff([frame.seconds for frame in frames]) > 0).all() and frames[0].seconds == 0
    for share in (0, 0.3, 0.55, 0.8):
        path.write_bytes(content[: int(share * len(content))])
        with pytest.raises(InputError, match=f"{name}: .*cut short"):
            frames_of(path)


@pytest.mark.parametrize(
    ("name", "times"),
    [
        *((name, None) for name in ("index_first.mp4", "mjpeg.avi", "flash.flv")),
        *((name, PAUSED) for name in ("index_first.mp4", "fragments.mp4", "vp9.webm")),
        ("index_first.mp4", range(600, 620)),
    ],
)
def test_a_cut_between_two_frames_is_reported(name, times, tmp_path):
    path = write_video(tmp_path / name, noise(20), times=times, **KINDS[name])
    assert len(frames_of(path)) == 20
    with av.open(str(path)) as container:
        place = [packet.pos for packet in container.demux()][12]
    path.write_bytes(path.read_bytes()[:place])
    with pytest.raises(InputError, match="cut short or damaged; 12 frames"):
        frames_of(path)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi"])
def test_frames_at_a_varying_rate_keep_their_times(name, tmp_path):
    codec = "mpeg4" if name == "a.avi" else "libx264"
    frames = frames_of(write_video(tmp_path / name, noise(8), times=UNEVEN, codec=codec))
    assert [10 * frame.seconds for frame in frames] == pytest.approx(UNEVEN)


def test_a_trimmed_video_gives_the_frames_that_a_player_shows(tmp_path):
    greys = [np.full((48, 64, 3), 10 * number, np.uint8) for number in range(20)]
    path = write_video(tmp_path / "trimmed.mp4", greys, times=range(-6, 14))
    content = path.read_bytes()
    length = content.index(b"elst") + 12  # of the edit, in milliseconds
    path.write_bytes(content[:length] + struct.pack(">I", 500) + content[length + 4 :])
    assert [round(frame.image.mean() / 10) for frame in frames_of(path)] == [6, 7, 8, 9, 10]


def test_recordings_that_are_joined_or_have_no_times_pass(tmp_path):
    joined = write_video(tmp_path / "joined.ts", noise(5))
    joined.write_bytes(joined.read_bytes() * 2)
    for path in (joined, write_video(tmp_path / "raw.h264", noise(10), fps=25)):
        gaps = np.diff([frame.seconds for frame in frames_of(path)])
        assert gaps.tolist() == pytest.approx([gaps[0]] * 9) and gaps[0] > 0


def test_a_phones_video_is_read_upright(tmp_path):
    image = np.zeros((48, 64, 3), np.uint8)
    image[:16, :16] = (200, 90, 30)
    path = write_video(tmp_path / "phone.mp4", [image])
    content = path.read_bytes()
    matrix = content.index(b"tkhd") + 44
    clockwise = struct.pack(">9i", 0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30)
    path.write_bytes(content[:matrix] + clockwise + content[matrix + 36 :])
    (frame,) = frames_of(path)
    assert frame.image.shape == (64, 48, 3)
    assert frame.image[5, -5].tolist() == pytest.approx([200, 90, 30], abs=6)


def test_a_tag_that_is_not_utf8_does_no_harm(tmp_path):
    path = write_video(tmp_path / "a.avi", noise(2), codec="mpeg4")
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"\xe4\xf6\xfc\xdf"))
    assert len(frames_of(path)) == 2


def test_deep_images_and_videos_follow_the_pixel_range(tmp_path):
    deep = np.full((16, 16), 512, np.uint16)
    Image.fromarray(deep).save(tmp_path / "a.png")
    write_video(tmp_path / "a.mkv", [deep], codec="ffv1", pix_fmt="gray16le")
    for path in find_media(tmp_path):
        assert (frames_of(path, pixel_range=(0, 1023))[0].image == 128).all()


def test_files_that_are_skipped_are_named(tmp_path, caplog):
    for name in ("a.ts", "b.png", "c.raw", "README", ".DS_Store"):
        (tmp_path / name).touch()
    assert [path.name for path in find_media(tmp_path)] == ["a.ts", "b.png"]
    assert sorted(line.split()[-1] for line in caplog.messages) == ["README", "c.raw"]


def test_a_live_recording_that_states_no_size_passes(tmp_path):
    assert len(frames_of(write_video(tmp_path / "a.mkv", noise(3), live="1"))) == 3
