"""Makes a sensor file from a camera's own frames, and draws them beside simulated ones."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from depthgen._runtime.files import Output, local_path
from depthgen.dataset.pictures import arrange, shaded, to_png
from depthgen.dataset.reader import open_one
from depthgen.errors import DepthgenError
from depthgen.sensing.files import as_depth, holds_depth, read_depth
from depthgen.sensing.fitting import Band, fit
from depthgen.sensing.locating import find_faces, main_face
from depthgen.sensing.scan import RawDepth
from depthgen.sensing.sensors import DEFAULT_SENSOR, SENSOR_NAMES, Sensor, load_sensor
from depthgen.sensing.settings import Capture
from depthgen.sensing.simulation import simulate
from depthgen.synthesis.recipe import Recipe
from depthgen.types import Float32Array, Location

_MAX_FRAMES, _SHOWN, _WINDOW_MM = 300, 8, 205


@dataclass(frozen=True)
class SensorFit:
    sensor: Sensor
    frames: int  # that were measured
    bands: list[Band]
    assumed: list[str]  # the keys that were not measured
    like: str  # where those come from
    picture: str | None


def _each(frames: Any) -> Iterator[Any]:
    """Arrays and files. A folder gives the depth frames anywhere in it."""
    is_one = isinstance(frames, str | os.PathLike) or getattr(frames, "ndim", 0) == 2
    for one in [frames] if is_one else frames:
        if not isinstance(one, str | os.PathLike):
            yield np.asarray(one)
        elif (path := local_path(one)).is_dir():
            for file in sorted(path.rglob("[!.]*")):
                if holds_depth(file):
                    yield file
        else:
            yield path


def fit_sensor(
    frames: Location | Iterable[Any],
    out: Location | None = None,
    focal_px: float | None = None,
    depth_unit_mm: float | None = None,
    like: Sensor | Location | None = None,
) -> SensorFit:
    """Measure noise, steps and holes in depth files, folders of them or arrays.

    The rest is taken from `like`: by default the preset with the frames' size, or the Kinect v2.
    With `out`, it writes the sensor there, and a PNG of the same name beside it.
    """
    if not (sources := list(_each(frames))):
        raise DepthgenError("There are no 16-bit depth pictures or .npy files to measure.")
    outputs = [] if out is None else [Output(out, (".toml",), [*sources, like])]
    outputs += [Output(one.path.with_suffix(".png"), (), sources, False) for one in outputs[:1]]
    sources = sources[:: -(-len(sources) // _MAX_FRAMES)]

    def read(source: Any, unit_mm: float) -> Float32Array:
        if isinstance(source, Path):
            return read_depth(source, unit_mm, load_sensor(like).size if like else None)
        return as_depth(source, unit_mm, "An array")

    height, width = read(sources[0], 1).shape
    if min(height, width) < 8:
        raise DepthgenError(f"A frame of {width} x {height} is too small to measure.")
    alike = (name for name in SENSOR_NAMES if load_sensor(name).size == (width, height))
    base = load_sensor(named := like or next(alike, DEFAULT_SENSOR))
    unit = (base.unit_mm if like else 1.0) if depth_unit_mm is None else depth_unit_mm
    focal = base.focal_px if focal_px is None else focal_px
    is_crop = width < focal / 2  # no depth camera sees under 30 degrees
    size = base.size if is_crop else (width, height)
    stated: dict[str, Any] = {"unit_mm": unit}
    if size != base.size or focal != base.focal_px:
        stated |= {"size": size, "intrinsics": (focal, focal, size[0] / 2 - 0.5, size[1] / 2 - 0.5)}
    base = Sensor.checked(**dict(base) | stated)
    try:  # a face shows whether the unit and the focal length can be right
        find_faces(first := read(sources[0], unit), RawDepth(first, focal).lens)
    except DepthgenError as error:
        raise DepthgenError(f"The first frame: {error}.") from None
    measured, bands = fit((read(source, unit) for source in sources), base)
    sensor = Sensor.checked(**dict(base) | measured)
    assumed = [key for key, _ in sensor if key not in measured | stated or key == "range_mm"]
    if focal_px is None and "intrinsics" not in assumed:
        assumed.append("intrinsics")
    name = "the given sensor" if isinstance(named, Sensor) else Path(named).name
    if outputs:
        shown = [read(source, unit) for source in sources[:: -(-len(sources) // _SHOWN)]]
        picture = to_png(_beside_simulated(shown, sensor))
        note = f"Fitted to {len(sources)} frames. Not measured: {', '.join(assumed)}."
        outputs[0].write(sensor.to_toml(note))
        outputs[1].write(picture)
    return SensorFit(
        sensor, len(sources), bands, assumed, name, str(outputs[1].path) if outputs else None
    )


def _beside_simulated(frames: list[Float32Array], sensor: Sensor) -> Image.Image:
    """The face in each frame, or else its middle, over a rendered head at the same distance."""
    heads = open_one(Recipe(ids=len(frames), expr=1, views=1, size=256)).frames(slice(None))
    near, far = max(sensor.range_mm[0], 100), min(sensor.range_mm[1], 5000)
    own, simulated = [], []
    for number, mm in enumerate(frames):
        u, v, distance = (
            mm.shape[1] / 2,
            mm.shape[0] / 2,
            float(np.median(mm[mm > 0] if mm.any() else 0)),
        )
        with suppress(DepthgenError):
            if face := main_face(find_faces(mm, RawDepth(mm, sensor.focal_px).lens)):
                u, v, distance = face.nose
        distance = min(max(distance, near), far)
        depth = simulate(heads[number], Capture(sensor, True, distance), seed=number).depth
        assert depth is not None
        side = int(np.ceil(_WINDOW_MM * sensor.focal_px / distance))
        left, top = int(u) - side // 2, int(v) - side // 2
        window = np.asarray(Image.fromarray(mm).crop((left, top, left + side, top + side)))
        own.append(shaded(window, depth.intrinsics[0]))
        simulated.append(shaded(depth.mm[0, :side, :side], depth.intrinsics[0]))
    return arrange({"Your frames": own, "Rendered heads, through the fitted sensor": simulated})
