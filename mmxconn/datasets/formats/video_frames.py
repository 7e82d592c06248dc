"""Some of a video's frames, to be read in any order."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, pairwise
from pathlib import Path

import av
import numpy as np

from mmxconn.datasets.formats.caltech.seq import SeqVideo
from mmxconn.datasets.formats.images import FULL_RANGE, PixelRange
from mmxconn.datasets.formats.video import USUAL_FPS, Video, upright_bgr
from mmxconn.errors import InputError

_SECONDS_BACK = (0, 2, 20)  # some containers seek to after the key frame that is needed


def list_video_frames(path: Path, per_second: float) -> list[dict]:
    """`frame_number`, `width` and `height`; and a `timestamp` to seek to, if they are sound."""
    if path.suffix.lower() == ".seq":
        seq = SeqVideo(path)
        stride = max(round((seq.fps if 0 < seq.fps < 1000 else USUAL_FPS) / per_second), 1)
        size = dict(width=seq.width, height=seq.height)
        return [dict(frame_number=number, **size) for number in range(0, len(seq), stride)]
    frames, last_slot = [], -1
    timestamps: list = []
    for number, (frame, seconds) in enumerate(Video(path).frames()):
        timestamps.append(frame.pts)
        if (slot := int(seconds * per_second + 1e-6)) > last_slot:
            height, width = upright_bgr(frame, FULL_RANGE).shape[:2]
            frames.append(dict(frame_number=number, width=width, height=height))
            last_slot = slot
    if None in timestamps or any(a >= b for a, b in pairwise(timestamps)):
        return frames
    return [{**frame, "timestamp": timestamps[frame["frame_number"]]} for frame in frames]


def read_video_frame(
    path: Path, number: int, timestamp: int | None, pixel_range: PixelRange
) -> np.ndarray:
    if path.suffix.lower() == ".seq":
        return SeqVideo(path)[number].read(pixel_range)
    for frame in _sought(path, timestamp) if timestamp is not None else ():
        return upright_bgr(frame, pixel_range)
    for frame, _ in islice(Video(path).frames(), number, None):
        return upright_bgr(frame, pixel_range)
    raise InputError(f"{path}: has no frame {number} any more")


def _sought(path: Path, timestamp: int) -> Iterator[av.VideoFrame]:
    """The frame, if seeking can reach it from a key frame."""
    video = Video(path)
    with video.container as container, suppress(av.FFmpegError):
        for seconds in _SECONDS_BACK:
            container.seek(timestamp - int(seconds / video.stream.time_base), stream=video.stream)
            has_key_frame = False
            for frame in container.decode(video.stream):
                has_key_frame |= bool(frame.key_frame)
                if frame.pts == timestamp and has_key_frame:
                    yield frame
                if frame.pts is None or frame.pts >= timestamp:
                    break
