"""What reads a dataset: the commands, the reader, and the loader."""

import io
import multiprocessing
import shutil
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from itertools import islice

import numpy as np
from PIL import Image

import depthgen
from benchmarks.features.bench import Against, importing
from benchmarks.features.rendering import render_command
from benchmarks.slow_s3 import slow_s3
from benchmarks.timing import call, command, process
from depthgen.storage import open_store

DATASETS = {"small": {"ids": 12, "expr": 3}, "large": {"ids": 1500, "expr": 4}}
STOCK_SAMPLES = 6000
RADII = np.square((np.indices((128, 128), np.float32) - 64) * 1.6).sum(0)


def dataset(bench, name, **fields):
    """Its folder, with the shards in the page cache, and its sample count as text."""
    recipe, folder = bench.recipe(**fields), bench.folder / name
    depthgen.render_dataset(recipe, folder)
    command("depthgen", "verify", folder)
    return folder, f"{recipe.samples:,}"


def stock_stream(folder):
    import webdataset

    shards = sorted(map(str, folder.glob("*.tar")))
    return webdataset.WebDataset(shards, shardshuffle=False, empty_check=False)


def stock_depth(sample):
    return np.asarray(Image.open(io.BytesIO(sample["depth.png"])), np.float32) * np.float32(0.1)


def stock_input(sample, rng):
    """Noise, a crop around the nose and normals: far less than depthgen's loader does."""
    depth = stock_depth(sample)
    is_face = depth > 0
    depth = np.rint(depth + 1.3 * rng.standard_normal(depth.shape, np.float32))
    u, v, tip = sample["json"]["nose"]
    shift = round(64 - v), round(64 - u)
    behind, is_face = np.roll(depth - tip, shift, (0, 1)), np.roll(is_face, shift, (0, 1))
    down, along = np.gradient(behind, 1.6)
    scale = 1 / np.sqrt(along * along + down * down + 1)
    inside = is_face & (RADII + behind * behind < 90**2)
    return np.stack([1 - behind / 90, along * scale, down * scale, -scale]) * inside, sample["cls"]


def stock_reader(folder):
    samples = stock_stream(folder).decode().map(stock_depth)
    count = len(depthgen.open_dataset(folder))
    return lambda: sum(1 for _ in islice(samples, STOCK_SAMPLES)) / count


def reader(folder):
    next(iter(depthgen.open_dataset(folder)))
    return lambda: [one.depth_mm.shape for one in depthgen.open_dataset(folder)]


def epoch(batches, workers, samples, most=None):
    from torch.utils.data import DataLoader

    loader = DataLoader(batches, None, num_workers=workers)
    return lambda: sum(len(labels) for _, labels in islice(loader, most)) / samples


def stock_loader(folder, workers):
    inputs = stock_stream(folder).decode().map(partial(stock_input, rng=np.random.default_rng(0)))
    return epoch(inputs.batched(384), workers, len(depthgen.open_dataset(folder)), 50)


def loader(data, workers, scaling="metric", half=False):
    import torch

    import recognition

    inputs = depthgen.Preparation(scaling=scaling, size=128 if scaling == "metric" else 48)
    settings = {"sensor": "kinect-v2", "inputs": inputs}
    settings["dtype"] = torch.float16 if half else torch.float32
    next(iter(recognition.ShardBatches(depthgen.Recipe(ids=1, expr=1), **settings)))
    batches = recognition.ShardBatches(data, **settings)
    return epoch(batches, workers, batches.samples)


def commands(bench):
    for size, fields in DATASETS.items():
        (folder, count), out = dataset(bench, size, **fields), bench.folder / "out"
        shards, run = sorted(folder.glob("*.tar")), partial(command, "depthgen")
        hashing, checked = process("sha256sum", *shards).seconds, run("verify", folder)
        decoded = run("verify", folder, "--pixels")
        if size == "large":
            bench.add(f"`verify` {count}", Against("`sha256sum`", hashing), checked)
            stock = Against("webdataset and Pillow", call(stock_reader, folder).seconds, True)
            bench.add(f"`verify --pixels`, or read, {count}", stock, decoded, call(reader, folder))
        else:
            bench.add(
                f"`verify` {count}", importing("pydantic.main", "`sha256sum`", hashing), checked
            )
            bench.add(f"`verify --pixels` {count}", importing("numba"), decoded)
        for name, file, modules in (
            ("preview", "a.png", "numba"),
            ("mesh", "a.ply", "numba, trimesh"),
            ("report", "a.html", "numba, matplotlib.figure"),
        ):
            run(name, folder, "--out", out / file)
            bench.add(
                f"`{name}` of {count}", importing(modules), run(name, folder, "--out", out / file)
            )
        published = run("publish", folder, out / "published")
        copying = process("cp", *shards, out).seconds + process("sync", *out.glob("*.tar")).seconds
        floor = importing("numba", "`sha256sum`, `cp`, `sync`", hashing + copying)
        bench.add(f"`publish` {count}", floor, published)
        shutil.rmtree(out)


def cpu_rate(set_up, *arguments):
    """Samples for each second of CPU, in one process on one core."""
    import torch

    torch.set_num_threads(1)
    depthgen.keep_freed_memory()
    (work := set_up(*arguments))()
    start = time.process_time()
    return work() * len(depthgen.open_dataset(arguments[0])) / (time.process_time() - start)


def loaders(bench):
    from depthgen._runtime.cores import usable_cores

    cores, (folder, count) = usable_cores(), dataset(bench, "large", **DATASETS["large"])
    stock = Against("webdataset and NumPy", call(stock_loader, folder, cores).seconds, True)
    stored = call(loader, folder, cores)
    bench.add(f"Load {count}, in {cores} workers", stock, python=stored)
    bench.add(f"Load {count}, with no workers", stock, python=call(loader, folder, 0))
    bench.add(f"Load {count} as float16", stock, python=call(loader, folder, cores, "metric", True))
    bench.add(f"Load {count}, aligned", stock, python=call(loader, folder, cores, "aligned"))
    few, _ = dataset(bench, "few", ids=200, expr=4)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        rates = [
            pool.submit(cpu_rate, set_up, few, 0, *more).result()
            for set_up, *more in ((stock_loader,), (loader,), (loader, "aligned"))
        ]
    bench.notes.append(
        "Samples a CPU second: stock {:,.0f}, depthgen {:,.0f}, aligned {:,.0f}.".format(*rates)
    )
    flying = call(loader, depthgen.open_dataset(folder).recipe, cores)
    bench.add(f"Load {count} on the fly", Against("From shards", stored.seconds), python=flying)


def upload_rate(folder):
    """Bytes a second, with as many shards on their way as a process of 8 threads has."""
    store, data = open_store("s3://bucket/b"), (folder / "000000.tar").read_bytes()
    store.create("first", b"1")
    with ThreadPoolExecutor(3) as pool:
        start = time.perf_counter()
        list(pool.map(lambda number: store.create(str(number), data), range(9)))
    return 9 * len(data) / (time.perf_counter() - start)


def object_storage(bench):
    recipe, folder, url = bench.recipe(ids=2500, expr=4), bench.folder / "local", "s3://bucket/a"
    render_command(bench.recipe(ids=1, expr=1), bench.folder / "warm", "builtin")
    local, cores = render_command(recipe, folder, "builtin"), depthgen.usable_cores()
    with slow_s3():
        job = f"{recipe.samples:,}, S3 at 50 MB/s a connection"
        floor = Against("To a disk", local.seconds)
        bench.add(f"Render {job}", floor, render_command(recipe, url, "builtin"))
        floor = Against("From a disk", call(loader, folder, cores).seconds)
        bench.add(f"Load {job}", floor, python=call(loader, url, cores))
        floor = Against("From a disk", command("depthgen", "verify", folder).seconds)
        bench.add(f"`verify` {job}", floor, command("depthgen", "verify", url))
        bench.notes.append(
            f"One process with nothing to render uploads {upload_rate(folder) / 1e6:.0f} MB/s."
        )
    shutil.rmtree(folder)


GROUPS = {f.__name__: f for f in (commands, loaders, object_storage)}
