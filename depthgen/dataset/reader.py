"""Reads a dataset, from its shards or rendered as it is needed. It needs no torch."""

import hashlib
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from depthgen._runtime.arrays import as_array
from depthgen._runtime.cores import in_threads, usable_cores
from depthgen.codec import tar
from depthgen.dataset import layout
from depthgen.dataset.encoding import pack
from depthgen.dataset.manifest import MANIFEST, MAX_MANIFEST_BYTES, read_manifest, shard_name
from depthgen.dataset.recipe_file import is_recipe_file, read_recipe
from depthgen.dataset.sample import UNHASHED, Archive, Sample, content_digest
from depthgen.dataset.shards import read_shard
from depthgen.dataset.writer import ShardWriter
from depthgen.errors import DamagedShardError, DepthgenError
from depthgen.faces.info import MESHES_CREDIT, ModelInfo
from depthgen.faces.load import load_model
from depthgen.faces.model import FaceModel
from depthgen.render.cpu import CpuRenderer
from depthgen.sensing.frames import NO_NOSE, Depth, Frames
from depthgen.storage import open_store
from depthgen.synthesis import views
from depthgen.synthesis.images import Images, to_mm
from depthgen.synthesis.recipe import Recipe
from depthgen.synthesis.sampler import Sampler, Shots
from depthgen.types import BoolArray, Float64Array, Int64Array, Location

_PORTRAITS_AT_ONCE = 512

FrameReader = Callable[[Sequence[int]], tuple[Frames, Int64Array]]


class People(NamedTuple):
    """Within one population, the same number is the same person."""

    population: str
    first_id: int
    ids: int


class Dataset(ABC):
    """A sequence of `Sample`, in the order that the shards hold them."""

    recipe: Recipe
    model: ModelInfo

    @property
    @abstractmethod
    def sha256(self) -> str:
        """Of the manifest, or of the recipe and the model."""

    @abstractmethod
    def open_shard(self, number: int, threads: int = 1) -> Archive:
        """One whole shard in memory, which is the quick way to many samples."""

    def open_frames(self, number: int, threads: int = 1, colour: bool = False) -> FrameReader:
        """A function from places in a shard to `Frames` and their (N, 3) `numbers`."""
        return partial(self.open_shard(number, threads).frames, colour=colour)

    @abstractmethod
    def _records(self, number: int, places: Int64Array) -> list[bytes]:
        """The stretches of a shard's tar that hold these samples."""

    def __len__(self) -> int:
        return self.recipe.samples

    def __repr__(self) -> str:
        return (
            f"<Dataset of {len(self):,} samples of {self.recipe.ids:,} people, {self.model.name}>"
        )

    def __iter__(self) -> Iterator[Sample]:
        """The next shard is read meanwhile."""
        with ThreadPoolExecutor(1) as pool:
            ahead = pool.submit(self.open_shard, 0, usable_cores())
            for number in range(self.recipe.shards):
                archive = ahead.result()
                if number + 1 < self.recipe.shards:
                    ahead = pool.submit(self.open_shard, number + 1, usable_cores())
                yield from map(archive.sample, range(len(archive)))

    def __getitem__(self, index: int) -> Sample:
        return self._gather([operator.index(index)]).sample(0)

    def frames(self, indices: ArrayLike | slice, colour: bool | None = None) -> Frames:
        """Several samples, ready for `simulate` and `prepare`. With colour, if there is any."""
        archive = self._gather(range(len(self))[indices] if isinstance(indices, slice) else indices)
        has_colour = "rgb" in self.recipe.outputs
        return archive.frames(range(len(archive)), has_colour if colour is None else colour)[0]

    def numbers(self, shard: int) -> Int64Array:
        """(N, 3) identity, expression and view of a shard's samples. Nothing is read for it."""
        return layout.samples_in_order(self.recipe, shard)

    def has_face(self, numbers: Int64Array) -> BoolArray:
        """For each of `numbers`. Some rooms have none."""
        return views.contents(self.recipe, numbers) == views.FACE

    def angles_deg(self, numbers: Int64Array) -> Float64Array:
        """(N, 3) yaw, pitch and roll for each of `numbers`, before any jitter."""
        return views.planned_angles(self.recipe, numbers)

    @property
    def people(self) -> People:
        recipe, population = self.recipe, f"{self.model.sha256}:{self.recipe.seed}"
        if recipe.identity_coefficients:
            rows = repr((recipe.first_id, recipe.identity_coefficients)).encode()
            population = f"{self.model.sha256}:{hashlib.sha256(rows).hexdigest()}"
        elif self.model.credit == MESHES_CREDIT:  # the seed changes only their views
            population = self.model.sha256
        return People(population, recipe.first_id, recipe.ids)

    def portraits(self, colour: bool = False) -> Iterator[tuple[Frames, Int64Array]]:
        """Every person's neutral sample from view 0, a few at a time, with their identities."""

        def read(number: int) -> tuple[Frames, Int64Array] | None:
            places = np.flatnonzero(~self.numbers(number)[:, 1:].any(1)).tolist()
            if not places:
                return None
            frames, numbers = self.open_shard(number).frames(places, colour)
            return frames, numbers[:, 0]

        return filter(None, in_threads(read, range(self.recipe.shards)))

    def _gather(self, indices: Any) -> Archive:
        if not np.size(indices):
            raise DepthgenError("No sample was asked for.")
        rows = as_array(indices, "The list of samples", np.int64, ("N",))
        if not -len(self) <= rows.min() <= rows.max() < len(self):
            raise IndexError(f"The dataset has {len(self):,} samples.")
        numbers, places = np.divmod(rows % len(self), self.recipe.samples_in_shard(0))
        records = np.empty(len(rows), object)
        for number in (shards := np.unique(numbers).tolist()):
            records[numbers == number] = np.array(
                self._records(number, places[numbers == number]), object
            )
        names = " or ".join(map(shard_name, shards[:3]))
        return Archive(b"".join(records), self.recipe, len(rows), getattr(self, "store", ""), names)


class StoredDataset(Dataset):
    """A shard's hash is checked before any of it is used."""

    def __init__(self, location: Location) -> None:
        self.store = open_store(location)
        self.manifest = read_manifest(self.store)
        self.recipe, self.model = self.manifest.recipe, self.manifest.model
        self._bounds: dict[int, Int64Array] = {}  # of the samples in the shards that were indexed

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(self.store.read(MANIFEST, MAX_MANIFEST_BYTES) or b"").hexdigest()

    def open_shard(self, number: int, threads: int = 1) -> Archive:
        shard = self.manifest.shards[number]
        data = read_shard(self.store, shard)
        return Archive(data, self.recipe, shard.samples, self.store, shard.name)

    def _records(self, number: int, places: Int64Array) -> list[bytes]:
        if number not in self._bounds:
            bounds = self.open_shard(number).bounds
            self._bounds[number] = bounds + -bounds % tar.BLOCK
        bounds = self._bounds[number]
        spans = np.column_stack([bounds[places], bounds[places + 1]]).tolist()
        return [self.store.read_range(shard_name(number), *span) or b"" for span in spans]

    def check_content(self, number: int) -> None:
        """Decode a whole shard and compare it with the manifest's `content_sha256`."""
        shard, archive, digest = (
            self.manifest.shards[number],
            self.open_shard(number),
            hashlib.sha256(),
        )
        for one in map(archive.sample, range(len(archive))):
            images = [one.output(name) for name in self.recipe.outputs if name not in UNHASHED]
            digest.update(content_digest(one.key.encode(), b"%d" % one.identity, images))
        if digest.hexdigest() != shard.content_sha256:
            raise DamagedShardError(self.store, shard.name, "has other pixels than the manifest's")


class OnTheFly(Dataset):
    """Renders and encodes as `depthgen render` would, so the samples are the same."""

    def __init__(self, recipe: Recipe, model: FaceModel) -> None:
        self._sampler = Sampler(recipe, model)
        self.recipe, self.model = self._sampler.recipe, model.info

    @cached_property
    def sha256(self) -> str:
        return hashlib.sha256(
            (self.recipe.model_dump_json() + self.model.sha256).encode()
        ).hexdigest()

    @cached_property
    def _renderer(self) -> CpuRenderer:
        return CpuRenderer(self._sampler.model.mesh)

    def open_shard(self, number: int, threads: int = 1) -> Archive:
        with closing(ShardWriter(self._sampler, self._renderer, threads)) as writer:
            data, shard = writer.build(number)
        return Archive(data, self.recipe, shard.samples, "", shard.name)

    def open_frames(self, number: int, threads: int = 1, colour: bool = False) -> FrameReader:
        if colour:  # it has to be what a JPEG gives back
            return super().open_frames(number, threads, colour)
        recipe, numbers = self.recipe, self.numbers(number)
        faces, views = layout.faces_in_shard(recipe, number), np.arange(recipe.views)
        with closing(ShardWriter(self._sampler, self._renderer, threads)) as writer:
            rendered, batches = zip(*writer.batches(faces, views, _unstored), strict=True)
        order = np.argsort(np.concatenate(rendered))[layout.order_in_shard(recipe, number)]
        images = [image for own, *_ in batches for image in own]
        lenses, noses, poses = map(np.concatenate, list(zip(*batches, strict=True))[1:])

        def frames(places: Sequence[int]) -> tuple[Frames, Int64Array]:
            rows, own = order[list(places)], numbers[list(places)]
            mm = to_mm(np.array([images[row] for row in rows.tolist()]))
            depth = Depth(mm, lenses[rows], noses[rows], poses[rows])
            own[~depth.has_face, 0] = -1
            return Frames(depth), own

        return frames

    def _records(self, number: int, places: Int64Array) -> list[bytes]:
        return self._render(self.numbers(number)[places])

    def _render(self, numbers: Int64Array) -> list[bytes]:
        parts = []
        with closing(ShardWriter(self._sampler, self._renderer, usable_cores())) as writer:
            for view in np.unique(numbers[:, 2]):
                rows = np.flatnonzero(numbers[:, 2] == view)
                made = writer.encoded(numbers[rows, :2], np.array([view]))
                parts += [(rows[places], part) for places, part in made]
        data, bounds, _ = pack(parts)
        return [bytes(data[start:end]) for start, end in pairwise(bounds.tolist())]

    def portraits(self, colour: bool = False) -> Iterator[tuple[Frames, Int64Array]]:
        people = self.recipe.first_id + np.arange(self.recipe.ids)
        for few in np.split(people, range(_PORTRAITS_AT_ONCE, len(people), _PORTRAITS_AT_ONCE)):
            records = self._render(np.column_stack([few, 0 * few, 0 * few]))
            archive = Archive(b"".join(records), self.recipe, len(few), "", "the portraits")
            yield archive.frames(range(len(few)), colour)[0], few


def _unstored(_: Sampler, shots: Shots, developed: Iterable[tuple[slice, Images]]) -> Any:
    """The samples' depth, lenses, noses and poses, rounded as its JSON would have them."""
    is_face = shots.contents.reshape(-1, 1) == views.FACE
    noses = np.where(is_face, shots.nose.reshape(-1, 3).round(3), NO_NOSE)
    poses = shots.cameras.world_to_camera.reshape(-1, 3, 4)[..., :3].round(8)
    poses = np.where(is_face[..., None], poses, np.eye(3))
    steps = [image for _, made in developed for image in made["depth"]]
    return steps, shots.cameras.lenses.reshape(-1, 4), noses, poses


def open_one(
    data: Location | Recipe | Dataset, model: FaceModel | Location | None = None
) -> Dataset:
    if isinstance(data, Recipe):
        return OnTheFly(data, load_model(model))
    if isinstance(data, Dataset) or not is_recipe_file(data):
        dataset = data if isinstance(data, Dataset) else StoredDataset(data)
        if model and load_model(model).info.sha256 != dataset.model.sha256:
            raise DepthgenError(
                f"The dataset is already rendered, from {dataset.model.name}, so it cannot"
                " take another model."
            )
        return dataset
    file = read_recipe(data)
    loaded = load_model(model or file.model)
    if file.manifest:
        file.manifest.check_model(loaded.info, data)
    return OnTheFly(file.recipe, loaded)
