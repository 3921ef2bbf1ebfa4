"""Spares the allocator and the garbage collector work that is of no use."""

import ctypes
import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_KEPT_BYTES = 2**26


def keep_freed_memory() -> None:
    """Or glibc gives each batch's arrays back to the system, and faults their pages in again."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, _KEPT_BYTES // 2)
        mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)


@contextmanager
def collector_paused() -> Iterator[None]:
    """For a large import, which makes no garbage, and spends a quarter of its time seeking it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
