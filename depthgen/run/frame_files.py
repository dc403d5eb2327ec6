"""Writes rendered rooms as a depth camera's own files, to try a recogniser or a program on."""

from pathlib import Path

import numpy as np

from depthgen._runtime.cores import in_threads
from depthgen._runtime.files import Output, local_path
from depthgen.codec import png
from depthgen.dataset.reader import open_one
from depthgen.dataset.sample import Sample
from depthgen.errors import DepthgenError
from depthgen.faces.model import FaceModel
from depthgen.sensing.sensors import DEFAULT_SENSOR, Sensor, load_sensor
from depthgen.synthesis.recipe import Recipe
from depthgen.types import Location

_MAX_FRAMES = 100_000


def write_frames(
    out: Location = "frames",
    ids: int = 2,
    views: int = 3,
    sensor: Sensor | Location = DEFAULT_SENSOR,
    model: FaceModel | Location | None = None,
    seed: int = 0,
) -> list[Path]:
    """`PERSON/NUMBER.png` in the sensor's unit, of people who sit before it and roughly face it."""
    camera = load_sensor(sensor)
    if ids * views > _MAX_FRAMES:
        raise DepthgenError(f"This writes up to {_MAX_FRAMES:,} files. For more, render a dataset.")
    recipe = Recipe.checked(
        ids=ids,
        expr=views,
        views=1,
        seed=seed,
        max_yaw=30,
        max_pitch=15,
        scene="room",
        max_roll=10,
        empty_share=0,
        photo_share=0,
        sensor=camera,
        outputs="captured",
        distance_mm=camera.usual_mm,
    )
    outputs = {
        (person, number): Output(local_path(out) / f"{person}/{number}.png", is_named=False)
        for person in range(ids)
        for number in range(views)
    }
    unit_mm = min(camera.unit_mm, 1)  # a PNG cannot hold metres

    def write(sample: Sample) -> None:
        assert sample.captured_mm is not None
        values = np.rint(sample.captured_mm / unit_mm).clip(0, 65535).astype(np.uint16)
        (file,) = png.encode(values[None]).contents()
        outputs[sample.identity, sample.expression].write(file, is_quiet=True)

    list(in_threads(write, open_one(recipe, model)))
    return [output.path for output in outputs.values()]
