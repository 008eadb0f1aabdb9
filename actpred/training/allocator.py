"""Keeping the memory that a training step frees, for the next step.

This is here for speed alone. glibc returns large blocks to the kernel, and faulting them in again does not spread over
threads. docs/speed.md says what it gains.
"""

import ctypes
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def keep_freed_memory() -> None:
    """For the rest of this process."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(M_MMAP_THRESHOLD, 2**25)  # its maximum
        ctypes.CDLL(None).mallopt(M_TRIM_THRESHOLD, 2**28)
