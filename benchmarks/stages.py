"""What each stage of a sample costs one thread, and what a worker spends after rendering.

python -m benchmarks.stages [MODEL]
"""

import hashlib
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

import numpy as np

from depthgen import FaceModel, Recipe, keep_freed_memory, load_model
from depthgen.codec import png
from depthgen.dataset import layout
from depthgen.dataset.encoding import encode, pack
from depthgen.dataset.writer import BATCH_FACES, ShardWriter, Task
from depthgen.render.backends import open_renderer
from depthgen.render.egl.devices import Device
from depthgen.render.patches import split
from depthgen.storage import open_store
from depthgen.synthesis.images import develop
from depthgen.synthesis.sampler import Sampler


def seconds(work: Callable[[], object], repeats: int = 9, clock=time.perf_counter) -> float:
    """The median, after one call to warm up."""
    times = []
    for _ in range(1 + repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return float(np.median(times[1:]))


def stage_costs(model: FaceModel, recipe: Recipe, device: Device | None) -> dict[str, float]:
    """Microseconds an image."""
    sampler = Sampler(recipe, model)
    faces, views = layout.faces_in_shard(recipe, 0)[:BATCH_FACES], np.arange(recipe.views)
    shots, costs = sampler.shots(faces, views), {}
    costs["Sampling and cameras"] = seconds(lambda: sampler.shots(faces, views))
    with closing(open_renderer(model.mesh, device)) as renderer:
        depth = renderer.render(shots.weights, shots.cameras)
        rendering = seconds(lambda: renderer.render(shots.weights, shots.cameras), 5)
    if device is None:
        order = split(model.mesh).vertex_order
        costs["Mesh"] = seconds(partial(model.mesh.vertices_in_lanes, shots.weights, order))
        costs["Rasterising"] = rendering  # the renderer has kept the meshes
    else:
        costs["Mesh, rasterising and read-back"] = rendering

    images = depth.reshape(-1, *depth.shape[2:])
    png_s = seconds(lambda: [png.encode(images[i : i + 32]) for i in range(0, len(images), 32)])
    hash_s = seconds(lambda: [hashlib.sha256(image).digest() for image in images])
    costs |= {"PNG": png_s, "Pixel hash": hash_s}

    def encoded():
        parts, places = (
            encode(sampler, shots, develop(sampler, shots, depth)),
            np.arange(len(images)),
        )
        return pack([(places[part.rows], part) for part in parts])[0]

    costs["JSON and tar"] = seconds(encoded) - png_s - hash_s
    with tempfile.TemporaryDirectory() as folder:
        store, data = open_store(folder), bytes(encoded()) * 12
        costs["Shard hash"] = seconds(lambda: hashlib.sha256(data)) / 12
        costs["Writing"] = seconds(lambda: store.replace("shard", data), 3, time.thread_time) / 12
    return {stage: 1e6 * cost / len(images) for stage, cost in costs.items()}


class _Free:
    """A renderer that costs only the copy which EGL's makes from the card's buffer."""

    device = "none"

    def __init__(self, depth):
        self._depth = depth

    def render(self, weights, cameras):
        return self._depth[: len(weights)].copy()

    def close(self):
        pass


def after_rendering(model: FaceModel, shard_size: int = 10_000, shards: int = 3) -> float:
    """Microseconds of CPU an image, over all of a worker's threads, up to its files on disk."""
    sampler, views = (
        Sampler(Recipe(ids=10_000, shard_size=max(shard_size, 12)), model),
        np.arange(12),
    )
    shots = sampler.shots(layout.faces_in_shard(sampler.recipe, 0)[:BATCH_FACES], views)
    free = _Free(open_renderer(model.mesh, None).render(shots.weights, shots.cameras))
    with tempfile.TemporaryDirectory() as folder, closing(ShardWriter(sampler, free, 1)) as writer:
        store, numbers = open_store(folder), iter(range(shards + 1))
        took = seconds(lambda: writer.write(Task(next(numbers)), store), shards, time.process_time)
    return 1e6 * took / sampler.recipe.samples_in_shard(0)


if __name__ == "__main__":
    keep_freed_memory()
    model = load_model(sys.argv[1] if sys.argv[1:] else None)
    table = stage_costs(model, Recipe(), None)
    print("| Stage | µs an image |\n|---|---|")
    for stage, cost in (*table.items(), ("All", sum(table.values()))):
        print(f"| {stage} | {cost:.0f} |")
    print(f"\nWith a renderer that costs nothing: {after_rendering(model):.0f} µs of CPU an image.")
