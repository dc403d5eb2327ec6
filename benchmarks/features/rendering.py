"""`render` and `render_dataset`: start-up, models, shapes, outputs, places and growth."""

import pickle
import shutil
import sys
from functools import partial
from pathlib import Path

import depthgen
from benchmarks.features.bench import Against
from benchmarks.timing import call, command, process

PEER_SECONDS = 3
# Sizes and view counts, with the people that make a run of about ten seconds on two cores.
SHAPES = [
    (64, 1, 9000),
    (64, 50, 1000),
    (128, 1, 8000),
    (200, 5, 2500),
    (512, 1, 3500),
    (512, 50, 90),
]


def render_call(fields, out, model, ray=None):
    recipe, render = depthgen.Recipe(**fields), depthgen.render_dataset
    return partial(render, recipe, out, model, depthgen.RunOptions(ray=ray))


def render_command(fields, out, model, *more, environment=None):
    options = (f"--{name.replace('_', '-')}={value}" for name, value in fields.items())
    words = ("render", *options, f"--model={model}", f"--out={out}", *more)
    return command("depthgen", *words, environment=environment)


def both(bench, fields, model, ray=None, url=None):
    """Renders into an empty place through each interface."""
    fields, out = fields | {"seed": bench.seed}, bench.folder / "rendered"
    timings = {}
    timings["command"] = render_command(fields, url or out, model, *[f"--ray={ray}"] * bool(ray))
    shutil.rmtree(out, ignore_errors=True)
    timings["python"] = call(render_call, fields, f"{url}-2" if url else out, model, ray)
    shutil.rmtree(out, ignore_errors=True)
    return timings


def against_peers(bench, fields, model, name=None):
    from benchmarks.peers import time_peer

    recipe = depthgen.Recipe(**fields, seed=bench.seed)
    rate, peer = max(
        (time_peer(peer, model, recipe, PEER_SECONDS)[0], peer) for peer in ("moderngl", "open3d")
    )
    job = f"Render {recipe.samples:,}: {name or Path(model).name}, size {recipe.size}"
    job += f", {recipe.views} view{'s' * (recipe.views > 1)}"
    bench.add(job, Against(peer, recipe.samples / rate, True), **both(bench, fields, model))


def start_up(bench):
    def floor(module):
        return Against(
            f"Importing {module}", process(sys.executable, "-c", f"import {module}").seconds
        )

    for package in "depthgen", "recognition":
        command(package, "--help")
        bench.add(f"`{package} --help`", floor("click"), command(package, "--help"))
    few = {"ids": 5, "expr": 2, "views": 10}
    for model in dict.fromkeys(["builtin", bench.models[0]]):
        both(bench, few, model)
        warm = both(bench, few, model)
        bench.add(f"Render 100: {Path(model).name}", floor("numba"), **warm)
        empty = {
            name: str(bench.folder / f"empty-{Path(model).name}" / name)
            for name in ("NUMBA_CACHE_DIR", "DEPTHGEN_CACHE")
        }
        first = render_command(
            few, bench.folder / f"first-{Path(model).name}", model, environment=empty
        )
        job = f"Render 100: {Path(model).name}, with empty caches"
        bench.add(job, Against("With full ones", warm["command"].seconds), first)
    plan = render_command({"ids": 10**6}, bench.folder / "absent", "builtin", "--dry-run")
    bench.add("`--dry-run` for a million people", Against("Its one-second trial", 1), plan)


def models(bench):
    import trimesh

    from tests.support.models import flame_arrays, write_gnm

    gnm, flame = bench.folder / "gnm.npz", bench.folder / "flame.pkl"
    write_gnm(gnm, trimesh.creation.uv_sphere(count=(95, 95)), 253, 100, 150)
    flame.write_bytes(pickle.dumps(flame_arrays(trimesh.creation.uv_sphere(count=(51, 51)))))
    for model in bench.models:
        against_peers(bench, {"ids": 1100, "expr": 7}, model)
    for model, name in (gnm, "GNM-sized"), (flame, "FLAME-sized"):
        against_peers(bench, {"ids": 1100, "expr": 7}, str(model), name)


def shapes(bench):
    for size, views, ids in SHAPES:
        against_peers(bench, {"ids": ids, "expr": 3, "views": views, "size": size}, bench.models[0])


def outputs(bench):
    fields = {"ids": 600, "expr": 3}
    both(bench, {"ids": 1, "expr": 1, "outputs": "normal,rgb"}, bench.models[0])
    floor = Against("Depth alone", both(bench, fields, bench.models[0])["command"].seconds)
    for output, name in ("normal", "normals"), ("rgb", "colour"):
        timings = both(bench, fields | {"outputs": output}, bench.models[0])
        bench.add(f"Render 21,600 with {name}", floor, **timings)


def places(bench):
    from depthgen.cores import usable_cores
    from tests.support.cluster import SMALL, loopback_cluster
    from tests.support.s3 import loopback_s3

    model, cores = bench.models[0], usable_cores()
    for count, fields in ("120", {"ids": 5, "expr": 2}), ("118,800", {"ids": 1100, "expr": 9}):
        floor = Against("A local run", both(bench, fields, model)["command"].seconds)
        with loopback_cluster(num_cpus=cores - cores // 2) as cluster:
            cluster.add_node(num_cpus=cores // 2, **SMALL)
            timings = both(bench, fields, model, ray=cluster.address)
        bench.add(f"Render {count} on two Ray nodes", floor, **timings)
        with loopback_s3() as s3:
            timings = both(bench, fields, model, url="s3://bucket/faces")
            s3.rm(s3.find("bucket"))
        bench.add(f"Render {count} to S3", floor, **timings)


def growth(bench):
    small, large = (both(bench, {"ids": ids, "expr": 5}, "builtin") for ids in (700, 7000))
    for name, one in small.items():
        bench.notes.append(
            f"Ten times the people (42,000 to 420,000 images), through the {name} interface:"
            f" {large[name].seconds / one.seconds:.1f} times the time and"
            f" {large[name].peak_bytes / one.peak_bytes:.2f} times the memory."
        )


GROUPS = {f.__name__: f for f in (start_up, models, shapes, outputs, places, growth)}
