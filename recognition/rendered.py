"""Rendered datasets as collections: one, or several mixed."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

import depthgen
from depthgen import Capture, Dataset, DepthgenError
from depthgen.portable import Streams
from depthgen.types import Int64Array
from recognition.collection import Collection, Decoded, Decoder, Labels
from recognition.config import Inputs
from recognition.models.recogniser import FACES_AT_ONCE, Part
from recognition.provenance import Provenance

_MAX_TEST_SAMPLES = 50_000_000  # a test holds a few numbers for each
_PARTS_AT_ONCE = 16
_PIXELS_AT_ONCE = 2**23  # in one thread of the loader
_POSES = ["frontal", "under 35 degrees", "35 to 60 degrees", "over 60 degrees"]
_SUBSETS = ["neutral", "expression", "pose", "pose and expression"]


class Rendered(Collection):
    """Rows are the samples that show a face. Each person's first neutral one is the gallery."""

    capture: Capture
    uses = frozenset({"sensor", "clutter", "model"})

    def __init__(self, dataset: Dataset, capture: Capture, seed: int, shift: int = 0) -> None:
        self.dataset, self._seed, self._shift = dataset, seed, shift
        self._recipe, self._is_room = dataset.recipe, dataset.recipe.scene == "room"
        self.frames_at_once = min(max(_PIXELS_AT_ONCE // dataset.recipe.pixels, 16), 128)
        # A room has its own hair and body.
        self.capture = replace(capture, clutter=False) if self._is_room else capture
        self.has_exact_noses = self._is_room and bool(capture.clutter)

    def _faces(self, shard: int) -> Int64Array:
        return np.flatnonzero(self.dataset.has_face(self.dataset.numbers(shard)))

    @cached_property
    def labels(self) -> Labels:
        recipe = self._recipe
        if recipe.samples > _MAX_TEST_SAMPLES:
            raise DepthgenError(f"This takes a dataset of at most {_MAX_TEST_SAMPLES:,} samples.")

        def describe(shard: int) -> Any:
            numbers = self.dataset.numbers(shard)[self._faces(shard)]
            yaw, pitch, _ = np.radians(self.dataset.angles_deg(numbers)).T
            turn = np.degrees(np.arccos(np.cos(yaw) * np.cos(pitch)))
            return np.column_stack([numbers, np.digitize(turn, (1e-3, 35, 60))]).astype(np.int32)

        described = np.concatenate(list(map(describe, range(recipe.shards))))
        identity, expression, view, pose = described.T
        is_gallery = (expression == 0) & (view == 0)
        if self._is_room:  # that one may show nobody
            order = np.lexsort((view, expression, identity))
            is_gallery[order[np.diff(identity[order], prepend=-1) > 0]] = True
        subset = (expression > 0) + 2 * (pose > 0).astype(np.int8)
        return Labels(
            names=list(map(str, self.classes)),
            person=identity.astype(np.int64) - recipe.first_id,
            is_training=np.ones(len(view), bool),
            is_gallery=is_gallery,
            is_probe=~is_gallery,
            is_neutral=is_gallery,
            groups={"subsets": (_SUBSETS, subset), "poses": (_POSES, pose.astype(np.int8))},
        )

    @property
    def classes(self) -> range:
        first = self._recipe.first_id + self._shift
        return range(first, first + self._recipe.ids)

    @cached_property
    def _sizes(self) -> list[int]:
        shards = range(self._recipe.shards)
        if not self._is_room:
            return list(map(self._recipe.samples_in_shard, shards))
        if not any(sizes := [len(self._faces(shard)) for shard in shards]):
            raise DepthgenError("No room of this dataset shows a face.")
        return sizes

    @property
    def block_sizes(self) -> list[int]:
        return self._sizes

    def open_block(self, number: int, inputs: Inputs, threads: int) -> Decoder:
        read, faces = (
            self.dataset.open_frames(number, threads, bool(inputs.rgb)),
            self._faces(number),
        )

        def decode(places: Int64Array) -> Decoded:
            frames, numbers = read(faces[places].tolist())
            numbers[:, 0] += self._shift
            return Decoded(frames, numbers[:, 0], numbers)

        return decode

    def read(self, rows: Int64Array, inputs: Inputs, repeat: int = 0) -> Iterator[Part]:
        streams = Streams.seeded(self._seed).child("test", repeat)

        def parts() -> Iterator[tuple[Decoder, Int64Array, int]]:
            for number, start, own in _by_stretch(rows, self.block_sizes):
                decode = self.open_block(number, inputs, depthgen.usable_cores())
                for first in range(0, len(own), FACES_AT_ONCE):
                    yield decode, own[first : first + FACES_AT_ONCE], start

        def read(part: tuple[Decoder, Int64Array, int]) -> Part:
            decode, few, start = part
            return few, self.captured(decode(few - start), streams)

        return depthgen.in_bursts(read, parts(), _PARTS_AT_ONCE)

    def trained(self, inputs: Inputs, complete: bool = True) -> list[Provenance]:
        return self.tested()

    def tested(self) -> list[Provenance]:
        return [Provenance(manifest_sha256=self.dataset.sha256, **self.dataset.people._asdict())]


def _by_stretch(rows: Int64Array, sizes: list[int]) -> Iterator[tuple[int, int, Int64Array]]:
    """The number, start and rows of each stretch that holds some of them."""
    ends = np.cumsum(sizes)
    rows = np.sort(rows)
    for number, own in enumerate(np.split(rows, np.searchsorted(rows, ends[:-1]))):
        if len(own):
            yield number, int(ends[number]) - sizes[number], own


class Mixture(Collection):
    """Several datasets, one after another, with their people numbered anew from 0."""

    uses = Rendered.uses

    def __init__(self, datasets: list[Dataset], capture: Capture, seed: int) -> None:
        shifts, self._ids = depthgen.renumber_people([one.people for one in datasets])
        self.capture = capture
        self._members = [
            Rendered(one, capture, seed, shift) for one, shift in zip(datasets, shifts, strict=True)
        ]

    @property
    def members(self) -> list[Rendered]:
        return self._members

    @cached_property
    def labels(self) -> Labels:
        each = [member.labels for member in self.members]
        arrays = {
            name: np.concatenate([vars(one)[name] for one in each])
            for name in ("is_training", "is_gallery", "is_probe", "is_neutral")
        }
        groups = {
            name: (names, np.concatenate([one.groups[name][1] for one in each]))
            for name, (names, _) in each[0].groups.items()
        }
        person = np.concatenate([one.labels.person + one.classes.start for one in self.members])
        return Labels(list(map(str, self.classes)), person, groups=groups, **arrays)

    @property
    def classes(self) -> range:
        return range(self._ids)

    @property
    def block_sizes(self) -> list[int]:
        return [size for member in self.members for size in member.block_sizes]

    def open_block(self, number: int, inputs: Inputs, threads: int) -> Decoder:
        counts = [len(member.block_sizes) for member in self.members]
        which, start, _ = next(_by_stretch(np.array([number]), counts))
        return self.members[which].open_block(number - start, inputs, threads)

    def read(self, rows: Int64Array, inputs: Inputs, repeat: int = 0) -> Iterator[Part]:
        for which, start, own in _by_stretch(rows, [sum(m.block_sizes) for m in self.members]):
            for few, frames in self.members[which].read(own - start, inputs, repeat):
                yield few + start, frames

    def trained(self, inputs: Inputs, complete: bool = True) -> list[Provenance]:
        return self.tested()

    def tested(self) -> list[Provenance]:
        return [one for member in self.members for one in member.tested()]
