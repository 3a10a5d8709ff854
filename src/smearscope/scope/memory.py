"""Keeps the memory of a process steady while it reads slide after slide."""

import ctypes
import gc
import platform

_M_ARENA_MAX = -8


def share_heaps() -> None:
    """Make threads share heaps. With glibc's one heap a thread, each keeps old frames."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 2)


def release_free_memory() -> None:
    """Return freed memory to the system, which glibc would otherwise keep."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
