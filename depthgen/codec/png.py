"""The shards' own PNGs: one IDAT chunk, and the Up filter on every row.

That is several times faster than Pillow each way. Any PNG library reads these files, but `decode`
reads no others.
"""

import struct
from functools import lru_cache

import deflate
import numpy as np

from depthgen._runtime.jit import inlined, kernel
from depthgen.codec.compress import compress
from depthgen.codec.files import Files
from depthgen.types import UInt8Array, UInt16Array

_UP = 2
_DATA = b"IDAT\x78\x01"  # the chunk's kind, and zlib's header
_DATA_CRC = deflate.crc32(_DATA)


def _chunk(kind: bytes, body: bytes) -> bytes:
    crc = deflate.crc32(body, deflate.crc32(kind))
    return b"".join((len(body).to_bytes(4), kind, body, crc.to_bytes(4)))


@lru_cache
def _head(shape: tuple[int, ...], value_bytes: int) -> bytes:
    """Everything before the IDAT chunk, for grey (H, W) or colour (H, W, 3)."""
    depth_and_colour = 8 * value_bytes, 0 if len(shape) == 2 else 2
    fields = struct.pack(">2I5B", shape[1], shape[0], *depth_and_colour, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + _chunk(b"IHDR", fields)


_TAIL = _chunk(b"IEND", b"")


def encode(images: UInt16Array | UInt8Array) -> Files:
    """(N, H, W) uint16 or uint8, or (N, H, W, 3) uint8 images to PNG files."""
    rows = np.ascontiguousarray(images).view(np.uint8).reshape(*images.shape[:2], -1)
    filtered = np.empty((*rows.shape[:2], 1 + rows.shape[2]), np.uint8)
    _filter(rows, images.itemsize == 2, filtered)
    head, pieces = _head(images.shape[1:], images.itemsize), list[bytes | memoryview]()
    for lines, stream in zip(
        filtered, compress(filtered, 2 if images.ndim == 3 else 3), strict=True
    ):
        adler = deflate.adler32(lines).to_bytes(4)
        crc = deflate.crc32(adler, deflate.crc32(stream, _DATA_CRC)).to_bytes(4)
        pieces += head + (len(stream) + 6).to_bytes(4) + _DATA, stream, adler + crc + _TAIL
    return Files.joined(pieces, 3)


def decode(file: bytes | memoryview, out: UInt16Array | UInt8Array) -> None:
    """Fill an image from a file of `encode`, or raise ValueError."""
    head, rows = _head(out.shape, out.itemsize), out.view(np.uint8).reshape(len(out), -1)
    if file[: len(head)] != head:
        raise ValueError(f"not a {out.shape[1]} x {out.shape[0]} PNG of the expected kind")
    length = rows.size + len(rows)
    try:
        filtered = deflate.zlib_decompress(file[len(head) + 8 : -len(_TAIL) - 4], length)
    except deflate.DeflateError as error:
        raise ValueError("damaged PNG") from error
    if len(filtered) != length or filtered[:: length // len(rows)].count(_UP) != len(rows):
        raise ValueError("a PNG that is cut short or was not written by depthgen")
    _unfilter(np.frombuffer(filtered, np.uint8).reshape(len(rows), -1), out.itemsize == 2, rows)


@inlined
def _combine(row: UInt8Array, above: UInt8Array, sign: int, out: UInt8Array) -> None:
    for i in range(len(out)):
        out[i] = row[i] + sign * above[i]


@inlined
def _swap_bytes(row: UInt8Array) -> None:
    pairs = row.view(np.uint16)
    for i in range(len(pairs)):
        pairs[i] = pairs[i] >> 8 | pairs[i] << 8


@kernel
def _filter(images: UInt8Array, swap: bool, filtered: UInt8Array) -> None:
    for index in range(len(images)):
        rows, lines = images[index], filtered[index]
        for y in range(len(rows)):
            lines[y, 0] = _UP
            _combine(rows[y], rows[max(y - 1, 0)], -1 if y else 0, lines[y, 1:])
            if swap:
                _swap_bytes(lines[y, 1:])


@kernel
def _unfilter(lines: UInt8Array, swap: bool, rows: UInt8Array) -> None:
    for y in range(len(rows)):
        _combine(lines[y, 1:], rows[max(y - 1, 0)], 1 if y else 0, rows[y])
    if swap:
        for y in range(len(rows)):
            _swap_bytes(rows[y])
