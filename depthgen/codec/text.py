"""Python's `%` for a table of numbers, at a tenth of its cost and without the GIL."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from depthgen._runtime.jit import inlined, kernel
from depthgen.codec.files import Files, append_file
from depthgen.types import Int64Array, UInt8Array

_FIELD = re.compile(rb"%(?:0(\d)d|d|\.(\d)f|(a))")
_MAX_CHARACTERS = 26  # of a number
_SHORTEST = -1  # in place of a count of decimals
_ZERO, _MINUS, _POINT = b"0-."
_POWERS = 10 ** np.arange(19, dtype=np.uint64)


@cache
def _parsed(template: bytes) -> tuple[Files, Int64Array]:
    """The text round the fields, and each field's least digits and its decimals."""
    parts = _FIELD.split(template)
    fields = [
        (int(digits or 1), _SHORTEST if is_shortest else int(decimals or 0))
        for digits, decimals, is_shortest in zip(parts[1::4], parts[2::4], parts[3::4], strict=True)
    ]
    return Files.joined(parts[::4]), np.array(fields, np.int64).reshape(-1, 2)


def fill(template: bytes, columns: Sequence[ArrayLike]) -> Files:
    """`template % row` for each row of these columns side by side.

    It knows `%d`, `%03d`, `%.3f` and `%a`. It rounds as `np.round` does, and never writes -0.
    """
    (around, fields), values = _parsed(template), np.column_stack(columns).astype(np.float64)
    is_shortest = fields[:, 1] == _SHORTEST
    distinct, which = np.unique(values[:, is_shortest] + 0.0, return_inverse=True)
    values[:, is_shortest] = which.reshape(len(values), -1)
    whole = np.rint(values * 10.0 ** np.maximum(fields[:, 1], 0))
    if not (np.abs(whole) < 2.0**63).all():
        raise ValueError("a number is too large to write, or is not a number")
    spelled = Files.joined([b"%a" % number for number in distinct.tolist()])
    out = np.empty(len(values) * (len(template) + _MAX_CHARACTERS * len(fields)), np.uint8)
    bounds = np.zeros(len(values) + 1, np.int64)
    _fill(around, fields, whole.astype(np.int64, order="C"), spelled, out, bounds)
    return Files(np.frombuffer(out[: bounds[-1]].tobytes(), np.uint8), bounds)


@inlined
def _append_number(out: UInt8Array, at: int, whole: int, least: int, decimals: int) -> int:
    out[at] = _MINUS
    at, ten = at + (whole < 0), np.uint64(10)
    digits, rest = least + decimals, np.uint64(abs(whole))
    while digits < 19 and rest >= _POWERS[digits]:
        digits += 1
    end = place = at + digits + (decimals > 0)
    for done in range(digits):
        if done == decimals and decimals:
            place -= 1
            out[place] = _POINT
        place -= 1
        out[place], rest = np.uint64(_ZERO) + rest % ten, rest // ten
    return end


@kernel
def _fill(
    around: Files,
    fields: Int64Array,
    whole: Int64Array,
    spelled: Files,
    out: UInt8Array,
    bounds: Int64Array,
) -> None:
    at = 0
    for row in range(len(whole)):
        for field in range(len(fields)):
            at = append_file(out, at, around, field)
            if fields[field, 1] == _SHORTEST:
                at = append_file(out, at, spelled, whole[row, field])
            else:
                at = _append_number(out, at, whole[row, field], fields[field, 0], fields[field, 1])
        at = bounds[row + 1] = append_file(out, at, around, len(fields))
