"""The light in each colour sample."""

import numpy as np

from depthgen.arrays import BoolArray, Float32Array, Float64Array
from depthgen.portable import Streams

# The draws that give soft white light from in front and a little above, as for a passport.
_PLAIN = (0.5, 0.55, 0.45, 0.6, 0.5, 0.5)


def _unit(vectors: Float64Array) -> Float64Array:
    x, y, z = np.moveaxis(vectors, -1, 0)
    return vectors / np.sqrt(x * x + y * y + z * z)[..., None]


def lights(streams: Streams, is_plain: BoolArray) -> Float32Array:
    """(..., 4, 3) lights as `shading.shade` takes them: a lamp and ambient light, each tinted."""
    draws = np.where(is_plain[..., None], _PLAIN, streams.uniform(6))
    side, height, lamp, ambient, lamp_warmth, room_warmth = np.moveaxis(draws, -1, 0)
    towards = _unit(np.stack([3 * side - 1.5, 0.5 - 1.5 * height, np.full_like(side, -1)], -1))
    tint = np.array([0.5, 0, -0.6])
    direct = (0.2 + 0.9 * lamp)[..., None] * (1 + (lamp_warmth[..., None] - 0.5) * tint)
    around = (0.08 + 0.5 * ambient)[..., None] * (1 + (room_warmth[..., None] - 0.5) * tint)
    return np.stack([towards, _unit(towards - (0, 0, 1)), direct, around], -2).astype(np.float32)
