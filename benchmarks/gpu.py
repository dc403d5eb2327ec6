"""Checks and times everything that uses a GPU, and writes one JSON file that you can send in.

    python -m benchmarks.gpu --model model2019_bfm.h5 --out gpu.json

It compares every output of EGL with the CPU, times both beside the peers, and trains for a minute.
A part that fails says so in the file, and the others go on. The file names no path or user.
"""

import json
import os
import platform
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import click
import numpy as np

import depthgen
from benchmarks import peers
from benchmarks.headline import time_depthgen
from benchmarks.stages import after_rendering, stage_costs
from depthgen import Recipe, RunOptions
from depthgen.render.backends import choose
from depthgen.synthesis.recipe import OUTPUTS

# The most that a value may differ by and still agree. JPEG spreads an edge's pixels round them.
STEPS = {"normal": 8, "rgb": 12, "landmarks": 0.01, "coefficients": 0, "parts": 0, "pncc": 2}


def parity(folder):
    """For each scene and output, the share of the values that agree. The built-in head has all."""
    found = {}
    for scene, size in ("portrait", 128), ("room", (320, 240)):
        recipe = Recipe(ids=4, expr=2, views=4, outputs=OUTPUTS, scene=scene, size=size)
        for backend in "cpu", "egl":
            depthgen.render_dataset(
                recipe, folder / scene / backend, "builtin", RunOptions(backend=backend)
            )
        pairs = list(
            zip(*(depthgen.open_dataset(folder / scene / b) for b in ("cpu", "egl")), strict=True)
        )
        for output in OUTPUTS:
            ours, theirs = np.array(
                [[one.output(output) for one in pair] for pair in pairs], float
            ).swapaxes(0, 1)
            agrees = abs(ours - theirs) <= STEPS.get(output, 1)
            found[f"{scene} {output}"] = round(float(agrees[(ours != 0) | (theirs != 0)].mean()), 5)
    if min(found.values()) < 0.98:
        found["failed"] = min(found, key=found.get)
    return found


def training(source, preset, seconds, folder):
    """Samples a second through the whole loop, from shards, after the first steps."""
    import recognition

    if not (folder / "faces").exists():
        recipe = Recipe(ids=max(round(seconds * 100), 2), expr=4, shard_size=3000)
        depthgen.render_dataset(recipe, folder / "faces", source)
    seen = []

    def watch(done, total, note):
        if done:
            seen.append((time.perf_counter(), done))
        if len(seen) > 1 and seen[-1][0] > seen[0][0] + seconds:
            raise TimeoutError

    batch_size = None if seconds >= 1 else 2
    with suppress(TimeoutError):
        recognition.pretrain(
            folder / "faces",
            folder / preset,
            preset,
            epochs=10_000,
            batch_size=batch_size,
            progress=watch,
        )
    return round((seen[-1][1] - seen[0][1]) / (seen[-1][0] - seen[0][0]))


@click.command(help=__doc__)
@click.option("--model", "source", default="builtin", show_default=True)
@click.option("--out", default="gpu.json", show_default=True)
@click.option(
    "--images", default=2_000_000, show_default=True, help="They take 11 kB of disk each."
)
@click.option("--peers", "names", default=",".join(peers.PEERS), show_default=True)
@click.option("--seconds", default=30.0, show_default=True, help="Of each training run.")
def main(source, out, images, names, seconds):
    import torch

    output, model = depthgen.Output(out, (".json",)), depthgen.load_model(source)
    choice = choose("egl", os.environ.get("CUDA_VISIBLE_DEVICES"))
    results = {
        "depthgen": depthgen.__version__,
        "python": platform.python_version(),
        "torch": torch.__version__,
        "cores": depthgen.usable_cores(),
        "egl": choice.reason,
        "cuda": torch.cuda.get_device_name() if torch.cuda.is_available() else None,
        "vertices": len(model.mesh.mean),
        "images": images,
    }

    def record(name, work, *arguments):
        try:
            results[name] = work(*arguments)
        except Exception as error:
            results[name] = f"failed: {type(error).__name__}"
            print(error)
        print(f"{name}: {results[name]}", flush=True)

    def whole_job(backend, count):
        return round(time_depthgen(source, Recipe(ids=-(-count // (41 * 12))), backend)[0])

    def peer(name):
        return round(peers.time_peer(name, source, Recipe(), seconds / 6)[0])

    with tempfile.TemporaryDirectory() as folder:
        record("share that agrees with the CPU", parity, Path(folder))
        record("images a second, EGL", whole_job, "egl", images)
        record("images a second, CPU", whole_job, "cpu", -(-images // 3))
        record("microseconds an image, EGL", stage_costs, model, Recipe(), choice.devices[0])
        record(
            "microseconds of CPU an image after rendering",
            after_rendering,
            model,
            min(images, 10_000),
        )
        for name in filter(None, names.split(",")):
            record(f"images a second, {name}", peer, name)
        for preset in "quick", "paper":
            record(f"samples a second, {preset}", training, source, preset, seconds, Path(folder))
    output.write(json.dumps(results, indent=1).encode())
    raise SystemExit("failed" in json.dumps(results))


if __name__ == "__main__":
    main()
