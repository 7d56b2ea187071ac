"""Let glibc reuse the memory of one batch for the next."""

import ctypes
import os
import platform
from functools import cache

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h
LARGEST_REUSED_BYTES = 32 << 20  # the most that glibc allows
MOST_KEPT_BYTES = 256 << 20


@cache
def reuse_freed_memory() -> None:
    """By default it hands large arrays back to the kernel, and each batch faults them in again, page by page.

    This makes the `quick` ResNet-18's inference and gradients 24% faster on 2 cores. The setting is the whole
    process's, so it is made only in those that idadv starts, and one that the user made stands.
    """
    if platform.libc_ver()[0] != "glibc" or {"MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"} & set(os.environ):
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_THRESHOLD, LARGEST_REUSED_BYTES)
    libc.mallopt(M_TRIM_THRESHOLD, MOST_KEPT_BYTES)


def is_own_process() -> bool:
    """Whether idadv started this process, and so may change its settings for good."""
    return bool(reuse_freed_memory.cache_info().currsize)
