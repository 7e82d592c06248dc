"""Reads a prediction's picture again, so that predictions of a long video needn't hold theirs."""

import threading
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np

from mmxconn.cache import stamp
from mmxconn.datasets.formats.images import PixelRange
from mmxconn.datasets.formats.media import Frame, open_media
from mmxconn.errors import InputError

_lock = threading.Lock()


def read_again(path: Path, frame: int | None, pixel_range: PixelRange) -> np.ndarray:
    """A video's frames are decoded only once, if they are asked for in order."""
    if not path.is_file():
        raise InputError(f"{path}: is gone, so pass its picture as `image`")
    with _lock:
        return _reader(path.absolute(), stamp(path.stat()), pixel_range).image(frame or 0)


class _Reader:
    def __init__(self, path: Path, version: str, pixel_range: PixelRange) -> None:
        self._path, self._pixel_range = path, pixel_range
        self._frames: Iterator[Frame] = iter(())
        self._last: Frame | None = None

    def image(self, number: int) -> np.ndarray:
        if self._last is None or (self._last.number or 0) > number:
            self._frames, self._last = open_media(self._path, self._pixel_range).frames, None
        while self._last is None or (self._last.number or 0) < number:
            self._last = next(self._frames, None)
            if self._last is None:
                raise InputError(f"{self._path}: has no frame {number}")
        return self._last.image


_reader = lru_cache(maxsize=1)(_Reader)
