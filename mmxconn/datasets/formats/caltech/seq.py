"""Norpix .seq videos, as Caltech ships them, with random access to frames."""

import math
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from mmxconn.cache import cached_arrays
from mmxconn.datasets.formats.images import FULL_RANGE, PixelRange, read_pixels, to_8_bits
from mmxconn.errors import InputError

MAGIC = 0xFEED
HEADER_SIZE = 1024
_VERSION_5_HEADER_SIZE = 8192
_COMPRESSED_FORMATS = (1, 2, 102, 201)  # PNG and JPEG
_RAW_CHANNELS = {100: 1, 200: 3}
_LENGTH = struct.Struct("<I")


@dataclass(frozen=True)
class SeqFrame:
    """Where one frame lies. Reading it opens the file anew, so it is safe in loader workers."""

    path: Path
    number: int
    offset: int
    size: int
    raw_shape: tuple[int, int, int] | None
    real_bits: int = 8  # how many of a value's bits the camera uses

    def read(self, pixel_range: PixelRange = FULL_RANGE) -> np.ndarray:
        """The frame as 8-bit BGR. The default range gives the top 8 of the bits that are used."""
        if tuple(pixel_range) == FULL_RANGE and self.raw_shape and 8 < self.real_bits < 16:
            pixel_range = (0, 2**self.real_bits - 1)
        return to_8_bits(self.read_pixels(), pixel_range)

    def read_pixels(self) -> np.ndarray:
        """The frame as BGR, with as many bits as the file has."""
        with self.path.open("rb") as file:
            file.seek(self.offset)
            content = file.read(self.size)
        if self.raw_shape is None:
            return read_pixels(f"{self.path}, frame {self.number}", content)
        sample_bytes = self.size // math.prod(self.raw_shape)
        pixels = np.frombuffer(content, f"<u{sample_bytes}").reshape(self.raw_shape)
        return pixels.repeat(3 // pixels.shape[2], axis=2)


class SeqVideo:
    """The frames of a .seq file, counted from 0. The index of compressed frames is cached."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        with self.path.open("rb") as file:
            header = file.read(HEADER_SIZE)
        if len(header) < HEADER_SIZE or _LENGTH.unpack_from(header)[0] != MAGIC:
            raise InputError(f"{path}: not a Norpix .seq file")
        (version,) = struct.unpack_from("<i", header, 28)
        self.width, self.height, bits, self.real_bits, stated_size, kind, count, _, step = (
            struct.unpack_from("<9I", header, 548)
        )
        (self.fps,) = struct.unpack_from("<d", header, 584)
        start = _VERSION_5_HEADER_SIZE if version >= 5 else HEADER_SIZE
        self._raw_shape = None
        if kind in _COMPRESSED_FORMATS:
            index = cached_arrays(self.path, "seq", lambda: {"spans": self._scan(start, count)})
            self._spans = index["spans"]
        elif kind in _RAW_CHANNELS:
            self._raw_shape = (self.height, self.width, _RAW_CHANNELS[kind])
            size = stated_size or self.height * self.width * bits // 8
            if size not in (math.prod(self._raw_shape), 2 * math.prod(self._raw_shape)):
                raise InputError(
                    f"{path}: raw {self.width}x{self.height} frames of {bits} bits take {size} "
                    "bytes; expected one or two bytes for each grey or colour value"
                )
            if not 0 < size <= step:
                raise InputError(f"{path}: frames of {size} bytes cannot lie {step} bytes apart")
            offsets = np.arange(start, self.path.stat().st_size - size + 1, step)[: count or None]
            self._spans = np.stack([offsets, np.full_like(offsets, size)], axis=1)
        else:
            raise InputError(f"{path}: image format {kind} is not JPEG, PNG, raw grey or raw BGR")
        if len(self) == 0 or len(self) < count:
            raise InputError(
                f"{path}: holds {len(self)} whole frames, but its header says {count}. "
                "The file is cut short or damaged."
            )

    def _scan(self, position: int, count: int) -> np.ndarray:
        """(offset, size) of each payload. A frame is a length, the payload, then a trailer."""
        end = self.path.stat().st_size
        spans: list[tuple[int, int]] = []
        trailer = 0
        with self.path.open("rb", buffering=0) as file:
            while not count or len(spans) < count:
                length = _u32_at(file, position)
                if length <= _LENGTH.size:
                    break
                if position + length > end:
                    raise InputError(f"{self.path}: the file is cut short in frame {len(spans)}")
                spans.append((position + _LENGTH.size, length - _LENGTH.size))
                trailer = trailer or (8 if _u32_at(file, position + length + 8) else 16)
                position += length + trailer
        return np.array(spans, np.int64).reshape(-1, 2)

    def __len__(self) -> int:
        return len(self._spans)

    def __getitem__(self, number: int) -> SeqFrame:
        offset, size = self._spans[number].tolist()
        return SeqFrame(self.path, number, offset, size, self._raw_shape, self.real_bits)


def _u32_at(file: BinaryIO, position: int) -> int:
    file.seek(position)
    return int.from_bytes(file.read(_LENGTH.size), "little")
