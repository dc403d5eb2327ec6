"""Renders samples, encodes them, and stores one shard at a time. It knows no scheduler."""

import hashlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, cached_property
from io import BytesIO
from itertools import product
from typing import Any, NamedTuple, TypeVar

import numpy as np

from depthgen.codec import jpeg, png, tar
from depthgen.dataset import layout, receipts, sample
from depthgen.dataset.manifest import Shard, shard_name
from depthgen.dataset.receipts import Receipt
from depthgen.errors import DepthgenError
from depthgen.render.cpu import CpuRenderer
from depthgen.render.renderer import Renderer
from depthgen.storage.store import Store
from depthgen.synthesis import images
from depthgen.synthesis.images import Images
from depthgen.synthesis.sampler import Sampler, Shots
from depthgen.synthesis.views import CONTENTS, FACE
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


class Record(NamedTuple):
    members: bytes  # a stretch of a tar
    content_digest: bytes


Result = TypeVar("Result")
Finish = Callable[[Sampler, Shots, Iterable[tuple[slice, Images]]], list[Result]]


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

    def records(self, faces: Int64Array, views: Int64Array) -> list[Record]:
        """These views of these faces, face by face."""
        return self.each(faces, views, encode)

    def each(self, faces: Int64Array, views: Int64Array, finish: Finish[Result]) -> list[Result]:
        """What `finish` makes of each of those samples."""
        view_count = len(views)
        recipe = self._sampler.recipe
        max_faces, max_views = batch_shape(recipe.pixels)
        if self._sampler.model.people:  # each has a mesh of its own
            max_faces, max_views = 1, max_faces * max_views
        starts = list(product(range(0, len(faces), max_faces), range(0, view_count, max_views)))

        def batch(start: tuple[int, int]) -> tuple[Int64Array, list[Result]]:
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

        by_place: dict[int, Result] = {}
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
        records = self.records(layout.faces_in_shard(recipe, number), np.arange(recipe.views))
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


def encode(
    sampler: Sampler, shots: Shots, developed: Iterable[tuple[slice, Images]]
) -> list[Record]:
    """N faces from V views to N * V records."""
    recipe, numbers = sampler.recipe, shots.numbers.reshape(-1, 3).tolist()
    contents = shots.contents.ravel().tolist()
    columns = [
        shots.angles_deg,
        shots.cameras.lenses,
        shots.cameras.world_to_camera,
        shots.nose.round(3) if recipe.sensor else shots.nose,
    ]
    columns += [sampler.landmarks(shots)] if "rgb" in recipe.outputs else []
    known = np.hstack([column.reshape(len(numbers), -1) for column in columns])
    hashed = [name for name in recipe.outputs if name not in sample.UNHASHED]
    stored = [
        *(sample.MEMBERS[name].suffix for name in recipe.outputs),
        sample.LABEL,
        sample.METADATA,
    ]
    suffixes, records = [f".{suffix}".encode() for suffix in stored], []
    for rows, made in developed:
        with_face, without = _templates("rgb" in made, "box" in made, recipe.scene == "room")
        # Adding zero turns -0.0 into 0.0.
        values = (
            np.column_stack([known[rows], *([made["box"]] if "box" in made else [])]) + 0.0
        ).tolist()
        files = zip(*(_files(name, made[name]) for name in recipe.outputs), strict=True)
        pixels = zip(*(made[name] for name in hashed), strict=True)
        for number, content, own, members, arrays in zip(
            numbers[rows], contents[rows], values, files, pixels, strict=True
        ):
            key, label = sample.KEY % tuple(number), b"%d" % (number[0] if content == FACE else -1)
            if content == FACE:
                metadata = with_face % (*number, *own)
            else:
                metadata = without % (*number[1:], *own[3:7], CONTENTS[content].encode())
            record = tar.record(key, zip(suffixes, (*members, label, metadata), strict=True))
            records.append(Record(record, sample.content_digest(key, label, arrays)))
    return records


@cache
def _templates(has_colour: bool, has_box: bool, is_room: bool) -> tuple[bytes, bytes]:
    """The JSON of a sample with a face, and of one without, which has the same keys.

    Fixed decimals keep the bytes the same in every Python, and a plain file within one tar block.
    """
    fields = {
        **dict.fromkeys(["identity", "expression", "view"], "%d"),
        **dict.fromkeys(["yaw_deg", "pitch_deg", "roll_deg"], "%.4f"),
        "intrinsics": "[%a,%a,%a,%a]",
        "world_to_camera": f"[{','.join(['[%.8f,%.8f,%.8f,%.5f]'] * 3)}]",
        "nose": "[%.3f,%.3f,%.3f]",
        **({"landmarks": f"[{','.join(['[%.2f,%.2f]'] * 5)}]"} if has_colour else {}),
        **({"box": "[%.2f,%.2f,%.2f,%.2f]"} if has_box else {}),
        **({"content": '"face"'} if is_room else {}),
    }
    empty = dict.fromkeys(fields, "null") | {"identity": "-1", "content": '"%s"'}
    empty |= {key: fields[key] for key in ("expression", "view", "intrinsics")}
    with_face, without = (
        ",".join(f'"{key}":{text}' for key, text in one.items()) for one in (fields, empty)
    )
    return f"{{{with_face}}}".encode(), f"{{{without}}}".encode()


def _files(output: str, arrays: Any) -> list[bytes]:
    suffix = sample.MEMBERS[output].suffix
    if not suffix.endswith(".npy"):
        return (png if suffix.endswith(".png") else jpeg).encode(arrays)
    np.save(first := BytesIO(), arrays[0])
    header = first.getvalue()[: -arrays[0].nbytes]
    return [header + array.tobytes() for array in arrays]
