"""Who the built-in head can be: which MakeHuman targets vary, and by how much."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from depthgen.arrays import Float64Array
from depthgen.portable import Streams

ARCHETYPES = [
    "-".join(parts)
    for parts in product(("african", "asian", "caucasian"), ("female", "male"), ("young", "old"))
]

# The standard deviation of each slider, by the first of these that its name contains. The targets
# are an artist's, so the values are fitted to ICT-FaceKit's scans (benchmarks/calibration.py).
# Zero leaves out sliders that move the whole head or body, or that no human has.
_SPREADS = {
    "head-trans": 0,
    "head-angle": 0,
    "head-age": 0.25,
    "asymm-": 0,
    "ear-shape-pointed": 0,
    "head-scale": 0.22,
    "head-fat": 0.45,
    "head-back": 0.3,
    "head-": 0.2,
    "trans-in-out": 0,
    "eye-trans": 0.3,
    "eye-scale": 0.25,
    "eye-height": 0.2,
    "eye-": 0.3,
    "ear-": 0.3,
    "asym-": 0.15,
    "mouth-scale-depth": 0.2,
    "mouth-trans": 0.25,
    "mouth-": 0.3,
    "nose-trans": 0.2,
    "nose-scale": 0.25,
    "nose-": 0.3,
    "forehead-": 0.25,
    "neck-double": 0.4,
    "neck-scale": 0.25,
    "neck-": 0,
    "": 0.35,
}


def spread(slider: str) -> float:
    return next(value for part, value in _SPREADS.items() if part in slider)


@dataclass(frozen=True)
class Population:
    """A prior: a blend of the archetypes, then standard normal weights for the sliders."""

    size: int

    def draw(self, streams: Streams) -> Float64Array:
        sex, typicality, age = streams.child("sex and age").uniform(3).T
        male = np.where(sex < 0.5, 0.3 * typicality, 1 - 0.3 * typicality)
        old = 0.85 * age * np.sqrt(age)  # MakeHuman's young is 25 and its old is 90
        # The fourth power gives most people one main ancestry.
        ancestry = np.square(np.square(streams.child("ancestry").uniform(3).T))
        ancestry /= ancestry[0] + ancestry[1] + ancestry[2]
        blend = [a * s * o for a, s, o in product(ancestry, (1 - male, male), (1 - old, old))]
        # An artist's slider stops looking human well before a normal distribution's tails end.
        sliders = np.clip(streams.child("sliders").normal(self.size - len(blend)), -2.5, 2.5)
        return np.hstack([np.stack(blend, 1), sliders])
