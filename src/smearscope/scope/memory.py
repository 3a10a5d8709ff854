"""Keeping a process that reads slide after slide at a steady size."""

import ctypes
import gc
import platform

_M_ARENA_MAX = -8


def share_heaps() -> None:
    """glibc gives each thread a heap, and each keeps the frames that passed through it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 2)


def release_free_memory() -> None:
    """Left alone, glibc would keep a little more after every slide."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
