import struct

import cv2
import numpy as np
import pytest

from mmxconn.datasets.formats.caltech.seq import SeqVideo
from mmxconn.errors import InputError


def seq_bytes(frames, *, kind=1, version=3, trailer=8, count=None, real_bits=8):
    height, width = frames[0].shape[:2]
    step = frames[0].nbytes + 40
    header = bytearray(8192 if version >= 5 else 1024)
    struct.pack_into("<I24xii", header, 0, 0xFEED, version, 1024)
    count = len(frames) if count is None else count
    depth = (frames[0][0, 0].nbytes * 8, real_bits, frames[0].nbytes)
    struct.pack_into("<9I", header, 548, width, height, *depth, kind, count, 0, step)
    if kind in (100, 200):
        return header + b"".join(frame.tobytes().ljust(step, b"\7") for frame in frames)
    payloads = [cv2.imencode(".png", frame)[1].tobytes() for frame in frames]
    stamp = b"\1" * 8 + bytes(trailer - 8)
    return header + b"".join(struct.pack("<I", len(png) + 4) + png + stamp for png in payloads)


def noise(count, channels=3, seed=0):
    return list(np.random.default_rng(seed).integers(0, 256, (count, 6, 9, channels), np.uint8))


@pytest.mark.parametrize("kind", [1, 100, 200])
@pytest.mark.parametrize("version", [3, 5])
@pytest.mark.parametrize("trailer", [8, 16])
@pytest.mark.parametrize(("frame_count", "stated"), [(1, 1), (7, 7), (7, 0)])
def test_frames_read_back_in_any_order(tmp_path, kind, version, trailer, frame_count, stated):
    frames = noise(frame_count, 1 if kind == 100 else 3)
    content = seq_bytes(frames, kind=kind, version=version, trailer=trailer, count=stated)
    (tmp_path / "V000.seq").write_bytes(content)
    video = SeqVideo(tmp_path / "V000.seq")
    assert len(video) == frame_count
    for number in reversed(range(frame_count)):
        assert (video[number].read() == frames[number]).all()
        assert video[number].read().shape == (6, 9, 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a Norpix"),
        (bytes(2000), "not a Norpix"),
        (seq_bytes(noise(3))[:-60], "cut short"),
        (seq_bytes(noise(3), count=5), "holds 3 whole frames, but its header says 5"),
        (seq_bytes(noise(3), kind=200)[:-60], "holds 2 whole frames"),
        (seq_bytes(noise(3), kind=101), "image format 101"),
        (seq_bytes(noise(3, channels=4), kind=200), "frames of 32 bits"),
    ],
    ids=range(7),
)
def test_bad_files_name_the_cause(tmp_path, content, message):
    (tmp_path / "V000.seq").write_bytes(content)
    with pytest.raises(InputError, match=rf"V000\.seq.*{message}"):
        SeqVideo(tmp_path / "V000.seq")


@pytest.mark.parametrize(("kind", "channels"), [(100, 1), (200, 3)])
@pytest.mark.parametrize("bits", [10, 12, 16])
def test_raw_frames_honour_their_bit_depth(tmp_path, kind, channels, bits):
    frames = noise(3, channels)
    deep = [frame.astype("<u2") << bits - 8 for frame in frames]
    (tmp_path / "V000.seq").write_bytes(seq_bytes(deep, kind=kind, real_bits=bits))
    frame = SeqVideo(tmp_path / "V000.seq")[2]
    assert (frame.read() == frames[2]).all()
    assert (frame.read((0, 511)) == (deep[2] // 2).clip(0, 255)).all()


def test_the_index_is_cached_until_the_file_changes(tmp_path, monkeypatch):
    path = tmp_path / "V000.seq"
    path.write_bytes(seq_bytes(noise(3)))
    SeqVideo(path)
    with monkeypatch.context() as patch:
        patch.delattr(SeqVideo, "_scan")
        assert len(SeqVideo(path)) == 3
    path.write_bytes(seq_bytes(noise(5)))
    assert len(SeqVideo(path)) == 5
    assert list(tmp_path.iterdir()) == [path]


def test_a_real_video(real_data):
    video = SeqVideo(real_data / "caltech" / "peds30.seq")
    first, second, last = (video[number].read().astype(float) for number in (0, 1, 29))
    assert len(video) == 30 and last.shape == (video.height, video.width, 3)
    assert 0 < np.abs(first - second).mean() < np.abs(first - last).mean()
