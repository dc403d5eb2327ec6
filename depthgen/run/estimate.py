"""Predicts a run's disk space and time by rendering a little of it."""

import time
from contextlib import closing
from dataclasses import dataclass

import numpy as np

from depthgen.codec import tar
from depthgen.dataset import layout
from depthgen.dataset.writer import ShardWriter, batch_shape
from depthgen.render.backends import Choice, open_renderer
from depthgen.render.cpu import CpuRenderer
from depthgen.run.local import divide_cores
from depthgen.synthesis.sampler import Sampler

_TRIAL_S = 1.0


@dataclass(frozen=True)
class Estimate:
    model: str
    backend: str
    samples: int
    shards: int
    bytes: int
    free_bytes: int | None
    fits: bool
    workers: int
    images_per_second: float
    seconds: float


def max_bytes_per_sample(sampler: Sampler) -> int:
    """More than any sample takes: its pixels with no compression, and the tar's headers."""
    recipe = sampler.recipe
    return len(recipe.outputs) * (4 * recipe.pixels + 8 * tar.BLOCK)


def bytes_per_sample(sampler: Sampler) -> float:
    recipe = sampler.recipe
    faces = layout.faces_in_shard(recipe, 0)[: 16 if recipe.pixels <= 512**2 else 2]
    with closing(ShardWriter(sampler, CpuRenderer(sampler.model.mesh), 1)) as writer:
        parts = writer.encoded(faces, np.arange(min(recipe.views, 12)))
    return float(np.concatenate([part.sizes for _, part in parts]).mean())


def images_per_second(sampler: Sampler, choice: Choice, cores: int) -> float:
    """Times one process without storing anything, and assumes that the others match it."""
    recipe, shares = sampler.recipe, divide_cores(cores, choice.devices)
    threads, device = shares[0]
    renderer = open_renderer(sampler.model.mesh, device)
    max_faces, max_views = batch_shape(recipe.pixels)
    faces = np.resize(layout.faces_in_shard(recipe, 0), (threads * max_faces, 2))
    with closing(ShardWriter(sampler, renderer, threads)) as writer:
        writer.encoded(faces[:1], np.arange(1))  # compiles the kernels
        images, start = 0, time.perf_counter()
        while time.perf_counter() < start + _TRIAL_S:
            faces = np.roll(faces, 1, 0)  # so that the renderer makes the meshes again
            parts = writer.encoded(faces, np.arange(min(recipe.views, max_views)))
            images += sum(len(places) for places, _ in parts)
        return len(shares) * images / (time.perf_counter() - start)
