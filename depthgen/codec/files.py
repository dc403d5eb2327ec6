"""Many small files in one array, so that a kernel can take them all in one call."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from depthgen._runtime.jit import inlined
from depthgen.types import Int64Array, UInt8Array


class Files(NamedTuple):
    data: UInt8Array
    bounds: Int64Array  # (N + 1,) where each starts, and where the last ends

    @classmethod
    def joined(cls, pieces: Sequence[bytes | memoryview], each: int = 1) -> "Files":
        """From their pieces in order, with `each` of them to a file."""
        bounds = np.cumsum([0, *map(len, pieces)])[::each].copy()
        return cls(np.frombuffer(b"".join(pieces), np.uint8), bounds)

    @property
    def sizes(self) -> Int64Array:
        return self.bounds[1:] - self.bounds[:-1]

    def contents(self) -> list[bytes]:
        data = self.data.tobytes()
        return [data[start:end] for start, end in pairwise(self.bounds.tolist())]

    def some(self, rows: slice) -> "Files":
        return Files(self.data, self.bounds[rows.start : rows.stop + 1])


@inlined
def append(out: UInt8Array, at: int, source: UInt8Array) -> int:
    """Copy `source` to `out[at:]`, and return where it ends."""
    target = out[at:]
    for place in range(len(source)):
        target[place] = source[place]
    return at + len(source)


@inlined
def append_file(out: UInt8Array, at: int, files: Files, number: int) -> int:
    return append(out, at, files.data[files.bounds[number] : files.bounds[number + 1]])
