"""Keeps a CPU from spending a quarter of its time on page faults, in memory that stays flat."""

import ctypes
import platform
from typing import Any

from mmengine.device import get_device
from mmengine.hooks import Hook

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h
_PASSES_BETWEEN_RELEASES = 16
_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def reuse_freed_memory() -> None:
    """glibc maps each large tensor afresh and unmaps it when freed. Have it keep them instead.

    This holds for the rest of the process, whose size then stays near its peak.
    """
    if _LIBC and get_device() == "cpu":
        _LIBC.mallopt(_M_MMAP_MAX, 0)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, -1)


def release_gaps(passes: int) -> None:
    """Call with the number of passes so far, wherever something is kept of each.

    The few bytes that a metric keeps of an image land in the room of a freed tensor, which is then
    too small for the next image's. Such gaps would add up to a tensor for every image.
    """
    if _LIBC and passes % _PASSES_BETWEEN_RELEASES == 0:
        _LIBC.malloc_trim(0)


class ReleaseGapsHook(Hook):
    """For what `KeptResults` doesn't reach: a stock config's loops, and users' hooks."""

    def after_test_iter(self, runner: Any, batch_idx: int, *batch: Any, **named: Any) -> None:
        release_gaps(batch_idx + 1)

    after_val_iter = after_test_iter
