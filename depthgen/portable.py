"""Random numbers and elementary functions with the same bits on every machine.

NumPy may change its random streams, and its `log` and `sin` round differently from one CPU to the
next. A manifest has to rebuild the same pixels years later, so everything here rests on integer
arithmetic and on the float operations that IEEE 754 defines exactly: + - * / and the square root.
"""

import math
import zlib
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from depthgen.types import Float64Array, Int64Array, UInt64Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
# As arrays, which NumPy takes more quickly than it does its own scalars.
_SHIFTS = [np.array(bits, np.uint64) for bits in (30, 27, 31)]
_FACTORS = [np.array(factor, np.uint64) for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)]
_LN2 = 0.6931471805599453
_SINE_TERMS = [(-1) ** k / math.factorial(2 * k + 1) for k in range(11)]
_ATANH_TERMS = [1 / (2 * k + 1) for k in range(16)]


def _polynomial(terms: list[float], x: Float64Array) -> Float64Array:
    total = np.full_like(x, terms[-1])
    for term in reversed(terms[:-1]):
        total *= x
        total += term
    return total


def sin_deg(angle_deg: Float64Array) -> Float64Array:
    half_turns = np.rint(angle_deg / 180)
    x = (angle_deg - 180 * half_turns) * (math.pi / 180)
    return x * _polynomial(_SINE_TERMS, x * x) * (1 - 2 * (half_turns.astype(np.int64) & 1))


def cos_deg(angle_deg: Float64Array) -> Float64Array:
    half_sine = sin_deg(angle_deg / 2)
    return 1 - 2 * half_sine * half_sine


def log(x: Float64Array) -> Float64Array:
    mantissa, exponent = np.frexp(x)
    ratio = (mantissa - 1) / (mantissa + 1)
    return exponent * _LN2 + 2 * ratio * _polynomial(_ATANH_TERMS, ratio * ratio)


def _mix(x: UInt64Array) -> UInt64Array:
    """SplitMix64's output function."""
    x = x ^ (x >> _SHIFTS[0])
    x *= _FACTORS[0]
    x ^= x >> _SHIFTS[1]
    x *= _FACTORS[1]
    x ^= x >> _SHIFTS[2]
    return x


@dataclass(frozen=True)
class Streams:
    """An array of independent random streams, each a pure function of the keys that led to it.

    Drawing does not advance a stream: take a `child` for each purpose.
    """

    states: UInt64Array

    @classmethod
    def seeded(cls, seed: int) -> "Streams":
        return cls(np.zeros(1, np.uint64)).child(seed)

    def child(self, *keys: str | ArrayLike) -> "Streams":
        """The streams under these names or numbers. Arrays of numbers broadcast."""
        states = self.states
        for key in keys:
            number = np.asarray(zlib.crc32(key.encode()) if isinstance(key, str) else key)
            states = _mix(_mix(states + _GOLDEN) ^ number.astype(np.uint64))
        return Streams(states)

    def bits(self, count: int) -> UInt64Array:
        """(..., count) 64-bit integers."""
        return _mix(self.states[..., None] + np.arange(1, count + 1, dtype=np.uint64) * _GOLDEN)

    def uniform(self, count: int) -> Float64Array:
        """(..., count) numbers strictly between 0 and 1."""
        return ((self.bits(count) >> np.uint64(12)).astype(np.float64) + 0.5) / 2**52

    def normal(self, count: int) -> Float64Array:
        """(..., count) standard normal numbers, by the Box-Muller transform."""
        radius = np.sqrt(-2 * log(self.child("radius").uniform(count)))
        return radius * sin_deg(360 * self.child("angle").uniform(count))

    def order(self, count: int) -> Int64Array:
        """A shuffle of `range(count)` from the first stream."""
        return np.argsort(self.bits(count)[0], kind="stable")

    def permute(self, positions: Int64Array, count: int, inverse: bool = False) -> Int64Array:
        """Some entries of a shuffle of `range(count)` that is too long to hold in memory."""
        half = (count.bit_length() + 1) // 2
        shift, mask = np.uint64(half), np.uint64(2**half - 1)
        keys = self.bits(6)[0, :: -1 if inverse else 1]
        values = positions.astype(np.uint64)
        pending = np.ones(len(values), bool)
        # A Feistel network shuffles a power of four; values that land outside go round again.
        while pending.any():
            left, right = values[pending] >> shift, values[pending] & mask
            for key in keys:
                left, right = right, left ^ (_mix(right ^ key) & mask)
            values[pending] = (right << shift) | left
            pending = values >= count
        return values.astype(np.int64)
