"""What scaling out costs: Ray against a local run, planning, and a long run through EGL.

python -m benchmarks.scaling [MODEL]
"""

import sys
import tempfile
import time
from contextlib import closing

import numpy as np
import psutil

from depthgen import Recipe, RunOptions, load_model, render_dataset
from depthgen.cores import usable_cores
from depthgen.dataset.sampling import Sampler
from depthgen.render.backends import choose, open_renderer
from depthgen.run.job import dry_run
from tests.support import basel
from tests.support.cluster import SMALL, loopback_cluster


def timed_run(model, options):
    """Seconds from the call to the manifest, for 120,000 images and for one face on each core."""
    seconds = []
    for recipe in (
        Recipe(ids=245, shard_size=10_050),
        Recipe(ids=usable_cores(), expr=1, shard_size=12),
    ):
        with tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            render_dataset(recipe, folder, model, options)
            seconds.append(time.perf_counter() - start)
    return seconds


def ray_overhead(model):
    cores = usable_cores()
    local, on_ray = [], []
    for _ in range(3):
        local.append(timed_run(model, RunOptions(backend="cpu")))
        with loopback_cluster(num_cpus=cores // 2) as cluster:
            cluster.add_node(num_cpus=cores - cores // 2, **SMALL)
            on_ray.append(timed_run(model, RunOptions(backend="cpu", ray=cluster.address)))
    (whole, start), (ray_whole, ray_start) = np.median(local, 0), np.median(on_ray, 0)
    print(f"Local: {whole:.1f} s, of which start-up {start:.1f} s")
    print(f"Two Ray nodes: {ray_whole:.1f} s, of which start-up {ray_start:.1f} s")
    print(f"Ray costs {(ray_whole - ray_start) / (whole - start) - 1:+.1%}, start-up aside")


def planning(model):
    start = time.perf_counter()
    estimate = dry_run(Recipe(ids=1_000_000), "absent", model, RunOptions(backend="cpu"))
    print(f"Planned {estimate.shards:,} shards in {time.perf_counter() - start:.1f} s")


def egl_soak(frames=200_000):
    with tempfile.TemporaryDirectory() as folder:
        model = load_model(basel.write(f"{folder}/toy.h5"))
    sampler, blank, memory = Sampler(Recipe(size=32, views=10), model), 0, []
    with closing(open_renderer(model.mesh, choose("egl", None).devices[0])) as renderer:
        for first in range(0, frames // 10, 10):
            shots = sampler.shots(np.c_[first + np.arange(10), np.ones(10, int)], np.arange(10))
            blank += (renderer.render(shots.weights, shots.cameras).max((2, 3)) == 0).sum()
            memory.append(psutil.Process().memory_info().rss / 1e6)
    print(
        f"{frames:,} frames on {renderer.device}: {blank} blank; memory"
        f" {memory[len(memory) // 20]:.0f} MB after a twentieth, {memory[-1]:.0f} MB at the end"
    )


if __name__ == "__main__":
    chosen = load_model(sys.argv[1] if sys.argv[1:] else None)
    planning(chosen)
    ray_overhead(chosen)
    egl_soak()
