"""Keeping a process that reads slide after slide at a steady size."""

import ctypes
import platform


def give_back() -> None:
    """glibc keeps freed frames in each past thread's heap: about 10 MB more with every slide."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
