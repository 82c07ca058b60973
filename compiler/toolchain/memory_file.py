"""Files that live in memory and have no name."""

import ctypes
import os

_MFD_CLOEXEC = 1


def memory_file(label: str) -> int:
    """Its descriptor. This asks libc, since conda-forge builds Python without `os.memfd_create`."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(label.encode(), _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor
