"""Keeps the process's memory close to what its requests hold."""

import ctypes
import platform

_M_ARENA_MAX = -8


def share_freed_memory() -> None:
    """Limits glibc to one heap. With a heap for each thread, each would stay at its peak size."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
