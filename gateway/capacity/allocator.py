"""Keeps the process's memory close to what its requests hold."""

import ctypes
import platform

_M_ARENA_MAX = -8


def share_freed_memory() -> None:
    """glibc gives each thread a heap of its own, and each would keep the most that it ever held."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
