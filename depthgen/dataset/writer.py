"""Renders and stores one shard at a time. It knows nothing of who calls it, or from where."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product

import numpy as np

from depthgen.arrays import Int64Array
from depthgen.codec import tar
from depthgen.dataset import layout, receipts
from depthgen.dataset.encode import Record, render_records
from depthgen.dataset.manifest import Shard, shard_name
from depthgen.dataset.receipts import Receipt
from depthgen.dataset.sampling import Sampler
from depthgen.errors import DepthgenError
from depthgen.render.renderer import Renderer
from depthgen.storage.store import Store

# Faces in a batch share one pass over the basis, which is too large for any cache.
BATCH_FACES = 64
_BATCH_PIXELS = BATCH_FACES * 16 * 128 * 128


@dataclass(frozen=True)
class Order:
    """A request for one shard."""

    number: int
    overwrite: bool = False  # what is there is known to be damaged
    content_sha256: str | None = None  # what it must come out as


def batch_shape(size: int) -> tuple[int, int]:
    """The most faces and views to render at once."""
    images = _BATCH_PIXELS // size**2
    faces = min(max(images // 16 * 16, 16), BATCH_FACES)
    return faces, min(max(images // faces, 1), 64)


class ShardWriter:
    """Several threads may call `write` at once; their batches share `threads` threads."""

    def __init__(self, sampler: Sampler, renderer: Renderer, threads: int) -> None:
        self._sampler, self._renderer = sampler, renderer
        self._pool = ThreadPoolExecutor(threads, "depthgen-batch")

    def write(self, order: Order, store: Store) -> Receipt:
        data, shard = self.build(order.number)
        if order.content_sha256 not in (None, shard.content_sha256):
            raise DepthgenError(
                f"{shard.name} came out with other pixels than its manifest records, so it was not"
                " written. Use the depthgen version that the manifest names."
            )
        receipt = Receipt(shard=shard, renderer=self._renderer.device)
        receipts.commit(store, receipt, data, order.overwrite)
        return receipt

    def records(self, faces: Int64Array, view_count: int) -> list[Record]:
        """The first views of these faces, face by face."""
        recipe = self._sampler.recipe
        most_faces, most_views = batch_shape(recipe.size)
        starts = list(product(range(0, len(faces), most_faces), range(0, view_count, most_views)))

        def batch(start: tuple[int, int]) -> tuple[Int64Array, list[Record]]:
            rows = np.arange(start[0], min(start[0] + most_faces, len(faces)))
            views = np.arange(start[1], min(start[1] + most_views, view_count))
            shots = self._sampler.shots(faces[rows], views)
            places = (rows[:, None] * view_count + views).ravel()
            return places, render_records(self._sampler, shots, self._renderer)

        by_place: dict[int, Record] = {}
        for places, records in self._pool.map(batch, starts):
            by_place.update(zip(places.tolist(), records, strict=True))
        return [by_place[place] for place in range(len(by_place))]

    def close(self) -> None:
        """Calls in progress end with an error, after the batches that have begun."""
        self._pool.shutdown(cancel_futures=True)
        self._renderer.close()

    def build(self, number: int) -> tuple[bytes, Shard]:
        """A shard's tar, and its entry for the manifest."""
        recipe = self._sampler.recipe
        records = self.records(layout.faces_in_shard(recipe, number), recipe.views)
        mixed = [records[place] for place in layout.order_in_shard(recipe, number).tolist()]
        data = b"".join([*(record.members for record in mixed), tar.END])
        content = hashlib.sha256(b"".join(record.content_digest for record in mixed))
        return data, Shard(
            name=shard_name(number),
            samples=len(mixed),
            bytes=len(data),
            sha256=hashlib.sha256(data).hexdigest(),
            content_sha256=content.hexdigest(),
        )
