"""Decodes video files, and tells a damaged one from one that is only unusual."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import Container

from mmxconn.datasets.formats.images import PixelRange, to_8_bits
from mmxconn.errors import InputError

USUAL_FPS = 30.0
_TRANSPORT_PACKET_SIZES = (188, 192, 204)
# Before PyAV 19, a title that isn't UTF-8 would be an error.
_OPEN: dict[str, Any] = (
    dict(metadata_errors="ignore") if hasattr(Container, "metadata_errors") else {}
)


def upright_bgr(frame: av.VideoFrame, pixel_range: PixelRange) -> np.ndarray:
    """Phones store a portrait video on its side, with a note of the angle."""
    if frame.format.name in ("gray16le", "gray16be"):  # a sensor's values, not a screen's
        image = np.dstack([to_8_bits(frame.to_ndarray(), pixel_range)] * 3)
    else:
        image = frame.to_ndarray(format="bgr24")
    return np.ascontiguousarray(np.rot90(image, round(frame.rotation / 90)))


def _matroska_size(path: Path) -> int:
    """Where the element after the header ends, which holds the rest; 0 if a live file can't say."""
    with path.open("rb") as file:
        for _ in range(2):
            first = file.read(5)[-1]  # of the size, after the name; leading zeros count its bytes
            more = max(0, 8 - first.bit_length())
            unknown = 2 ** (7 * more + 7) - 1
            size = int.from_bytes(bytes([first]) + file.read(more), "big") & unknown
            if size == unknown:
                return 0
            end = file.tell() + size
            file.seek(min(end, path.stat().st_size))
    return end


class Video:
    """An open video file, to be read once. `count` is the header's, and only a guide."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            # Absolute, so that FFmpeg can't take the start of the name for a protocol.
            self.container = av.open(str(path.absolute()), "r", **_OPEN)
        except av.FFmpegError as error:
            raise InputError(f"{path}: not a readable video, or cut short: {error}") from error
        self.stream: Any = self.container.streams.best("video")
        if self.stream is None or self.stream.codec_context is None:
            self.container.close()
            raise InputError(f"{path}: has no video that can be decoded")
        rate = float(self.stream.average_rate or self.stream.guessed_rate or 0)
        self.fps = rate if 0 < rate < 1000 else USUAL_FPS
        self.count = self.stream.frames or None
        self._is_damaged = False
        self._end = 0.0  # in seconds, of what has been read; the sound may outlast the picture

    def frames(self) -> Iterator[tuple[av.VideoFrame, float]]:
        """Each frame that can be decoded, with its time from the first. Damage is raised last."""
        count, seconds, previous, longest_gap = 0, 0.0, None, 1 / self.fps
        with self.container:
            for count, frame in enumerate(self._decoded(), start=1):
                if count > 1:
                    # Raw streams have no times, and those of joined recordings start again.
                    gap = 0 if None in (previous, frame.time) else frame.time - previous
                    seconds += gap if gap > 0 else 1 / self.fps
                    longest_gap = max(longest_gap, gap)
                previous = frame.time
                yield frame, seconds
            # Some containers don't say how long the last frame lasts.
            if not count or self._is_damaged or self._is_cut_short(slack=1.5 * longest_gap):
                raise InputError(f"{self.path}: cut short or damaged; {count} frames could be read")

    def _decoded(self) -> Iterator[Any]:
        started = False
        for packet in self._packets():
            try:
                frames = packet.decode()
            except av.FFmpegError:
                self._is_damaged |= started  # a broadcast's recording starts between key frames
                continue
            for frame in frames:
                self._is_damaged |= frame.is_corrupt
                started = True
                yield frame

    def _packets(self) -> Iterator[Any]:
        # A transport stream also calls the seam between two intact recordings corrupt.
        is_marked = self.container.format.name != "mpegts"
        try:
            for packet in self.container.demux():
                if (start := packet.dts if packet.pts is None else packet.pts) is not None:
                    end = (start + (packet.duration or 0)) * packet.time_base
                    self._end = max(self._end, float(end))
                self._is_damaged |= is_marked and packet.is_corrupt
                if packet.stream.index == self.stream.index:
                    yield packet
        except av.FFmpegError:
            self._is_damaged = True

    def _is_cut_short(self, slack: float) -> bool:
        """By bytes, or else by time: a count of frames is wrong for a trimmed file."""
        name, size = self.container.format.name, self.path.stat().st_size
        if name == "mpegts":
            return all(size % packet for packet in _TRANSPORT_PACKET_SIZES)
        # After a long pause, the slack is long too.
        if name == "matroska,webm" and size < _matroska_size(self.path):
            return True
        if "mp4" in name and any(each.pos + each.size > size for each in self.stream.index_entries):
            return True
        if name in ("mpeg", "mpegvideo"):  # they state no length
            return False
        if name == "avi":  # FFmpeg shortens the duration to what the file holds
            stated = self.stream.frames * self.stream.time_base
        elif self.stream.duration:
            stated = self.stream.duration * self.stream.time_base
        else:
            stated = (self.container.duration or 0) / av.time_base
        start = (self.container.start_time or 0) / av.time_base
        return self._end + slack < float(stated) + min(start, 0)
