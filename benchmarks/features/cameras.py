"""A user's own cameras and files: sensors, frames, scans, and deciding who is in them.

The floor of finding faces is decoding each file with Pillow and running the finder's two networks
on what they were shown, spread over all the cores.
"""

import shutil
import time
from dataclasses import replace
from functools import partial

import numpy as np
from PIL import Image

import depthgen
from benchmarks.features.bench import Against, importing
from benchmarks.timing import call, command

SENSOR = "kinect-v1"
run = partial(command, "recognition")


def api(package, name, *arguments):
    """For `call`: a public function. A dict at the end holds its keywords."""
    *plain, keywords = arguments if isinstance(arguments[-1], dict) else (*arguments, {})
    return partial(getattr(__import__(package), name), *plain, **keywords)


def finding_s(files):
    finder, sensor = depthgen.Finder.load(), depthgen.load_sensor(SENSOR)
    spent, some = 0.0, files[:: -(-len(files) // 50)]

    def timed(work, argument):
        nonlocal spent
        start, result = time.perf_counter(), work(argument)
        spent += time.perf_counter() - start
        return result

    watched = replace(finder, scan=partial(timed, finder.scan), judge=partial(timed, finder.judge))
    for file in some:
        mm = timed(lambda path: np.asarray(Image.open(path), np.float32), file)
        watched.find(mm * np.float32(min(sensor.unit_mm, 1)), sensor.intrinsics)
    return spent * len(files) / len(some) / min(depthgen.usable_cores(), len(files))


def frames(bench, ids):
    """The folder and its files, three of each person."""
    people, folder = bench.recipe(ids=ids).ids, bench.folder / f"frames-{ids}"
    return folder, depthgen.write_frames(folder, people, 3, SENSOR, "builtin", bench.seed)


def sensors(bench):
    for ids in 2, 100:
        (folder, files), out = frames(bench, ids), bench.folder / f"written-{ids}"
        people, count = len(files) // 3, f"{len(files):,}"
        recipe = ("--scene=room", "--outputs=captured", f"--sensor={SENSOR}", f"--ids={people}")
        rooms = command("depthgen", "render", *recipe, "--expr=3", "--views=1", "--out", out / "a")
        bench.add(
            f"`frames`, {count} files",
            Against("Rendering them into shards", rooms.seconds),
            command("depthgen", "frames", f"--ids={people}", f"--sensor={SENSOR}", "--out", out),
            call(api, "depthgen", "write_frames", out / "b", people, 3, SENSOR),
        )
        start = time.perf_counter()
        list(depthgen.in_bursts(lambda file: Image.open(file).load(), files, 64))
        floor = importing("numba, matplotlib.figure", "Decoding", time.perf_counter() - start)
        bench.add(
            f"`sensor fit` to {count} frames",
            floor,
            command("depthgen", "sensor", "fit", folder, "--out", out / "a.toml"),
            call(api, "depthgen", "fit_sensor", folder, out / "b.toml"),
        )
        shutil.rmtree(out)


def deciding(bench):
    camera, option = {"sensor": SENSOR}, f"--sensor={SENSOR}"
    for ids in 3, 120:
        (folder, files), stored = frames(bench, ids), bench.folder / f"{ids}.gallery"
        for one in depthgen.in_bursts(_without_a_face, files, 64):
            one and one.unlink()
        files = [file for file in files if file.exists()]
        run("compare", "pretrained", *files[:2], option)
        floor, count = importing("torch, numba", "Finding", finding_s(files)), f"{len(files):,}"
        others, npz = stored.with_stem(f"other-{ids}"), bench.folder / "a.npz"
        for name, words, arguments in (
            ("detect", [folder], [folder]),
            ("enrol", [folder, "--out", stored], [folder, others]),
            ("calibrate", [stored, folder], [others, folder]),
            ("identify", [stored, folder], [others, folder]),
            ("embed", [folder, "--out", npz], [folder]),
        ):
            took = run(name, "pretrained", *words, option)
            python = call(api, "recognition", name, "pretrained", *arguments, camera)
            bench.add(f"`{name}`, {count} frames", floor, took, python)
    floor = importing("torch, numba", "Finding", finding_s(files[:2]))
    bench.add(
        "`compare` two frames",
        floor,
        run("compare", "pretrained", *files[:2], option),
        call(api, "recognition", "compare", "pretrained", *files[:2], camera),
    )
    depthgen.render_dataset(bench.recipe(ids=2, expr=1), data := bench.folder / "two", "builtin")
    scans = [bench.folder / f"{person}.ply" for person in range(2)]
    for person, scan in enumerate(scans):
        command("depthgen", "mesh", data, f"--identity={person}", "--out", scan)
    run("compare", "pretrained", *scans)
    bench.add(
        "`compare` two scans",
        importing("torch, numba, trimesh"),
        run("compare", "pretrained", *scans),
        call(api, "recognition", "compare", "pretrained", *scans),
    )


def _without_a_face(file):
    """`enrol` refuses a folder that holds one."""
    sensor = depthgen.load_sensor(SENSOR)
    mm = depthgen.read_depth(file, min(sensor.unit_mm, 1))
    return None if depthgen.find_faces(mm, sensor.intrinsics) else file


GROUPS = {f.__name__: f for f in (sensors, deciding)}
