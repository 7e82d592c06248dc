"""Keeps a CPU training step from spending a quarter of its time on page faults."""

import ctypes
import platform

from mmengine.device import get_device

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def reuse_freed_memory() -> None:
    """glibc maps each large tensor afresh and unmaps it when freed. Have it keep them instead.

    This holds for the rest of the process, whose size then stays near its peak.
    """
    if platform.libc_ver()[0] == "glibc" and get_device() == "cpu":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
