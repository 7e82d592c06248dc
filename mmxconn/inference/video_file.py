"""Writes pictures as a video that browsers play: H.264, 4:2:0, with its index first."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

_TICKS_A_SECOND = 90_000
# Without B-frames, times of any spacing stay as they are. The colours are those of the conversion.
# A slower preset would take a good part of a small model's time.
_ENCODER = dict(crf="20", preset="ultrafast", bf="0", colorspace="smpte170m", color_range="tv")


class VideoFile:
    """An MP4 file, opened at its first frame. If a write fails, it is removed."""

    def __init__(self, path: Path, fps: float) -> None:
        self._path, self._fps = path, fps
        self._container: Any = None
        self._tick = -1

    def write(self, picture: np.ndarray, seconds: float) -> None:
        # 4:2:0 needs even sides.
        if any(odd := [side % 2 for side in picture.shape[:2]]):
            picture = np.pad(picture, [(0, odd[0]), (0, odd[1]), (0, 0)], "edge")
        with self._removed_on_failure():
            if self._container is None:
                self._open(width=picture.shape[1], height=picture.shape[0])
            # If a stream's size changes midway, the encoder resizes to the first.
            frame = av.VideoFrame.from_ndarray(picture, format="bgr24")
            self._tick = max(round(seconds * _TICKS_A_SECOND), self._tick + 1)
            frame.pts, frame.time_base = self._tick, Fraction(1, _TICKS_A_SECOND)
            self._encode(frame)

    def close(self) -> None:
        if self._container is not None:
            with self._removed_on_failure():
                self._encode(None)
                self._container.close()

    def _open(self, width: int, height: int) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        name = str(self._path.absolute())
        self._container = av.open(name, "w", "mp4", container_options=dict(movflags="+faststart"))
        rate = Fraction(self._fps).limit_denominator(1001)
        self._stream = self._container.add_stream("libx264", rate, dict(_ENCODER))
        codec = self._stream.codec_context
        codec.width, codec.height, codec.pix_fmt = width, height, "yuv420p"
        self._stream.time_base = codec.time_base = Fraction(1, _TICKS_A_SECOND)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = round(_TICKS_A_SECOND / self._fps)  # only the last one's is kept
            self._container.mux(packet)

    @contextmanager
    def _removed_on_failure(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            container, self._container = self._container, None
            with suppress(av.FFmpegError):
                if container is not None:
                    container.close()
            self._path.unlink(missing_ok=True)
            raise OSError(f"{self._path}: {error.strerror}") from error
