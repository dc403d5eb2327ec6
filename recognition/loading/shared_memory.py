"""Memory for batches. A loader's worker reuses it once no process refers to it any more.

torch copies each batch into new shared memory, which costs about as much as making the batch.
"""

import ctypes
import math
import mmap
import os
import sys
import weakref
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

_MAX_KEPT = 12
_CLOSE_ON_EXEC = 1
# What torch itself opens a tensor from another process with. It keeps a copy of the descriptor.
_MAP_FILE = "_new_shared_fd_cpu"


class Buffer(NamedTuple):
    own: Tensor  # to fill
    tensor: Tensor  # the same memory, to hand on


Allocator = Callable[[tuple[int, ...], torch.dtype], Buffer]


def private(shape: tuple[int, ...], dtype: torch.dtype) -> Buffer:
    tensor = torch.empty(shape, dtype=dtype)
    return Buffer(tensor, tensor)


def for_a_worker() -> Allocator:
    """That call is private. Without it, batches are copied as torch would."""
    can_share = sys.platform == "linux" and hasattr(torch.UntypedStorage, _MAP_FILE)
    return _Pool().take if can_share else private


class _Block:
    def __init__(self, size: int) -> None:
        # Through the C library, because conda's Python has no `os.memfd_create`.
        libc = ctypes.CDLL(None, use_errno=True)
        self.size, self._file = size, libc.memfd_create(b"batch", _CLOSE_ON_EXEC)
        if self._file < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        weakref.finalize(self, os.close, self._file)
        os.ftruncate(self._file, size)
        self._memory = mmap.mmap(self._file, size)

    def lend(self, shape: tuple[int, ...], dtype: torch.dtype) -> Buffer | None:
        """None while it is on loan.

        The tensor gets an opening of the file of its own, which is locked. Its descriptor travels
        with the tensor, and the kernel unlocks it when the last copy in any process is closed.
        """
        import fcntl

        with open(f"/proc/self/fd/{self._file}", "r+b", 0) as loan:
            try:
                fcntl.flock(loan, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return None
            storage = getattr(torch.UntypedStorage, _MAP_FILE)(loan.fileno(), self.size)
        tensor = torch.empty(0, dtype=dtype).set_(storage).view(shape)
        return Buffer(torch.frombuffer(self._memory, dtype=dtype).view(shape), tensor)


class _Pool:
    def __init__(self) -> None:
        self._blocks: deque[_Block] = deque(maxlen=_MAX_KEPT)

    def take(self, shape: tuple[int, ...], dtype: torch.dtype) -> Buffer:
        size = dtype.itemsize * math.prod(shape)
        for block in self._blocks:
            if block.size == size and (buffer := block.lend(shape, dtype)):
                return buffer
        self._blocks.append(_Block(size))
        return self.take(shape, dtype)
