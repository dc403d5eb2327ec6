"""The loader against stock webdataset, and a training step against a plain port.

python -m benchmarks.training
ONEDNN_MAX_CPU_ISA=AVX2 python -m benchmarks.training --step-only    # as on a CPU with no bfloat16
"""

import io
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import torch
import webdataset
from PIL import Image
from torch import nn
from torch.nn import functional

from depthgen import Recipe, render_dataset
from depthgen.allocator import keep_freed_memory
from recognition import ShardBatches, hardware
from recognition.recogniser import Recogniser
from recognition.training.presets import PRESETS
from recognition.training.step import Learner

BATCH, CLASSES = 64, 1000


def plain_sample(sample, rng):
    """Noise, a crop around the nose and normals: far less than depthgen's loader does."""
    depth = np.asarray(Image.open(io.BytesIO(sample["depth.png"])), np.float32) * np.float32(0.1)
    is_face = depth > 0
    depth = np.rint(depth + 1.3 * rng.standard_normal(depth.shape, np.float32))
    u, v, tip = sample["json"]["nose"]
    shift = round(64 - v), round(64 - u)
    behind, is_face = np.roll(depth - tip, shift, (0, 1)), np.roll(is_face, shift, (0, 1))
    down, along = np.gradient(behind, 1.6)
    scale = 1 / np.sqrt(along * along + down * down + 1)
    inside = is_face & (RADII + behind * behind < 90**2)
    return np.stack([1 - behind / 90, along * scale, down * scale, -scale]) * inside, sample["cls"]


RADII = np.square((np.indices((128, 128), np.float32) - 64) * 1.6).sum(0)


def samples_per_cpu_second(batches):
    count, start = 0, time.process_time()
    for _, labels in batches:
        count += len(labels)
    return count / (time.process_time() - start)


def loaders():
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        render_dataset(Recipe(ids=800, expr=2), folder)
        rng, shards = np.random.default_rng(0), sorted(map(str, Path(folder).glob("*.tar")))
        stock = webdataset.WebDataset(shards, shardshuffle=False).decode()
        theirs = samples_per_cpu_second(
            stock.map(lambda sample: plain_sample(sample, rng)).batched(384)
        )
        batches = ShardBatches(folder, sensor="kinect-v2")
        next(iter(batches))  # compiles the kernels
        ours = samples_per_cpu_second(batches)
    print(
        f"Samples a CPU second: ShardBatches {ours:,.0f},"
        f" stock webdataset {theirs:,.0f}: {ours / theirs:.1f}x"
    )
    for ids in 2500, 25_000:
        with tempfile.TemporaryDirectory() as folder:
            render_dataset(Recipe(ids=ids, expr=1, views=4, shard_size=2500), folder)
            subprocess.run([sys.executable, "-m", __spec__.name, "--memory", folder], check=True)


def memory(folder):
    batches = ShardBatches(folder, sensor="kinect-v2")
    peak = max(psutil.Process().memory_info().rss for _ in batches)
    print(f"Peak memory over an epoch of {batches.samples:,} samples: {peak / 1e6:,.0f} MB")


class PlainLed3D(nn.Module):
    """Layer for layer as published, in float32."""

    def __init__(self):
        super().__init__()
        pairs = (4, 32), (32, 64), (64, 128), (128, 256), (480, 960)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(a, b, 3, 1, 1, bias=False), nn.BatchNorm2d(b), nn.ReLU())
            for a, b in pairs
        )
        self.head = nn.Sequential(
            nn.Conv2d(960, 960, 8, groups=960),
            nn.Flatten(),
            nn.Linear(960, 512),
            nn.Linear(512, CLASSES),
        )

    def forward(self, x):
        scales = []
        for block, stride in zip(self.blocks, (16, 8, 4, 0), strict=False):
            x = block(x)
            scales += [functional.max_pool2d(x, 2 * stride + 1, stride, stride)] if stride else []
            x = functional.max_pool2d(x, 3, 2, 1)
        return self.head(self.blocks[4](torch.cat([*scales, x], 1)))


def images_per_second(step):
    step()
    start = time.perf_counter()
    for _ in range(4):
        step()
    return 4 * BATCH / (time.perf_counter() - start)


def steps():
    hardware.use_own_cores()
    x, labels = torch.randn(BATCH, 4, 128, 128), torch.randint(CLASSES, (BATCH,))
    plain = PlainLed3D()
    optimiser = torch.optim.Adam(plain.parameters())

    def plain_step():
        optimiser.zero_grad()
        functional.cross_entropy(plain(x), labels).backward()
        optimiser.step()

    theirs = images_per_second(plain_step)
    keep_freed_memory()  # as the command does
    learner = Learner(
        Recogniser(PRESETS["paper"].design("depth")), CLASSES, PRESETS["paper"].pretraining
    )
    ours = images_per_second(lambda: learner.step({"depth": x}, labels, 0.5))
    precision = hardware.half_precision(learner.device) or torch.float32
    print(
        f"Images a second in training: {ours:.0f} in {precision},"
        f" plain port {theirs:.0f}: {ours / theirs:.1f}x"
    )


if __name__ == "__main__":
    if "--memory" in sys.argv:
        memory(sys.argv[-1])
    else:
        if "--step-only" not in sys.argv:
            loaders()
        steps()
