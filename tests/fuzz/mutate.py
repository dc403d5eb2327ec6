"""Damage that a disk, an editor or a careless program might do to a file."""

import re

NUMBERS = b"0 -1 1e-320 1e30 -1e38 1e999 NaN 0.5 65536 4294967297 1.2.3 null [] 1" + b"0" * 30
WORDS = [
    b"\xff" * 8,
    b"\xff\xff\xff\x7f",
    b"\0\0\0\0",
    b"\x7f\xff\xff\xff",
    b"\0\0\0\x40",
    b"\0\x80",
]


def mutate(data, rng, first=None):
    """One change, within the `first` bytes if that is given."""
    changed, kind = bytearray(data), rng.integers(8)
    at = int(rng.integers(max(min(first or len(data), len(data)), 1)))
    number = re.compile(rb"-?\d[\d.]*").search(data, at)
    if kind == 0 or not data:
        del changed[at:]
    elif kind == 1:
        changed[at] ^= 1 << int(rng.integers(8))
    elif kind == 2:
        changed[at : at + 3] = rng.bytes(3)
    elif kind == 3:
        changed[at:at] = changed[at : at + rng.integers(1, 10)] * int(rng.choice([1, 1, 3000]))
    elif kind == 4:
        del changed[at : at + rng.integers(1, 60)]
    elif kind == 5 or not number:
        word = WORDS[rng.integers(len(WORDS))]
        changed[at : at + len(word)] = word
    else:
        changed[slice(*number.span())] = rng.choice(NUMBERS.split())
    return bytes(changed)
