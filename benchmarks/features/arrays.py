"""The calls that take and give arrays, each once for a few samples and once for many."""

from functools import partial

import numpy as np

import depthgen
from benchmarks.features.bench import Against
from benchmarks.features.reading import dataset, loader
from benchmarks.timing import call


def warmed(work):
    work()
    return work


def render_faces(count, outputs):
    model = depthgen.load_model("builtin")
    rows = np.random.default_rng(0).normal(size=(count, model.identity.size))
    return warmed(partial(depthgen.render_faces, model, rows, 6, outputs=outputs))


def at_random(folder, count, how):
    """After each shard's hash has been checked."""
    data = depthgen.open_dataset(folder)
    rows = np.random.default_rng(0).integers(len(data), size=count)
    frames = data.frames(rows)
    archive, places = data.open_shard(0), rows % data.recipe.samples_in_shard(0)
    return warmed(
        {
            "in memory": lambda: archive.frames(places),
            "one by one": lambda: [data[row] for row in rows],
            "together": lambda: data.frames(rows),
            "simulate": lambda: depthgen.prepare(depthgen.simulate(frames)),
        }[how]
    )


def arrays(bench):
    folder, count = dataset(bench, "indexed", ids=600, expr=4)
    for samples in 8, max(round(3000 * bench.share), 9):
        floor = Against("Decoding them", call(at_random, folder, samples, "in memory").seconds)
        for job, how in (
            ("`dataset[i]`", "one by one"),
            ("`dataset.frames`", "together"),
            ("`simulate` and `prepare`", "simulate"),
        ):
            bench.add(f"{job}, {samples:,}", floor, python=call(at_random, folder, samples, how))
        faces = -(-samples // 6)
        floor = Against("Depth alone", call(render_faces, faces, "depth").seconds)
        labelled = call(render_faces, faces, "landmarks,parts,pncc")
        bench.add(f"`render_faces` with labels, {6 * faces:,}", floor, python=labelled)
    halves = [dataset(bench, f"half-{n}", ids=300, expr=4, first_id=1000 * n)[0] for n in range(2)]
    cores = depthgen.usable_cores()
    floor = Against("One dataset", call(loader, folder, cores).seconds)
    bench.add(f"Load {count} from two datasets", floor, python=call(loader, halves, cores))


GROUPS = {"arrays": arrays}
