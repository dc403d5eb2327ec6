"""Plain USTAR archives with no times or owners, at a twentieth of `tarfile`'s cost a member."""

import tarfile
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from depthgen.arrays import Int64Array, UInt8Array
from depthgen.jit import kernel

BLOCK = 512
END = bytes(2 * BLOCK)
_NAME_BYTES, _SIZE_AT, _SIZE_DIGITS, _CHECKSUM = 100, 124, 11, slice(148, 156)
_ZERO = ord("0")
_PADDING = [bytes(-length % BLOCK) for length in range(BLOCK)]


@lru_cache(maxsize=16384)
def _nameless_header(size: int) -> tuple[bytes, int, bytes]:
    """The fields between the name and the checksum, the sum without a name, and the rest."""
    info = tarfile.TarInfo("")
    info.size = size
    header = bytearray(info.tobuf(tarfile.USTAR_FORMAT))
    header[329:345] = bytes(16)  # device numbers, which some Python versions fill in
    header[_CHECKSUM] = b" " * 8
    return (
        bytes(header[_NAME_BYTES : _CHECKSUM.start]),
        sum(header),
        bytes(header[_CHECKSUM.stop :]),
    )


def record(key: bytes, files: Iterable[tuple[bytes, bytes]]) -> bytes:
    """One sample's members, from its key and its (suffix, content) pairs."""
    parts: list[bytes] = []
    for suffix, content in files:
        name = key + suffix
        fields, total, rest = _nameless_header(len(content))
        checksum = b"%06o\0 " % (total + sum(name))
        parts += (
            name.ljust(_NAME_BYTES, b"\0"),
            fields,
            checksum,
            rest,
            content,
            _PADDING[len(content) % BLOCK],
        )
    return b"".join(parts)


def index(archive: bytes, count: int) -> Int64Array:
    """(count, 3) where each member's header starts, and where its name and its content end.

    The archive's hash must be checked first, as its checksums are not.
    """
    places = np.empty((min(count, len(archive) // BLOCK) + 1, 3), np.int64)
    if _walk(np.frombuffer(archive, np.uint8), places) != count:
        raise ValueError(f"not a tar of {count} whole files")
    return places[:count]


@kernel
def _walk(archive: UInt8Array, places: Int64Array) -> int:
    """Returns how many members it found, up to the first that is damaged."""
    at = count = 0
    while count < len(places) and at + BLOCK <= len(archive) and archive[at]:
        name_end, size = at, 0
        while name_end < at + _NAME_BYTES and archive[name_end]:
            name_end += 1
        for digit in archive[at + _SIZE_AT : at + _SIZE_AT + _SIZE_DIGITS]:
            if not _ZERO <= digit < _ZERO + 8:
                return count
            size = 8 * size + int(digit) - _ZERO
        if at + BLOCK + size > len(archive):
            return count
        places[count, 0], places[count, 1], places[count, 2] = at, name_end, at + BLOCK + size
        at, count = at + BLOCK + size + -size % BLOCK, count + 1
    return count
