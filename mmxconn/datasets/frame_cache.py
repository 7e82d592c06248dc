"""Keeps large training frames as they were decoded, since a run draws each of them many times."""

import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np

from mmxconn.atomic import atomic_write

DEFAULT_GB = 4
_FREE_BYTES_LEFT = 10 * 10**9  # for checkpoints, and for whatever else uses the disk


class FrameCache:
    """Raw arrays in `folder`, which workers and ranks share. Results never depend on it.

    Once it has `max_bytes`, or can't be written, further frames are decoded each time.
    """

    def __init__(self, folder: Path, max_bytes: float) -> None:
        self.folder, self.max_bytes = folder, max_bytes
        self._is_full = False

    def get(self, name: str, decode: Callable[[], np.ndarray]) -> np.ndarray:
        path = self.folder / f"{name}.npy"
        with suppress(OSError, ValueError, EOFError):
            # Mapped, so that only a patch's rows are read. Changes don't reach the file.
            return np.asarray(np.load(path, mmap_mode="c"))
        pixels = decode()
        with suppress(OSError):
            if self._has_room_for(pixels.nbytes):
                with atomic_write(path, durable=False) as file:
                    np.save(file, np.ascontiguousarray(pixels))
        return pixels

    def _has_room_for(self, size: int) -> bool:
        if not self._is_full:
            self.folder.mkdir(exist_ok=True)
            with os.scandir(self.folder) as entries:
                used = sum(entry.stat().st_size for entry in entries)
            free = shutil.disk_usage(self.folder).free - _FREE_BYTES_LEFT
            self._is_full = size > min(self.max_bytes - used, free)
        return not self._is_full

    def clear(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
