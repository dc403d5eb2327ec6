"""Renders samples, encodes them, and stores one shard at a time. It knows no scheduler."""

import hashlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TypeVar

import numpy as np

from depthgen.dataset import layout, receipts
from depthgen.dataset.encoding import Encoded, encode, pack
from depthgen.dataset.manifest import Shard, shard_name
from depthgen.dataset.receipts import Receipt
from depthgen.errors import DepthgenError
from depthgen.render.cpu import CpuRenderer
from depthgen.render.renderer import Renderer
from depthgen.storage.store import Store
from depthgen.synthesis import images
from depthgen.synthesis.images import Images
from depthgen.synthesis.sampler import Sampler, Shots
from depthgen.types import Int64Array

# Faces in a batch share one pass over the basis, which is too large for any cache.
BATCH_FACES = 64
_BATCH_PIXELS = BATCH_FACES * 16 * 128 * 128


@dataclass(frozen=True)
class Task:
    """A request for one shard."""

    number: int
    overwrite: bool = False  # what is there is known to be damaged
    content_sha256: str | None = None  # what it must come out as


Result = TypeVar("Result")
Finish = Callable[[Sampler, Shots, Iterable[tuple[slice, Images]]], Result]


def batch_shape(pixels: int) -> tuple[int, int]:
    """The most faces and views to render at once."""
    images = _BATCH_PIXELS // pixels
    faces = min(max(images // 16 * 16, 16), BATCH_FACES)
    return faces, min(max(images // faces, 1), 64)


class ShardWriter:
    """Several threads may call `write` at once; their batches share `threads` threads."""

    def __init__(self, sampler: Sampler, renderer: Renderer, threads: int) -> None:
        self._sampler, self._renderer = sampler, renderer
        self._pool = ThreadPoolExecutor(threads, "depthgen-batch")

    @cached_property
    def _rays(self) -> CpuRenderer:
        """Beside a GPU, it finds which landmarks are hidden."""
        return CpuRenderer(self._sampler.model.mesh)

    def write(self, task: Task, store: Store) -> Receipt:
        data, shard = self.build(task.number)
        if task.content_sha256 not in (None, shard.content_sha256):
            raise DepthgenError(
                f"{shard.name} came out with other pixels than its manifest records, so it was not"
                " written. Use the depthgen version that the manifest names."
            )
        receipt = Receipt(shard=shard, renderer=self._renderer.device)
        receipts.commit(store, receipt, data, task.overwrite)
        return receipt

    def encoded(self, faces: Int64Array, views: Int64Array) -> list[tuple[Int64Array, Encoded]]:
        """These views of these faces, a few at a time, each with its `face * views + view`."""
        batches = self.batches(faces, views, encode)
        return [(places[part.rows], part) for places, parts in batches for part in parts]

    def batches(
        self, faces: Int64Array, views: Int64Array, finish: Finish[Result]
    ) -> list[tuple[Int64Array, Result]]:
        """What `finish` makes of each batch of those samples."""
        view_count = len(views)
        recipe = self._sampler.recipe
        max_faces, max_views = batch_shape(recipe.pixels)
        if self._sampler.model.people:  # each has a mesh of its own
            max_faces, max_views = 1, max_faces * max_views
        starts = list(product(range(0, len(faces), max_faces), range(0, view_count, max_views)))

        def batch(start: tuple[int, int]) -> tuple[Int64Array, Result]:
            rows = np.arange(start[0], min(start[0] + max_faces, len(faces)))
            columns = np.arange(start[1], min(start[1] + max_views, view_count))
            sampler, renderer = self._sampler.of_person(faces[rows[0], 0]), self._renderer
            if sampler is not self._sampler:
                renderer = CpuRenderer(sampler.model.mesh)
            rays = None
            if "landmarks" in recipe.outputs:
                rays = renderer if isinstance(renderer, CpuRenderer) else self._rays
            shots = sampler.shots(faces[rows], views[columns])
            places = (rows[:, None] * view_count + columns).ravel()
            return places, finish(sampler, shots, images.render(sampler, shots, renderer, rays))

        return list(self._pool.map(batch, starts))

    def close(self) -> None:
        """Calls in progress end with an error, after the batches that have begun."""
        self._pool.shutdown(cancel_futures=True)
        self._renderer.close()

    def build(self, number: int) -> tuple[memoryview, Shard]:
        """A shard's tar, and its entry for the manifest."""
        recipe = self._sampler.recipe
        parts = self.encoded(layout.faces_in_shard(recipe, number), np.arange(recipe.views))
        in_tar = np.argsort(layout.order_in_shard(recipe, number))
        data, _, digests = pack([(in_tar[places], part) for places, part in parts])
        del parts
        return data, Shard(
            name=shard_name(number),
            samples=len(in_tar),
            bytes=len(data),
            sha256=hashlib.sha256(data).hexdigest(),
            content_sha256=hashlib.sha256(digests).hexdigest(),
        )
