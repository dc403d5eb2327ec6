"""Plain USTAR archives with no times or owners, at a twentieth of `tarfile`'s cost a member."""

import tarfile
from collections.abc import Iterable, Iterator
from functools import lru_cache

BLOCK = 512
END = bytes(2 * BLOCK)
_NAME, _SIZE, _CHECKSUM = slice(0, 100), slice(124, 135), slice(148, 156)
_PADDING = [bytes(-length % BLOCK) for length in range(BLOCK)]


@lru_cache(maxsize=16384)
def _nameless_header(size: int) -> tuple[bytes, int, bytes]:
    """The fields between the name and the checksum, the sum without a name, and the rest."""
    info = tarfile.TarInfo("")
    info.size = size
    header = bytearray(info.tobuf(tarfile.USTAR_FORMAT))
    header[329:345] = bytes(16)  # device numbers, which some Python versions fill in
    header[_CHECKSUM] = b" " * 8
    return bytes(header[_NAME.stop : _CHECKSUM.start]), sum(header), bytes(header[_CHECKSUM.stop :])


def record(key: bytes, files: Iterable[tuple[bytes, bytes]]) -> bytes:
    """One sample's members, from its key and its (suffix, content) pairs."""
    parts: list[bytes] = []
    for suffix, content in files:
        name = key + suffix
        fields, total, rest = _nameless_header(len(content))
        checksum = b"%06o\0 " % (total + sum(name))
        parts += (
            name.ljust(100, b"\0"),
            fields,
            checksum,
            rest,
            content,
            _PADDING[len(content) % BLOCK],
        )
    return b"".join(parts)


def members(archive: bytes | memoryview) -> Iterator[tuple[str, memoryview]]:
    """Names and contents. The archive's hash must be checked first, as its checksums are not."""
    view, at = memoryview(archive), 0
    while name := (header := bytes(view[at : at + _SIZE.stop]))[_NAME].rstrip(b"\0"):
        size, start = int(header[_SIZE], 8), at + BLOCK
        if not 0 <= size <= len(view) - start:
            raise ValueError("a member runs past the end of the archive")
        yield name.decode(), view[start : start + size]
        at = start + size + -size % BLOCK
