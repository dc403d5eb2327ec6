"""Milliseconds on one core, as the median and the 95th percentile."""

import os
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import depthgen
import recognition
from benchmarks.timing import command
from depthgen import Frames, Recipe
from recognition.models.recogniser import Description
from recognition.results import markdown


def timed(work, items):
    work(items[0])
    times = []
    for item in items:
        start = time.perf_counter()
        work(item)
        times.append(1000 * (time.perf_counter() - start))
    return [f"{x:,.1f}" for x in np.percentile(times, [50, 95])]


def measure(run, share, **_):
    cores, threads = os.sched_getaffinity(0), torch.get_num_threads()
    os.sched_setaffinity(0, [min(cores)])
    torch.set_num_threads(1)
    try:
        return markdown(["From", "To", "Median", "95%"], list(rows(run, share)))
    finally:
        os.sched_setaffinity(0, cores)
        torch.set_num_threads(threads)


def rows(run, share):
    network, sensor = recognition.load_recogniser(run), depthgen.load_sensor("kinect-v1")
    shape = {
        "ids": max(round(100 * share), 2),
        "expr": 1,
        "views": 1,
        "scene": "room",
        "photo_share": 0,
    }

    def frames(empty_share):
        recipe = Recipe(**shape, sensor=sensor, outputs="captured", empty_share=empty_share)
        return [sample.captured_mm for sample in depthgen.open_dataset(recipe, "builtin")]

    def find(mm):
        return Frames.from_depth(mm, sensor.focal_px)

    faces = [mm for mm in frames(0) if find(mm).depth.has_face[0]]
    yield ["A 640 x 480 frame", "An embedding", *timed(lambda mm: network.embed(find(mm)), faces)]
    yield ["One with nobody", "No face", *timed(find, frames(1))]

    # A search takes as long whoever is enrolled, so they are random.
    count, width = max(round(100_000 * share), 10), network.dimensions("depth")
    unit = torch.nn.functional.normalize(torch.randn(count, width))
    with tempfile.TemporaryDirectory() as folder:
        with recognition.Gallery.editing(path := Path(folder, "a.gallery"), network) as gallery:
            names = [f"person {n}" for n in range(count)]
            gallery.enrol(names, {"depth": Description(unit, torch.ones(count))})
        gallery, whom = recognition.Gallery.load(path, network), f"A name among {count:,}"
        yield ["A 640 x 480 frame", whom, *timed(lambda mm: gallery.identify(find(mm)), faces)]
        np.save(probe := Path(folder, "probe.npy"), faces[0])
        words = ["recognition", "identify", run, path, probe, "--sensor=kinect-v1"]
        yield [
            "Its file, as a command",
            whom,
            *timed(lambda _: command(*words), range(max(round(5 * share), 1))),
        ]
