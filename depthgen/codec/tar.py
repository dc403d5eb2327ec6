"""Plain USTAR archives with no times or owners, at a small part of `tarfile`'s cost."""

from collections.abc import Mapping

import numpy as np

from depthgen._runtime.jit import kernel
from depthgen.codec.files import Files, append, append_file
from depthgen.types import Int64Array, UInt8Array

BLOCK = 512
END = bytes(2 * BLOCK)
_NAME_BYTES, _SIZE_AT, _SIZE_DIGITS, _SUM_AT, _SUM_DIGITS = 100, 124, 11, 148, 6
_ZERO = ord("0")
# A header with no name, a size of 0, and spaces for its checksum.
_FIELDS = b"0000644\0" + b"0000000\0" * 2 + b"00000000000\0" * 2 + b" " * 8
_BLANK = (bytes(_NAME_BYTES) + _FIELDS + b"0" + bytes(100) + b"ustar\x0000").ljust(BLOCK, b"\0")
_HEADER = np.frombuffer(_BLANK, np.uint8)


def sizes(members: Mapping[str, Files]) -> Int64Array:
    """The bytes that each of N samples takes. Its files are given by suffix."""
    blocks = np.sum([(files.sizes + 2 * BLOCK - 1) // BLOCK for files in members.values()], 0)
    return BLOCK * blocks


def place(keys: Files, members: Mapping[str, Files], starts: Int64Array, out: UInt8Array) -> None:
    """Write N samples into an archive, each at its own start."""
    places = starts.copy()
    for suffix, files in members.items():
        _place(keys, np.frombuffer(f".{suffix}".encode(), np.uint8), files, places, out)


@kernel
def _place(
    keys: Files, suffix: UInt8Array, files: Files, places: Int64Array, out: UInt8Array
) -> None:
    """Moves each of the `places` on, past its new member."""
    for number in range(len(places)):
        at, size = places[number], files.bounds[number + 1] - files.bounds[number]
        header, checksum = out[at : append(out, at, _HEADER)], 0
        append(header, append_file(header, 0, keys, number), suffix)
        for digit in range(_SIZE_DIGITS):
            header[_SIZE_AT + _SIZE_DIGITS - 1 - digit] = _ZERO + (size >> 3 * digit & 7)
        for byte in range(BLOCK):
            checksum += int(header[byte])
        for digit in range(_SUM_DIGITS):
            header[_SUM_AT + _SUM_DIGITS - 1 - digit] = _ZERO + (checksum >> 3 * digit & 7)
        header[_SUM_AT + _SUM_DIGITS] = 0
        end = append_file(out, at + BLOCK, files, number)
        padding = out[end : end + -size % BLOCK]
        for byte in range(len(padding)):
            padding[byte] = 0
        places[number] = end + len(padding)


def index(archive: bytes | memoryview, count: int) -> Int64Array:
    """(count, 3) where each member's header starts, and where its name and its content end.

    The archive's hash must be checked first, as its checksums are not.
    """
    places = np.empty((min(count, len(archive) // BLOCK) + 1, 3), np.int64)
    if _walk(np.frombuffer(archive, np.uint8), places) != count:
        raise ValueError(f"not a tar of {count} whole files")
    return places[:count]


def suffixes(archive: bytes | memoryview, places: Int64Array) -> list[str]:
    """Those of every sample's members, in order, from its (N, members, 3) rows of `index`."""
    names = [bytes(archive[start:end]) for start, end, _ in places[0].tolist()]
    lengths = np.array([len(name) - name.index(b".") for name in names])
    if not _are_alike(np.frombuffer(archive, np.uint8), places, lengths):
        raise ValueError("a sample's files are not side by side, in the first one's order")
    return [name.decode().partition(".")[2] for name in names]


@kernel
def _are_alike(archive: UInt8Array, places: Int64Array, lengths: Int64Array) -> bool:
    """Whether each name is its sample's first key, and then the first sample's suffix."""
    for own in places:
        key = own[0, 1] - own[0, 0] - lengths[0]
        for member in range(len(own)):
            start, suffix = own[member, 0], places[0, member, 1] - lengths[member]
            if key < 0 or own[member, 1] - start != key + lengths[member]:
                return False
            for at in range(key + lengths[member]):
                if (
                    archive[start + at]
                    != archive[own[0, 0] + at if at < key else suffix + at - key]
                ):
                    return False
    return True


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
