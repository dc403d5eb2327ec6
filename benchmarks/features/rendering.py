"""`render` and `render_dataset`: start-up, models, shapes, outputs, places and growth."""

import pickle
import shutil
from functools import partial
from pathlib import Path

import depthgen
from benchmarks.features.bench import Against, importing
from benchmarks.timing import call, command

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


def render_call(recipe, out, model, ray=None):
    return partial(depthgen.render_dataset, recipe, out, model, depthgen.RunOptions(ray=ray))


def render_command(recipe, out, model, *more, environment=None):
    options = [f"--{name}={getattr(recipe, name)}" for name in ("ids", "expr", "views", "seed")]
    options += ["--size={1}x{0}".format(*recipe.shape)]
    options += [f"--scene={recipe.scene}"]
    options += [f"--outputs={','.join(recipe.outputs)}", f"--model={model}", f"--out={out}"]
    return command("depthgen", "render", *options, *more, environment=environment)


def both(bench, recipe, model, ray=None, url=None):
    """Renders into an empty place through each interface."""
    out = bench.folder / "rendered"
    timings = {"command": render_command(recipe, url or out, model, *[f"--ray={ray}"] * bool(ray))}
    shutil.rmtree(out, ignore_errors=True)
    timings["python"] = call(render_call, recipe, f"{url}-2" if url else out, model, ray)
    shutil.rmtree(out, ignore_errors=True)
    return timings


def against_peers(bench, recipe, model, name=None):
    from benchmarks.peers import time_peer

    rate, peer = max(
        (time_peer(peer, model, recipe, PEER_SECONDS)[0], peer) for peer in ("moderngl", "open3d")
    )
    job = f"Render {recipe.samples:,}: {name or Path(model).name}, size {recipe.size}"
    job += f", {recipe.views} view{'s' * (recipe.views > 1)}"
    bench.add(job, Against(peer, recipe.samples / rate, True), **both(bench, recipe, model))


def start_up(bench):
    for package in "depthgen", "recognition":
        command(package, "--help")
        bench.add(f"`{package} --help`", importing("click"), command(package, "--help"))
    few = bench.recipe(ids=5, expr=2, views=10)
    for model in dict.fromkeys(["builtin", bench.models[0]]):
        both(bench, few, model)
        warm, job = both(bench, few, model), f"Render 100: {Path(model).name}"
        bench.add(job, importing("numba"), **warm)
        new = bench.folder / f"first-{Path(model).name}"
        empty = {name: str(new / name) for name in ("NUMBA_CACHE_DIR", "DEPTHGEN_CACHE")}
        first = render_command(few, new / "out", model, environment=empty)
        bench.add(
            f"{job}, with empty caches", Against("With full ones", warm["command"].seconds), first
        )
    plan = render_command(depthgen.Recipe(ids=10**6), bench.folder / "no", "builtin", "--dry-run")
    bench.add("`--dry-run` for a million people", importing("numba", "A 1 s trial", 1), plan)


def models(bench):
    import trimesh

    from tests.support.models import flame_arrays, write_gnm

    gnm, flame = bench.folder / "gnm.npz", bench.folder / "flame.pkl"
    write_gnm(gnm, trimesh.creation.uv_sphere(count=(95, 95)), 253, 100, 150)
    flame.write_bytes(pickle.dumps(flame_arrays(trimesh.creation.uv_sphere(count=(51, 51)))))
    recipe = bench.recipe(ids=1100, expr=7)
    for model in bench.models:
        against_peers(bench, recipe, model)
    for model, name in (gnm, "GNM-sized"), (flame, "FLAME-sized"):
        against_peers(bench, recipe, str(model), name)


def shapes(bench):
    for size, views, ids in SHAPES:
        against_peers(bench, bench.recipe(ids=ids, expr=3, views=views, size=size), bench.models[0])


def outputs(bench):
    model, many = bench.models[0], partial(bench.recipe, ids=1000, expr=3)
    both(bench, bench.recipe(ids=1, expr=1, outputs="normal,rgb"), model)
    floor = Against("Depth alone", both(bench, many(), model)["command"].seconds)
    for output, name in ("normal", "normals"), ("rgb", "colour"):
        job = f"Render {many().samples:,} with {name}"
        bench.add(job, floor, **both(bench, many(outputs=output), model))
    floor = Against("Depth alone", both(bench, many(), "builtin")["command"].seconds)
    labelled = both(bench, many(outputs="landmarks,parts,pncc"), "builtin")
    bench.add(f"Render {many().samples:,} of the built-in head with labels", floor, **labelled)


def rooms(bench):
    both(
        bench,
        bench.recipe(ids=1, expr=1, scene="room", outputs="landmarks,parts,captured"),
        "builtin",
    )
    many = partial(bench.recipe, ids=250, expr=2, views=3, size=(512, 424))
    floor = Against("Portraits of that size", both(bench, many(), "builtin")["command"].seconds)
    for outputs in "depth", "captured", "landmarks,parts,captured":
        recipe = many(scene="room", outputs=outputs)
        bench.add(
            f"Render {recipe.samples:,} rooms: {outputs}", floor, **both(bench, recipe, "builtin")
        )


def places(bench):
    from depthgen._runtime.cores import usable_cores
    from tests.support.cluster import SMALL, loopback_cluster

    model, cores = bench.models[0], usable_cores()
    for recipe in bench.recipe(ids=5, expr=2), bench.recipe(ids=1100, expr=9):
        floor = Against("A local run", both(bench, recipe, model)["command"].seconds)
        with loopback_cluster(num_cpus=cores - cores // 2) as cluster:
            cluster.add_node(num_cpus=cores // 2, **SMALL)
            timings = both(bench, recipe, model, ray=cluster.address)
        bench.add(f"Render {recipe.samples:,} on two Ray nodes", floor, **timings)


def growth(bench):
    recipes = [bench.recipe(ids=ids, expr=5) for ids in (700, 7000)]
    small, large = (both(bench, recipe, "builtin") for recipe in recipes)
    for name, one in small.items():
        bench.notes.append(
            f"Ten times the people ({recipes[1].samples:,} images), through the {name} interface:"
            f" {large[name].seconds / one.seconds:.1f} times the time and"
            f" {large[name].peak_bytes / one.peak_bytes:.2f} times the memory."
        )


GROUPS = {f.__name__: f for f in (start_up, models, shapes, outputs, rooms, places, growth)}
