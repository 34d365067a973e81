"""Handing freed memory back to the system. Left alone, glibc and Arrow keep the gaps in their heaps."""

import ctypes

import pyarrow as pa

_malloc_trim = getattr(ctypes.pythonapi, "malloc_trim", int)


def release() -> None:
    pa.default_memory_pool().release_unused()
    _malloc_trim(0)
