"""Tunes the C allocator of a process that depthgen owns."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_MAX, _ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """Reuse large blocks. glibc hands each back to the kernel, which then has to zero it again."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in (_TRIM_THRESHOLD, 2**31 - 1), (_MMAP_MAX, 0), (_ARENA_MAX, 1):
            ctypes.CDLL(None).mallopt(option, value)
