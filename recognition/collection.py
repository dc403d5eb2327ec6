"""Labelled faces to train or test on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import depthgen
from depthgen import Capture, Frames
from depthgen.portable import Streams
from depthgen.types import BoolArray, Int64Array
from recognition.config import Inputs
from recognition.models.recogniser import Part
from recognition.provenance import Provenance

TRAIN, GALLERY, PROBE, STRANGER = ROLES = "train", "gallery", "probe", "stranger"


@dataclass(frozen=True, eq=False)
class Labels:
    """One entry for each sample."""

    names: list[str]  # of the people
    person: Int64Array  # a place in `names`
    is_training: BoolArray
    is_gallery: BoolArray
    is_probe: BoolArray
    is_neutral: BoolArray
    groups: dict[str, tuple[list[str], NDArray[Any]]]  # ways to divide them: names, and each one's
    is_stranger: BoolArray | None = None  # probes of people who are not enrolled

    def renumbered(self, rows: Int64Array) -> Int64Array:
        """The people of these samples, numbered from 0."""
        return np.unique(self.person[rows], return_inverse=True)[1]


class Problem(NamedTuple):
    status: str  # no face, or unreadable
    message: str


class Decoded(NamedTuple):
    frames: Frames
    labels: Int64Array
    keys: Int64Array  # (N, K) numbers that tell each sample from all others, and seed its noise


Decoder = Callable[[Int64Array], Decoded]  # of the samples at these places in one block


class Collection(ABC):
    capture: Capture | None = None  # how rendered faces are simulated; None for real ones
    split: dict[str, list[str]] | None = None  # who is trained and tested on, if that was chosen
    uses: frozenset[str]  # the keys of `DataConfig` that have an effect on it
    problems: Mapping[int, Problem] = MappingProxyType({})  # of the rows that `read` left out
    frames_at_once = 1
    has_exact_noses = False  # even after `capture`

    @property
    def members(self) -> "Sequence[Collection]":
        """Every training batch takes its share from each."""
        return [self]

    @property
    @abstractmethod
    def labels(self) -> Labels: ...

    @property
    @abstractmethod
    def classes(self) -> range:
        """The labels of the training samples."""

    @property
    @abstractmethod
    def block_sizes(self) -> list[int]:
        """The training samples lie in blocks, which are read one at a time."""

    @abstractmethod
    def open_block(self, number: int, inputs: Inputs, threads: int) -> Decoder: ...

    @abstractmethod
    def read(self, rows: Int64Array, inputs: Inputs, repeat: int = 0) -> Iterator[Part]:
        """These samples as captured, a few at a time. Each `repeat` is another simulation.

        Those with no face go into `problems` instead.
        """

    @abstractmethod
    def trained(self, inputs: Inputs, complete: bool = True) -> list[Provenance]:
        """Checks the training samples, which must have all the inputs if they are `complete`."""

    @abstractmethod
    def tested(self) -> list[Provenance]:
        """Checks that each probe has a gallery entry."""

    def captured(self, decoded: Decoded, streams: Streams) -> Frames:
        """Real captures have their own noise, but their noses and landmarks can err anew."""
        frames, own = decoded.frames, streams.child(*decoded.keys.T)
        frames = depthgen.simulate(frames, self.capture, own) if self.capture else frames
        return (
            frames if self.capture and not self.has_exact_noses else depthgen.misplace(frames, own)
        )

    def source(self, row: int) -> str:
        return f"sample {row}"
