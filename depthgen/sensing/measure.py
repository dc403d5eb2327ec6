"""Turns clean depth into what a sensor would report, on its own pixel grid or the frame's."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from depthgen._runtime.jit import inlined, kernel
from depthgen._runtime.simd import LANES, absolute, maximum, minimum, rint, sqrt, store, where
from depthgen.errors import DepthgenError
from depthgen.portable import Streams
from depthgen.sensing import grid, noise
from depthgen.sensing.frames import Depth
from depthgen.sensing.noise import Fields, window
from depthgen.sensing.sensors import MAX_SIDE, Sensor
from depthgen.types import Float32Array, Float64Array, Int64Array

_WINDOW_MM = 205  # around the nose; a little more than `prepare` keeps
_CAP, _DROP_FROM, _DROP_ALL = (math.radians(degrees) for degrees in (80, 72, 90))
_BLUR_REACH_MM = 50.0  # a sensor rounds off lips and chin, but not the gap to a wall
WHITE, GRAIN = 0.8, 0.6  # shares of the axial noise; their squares sum to 1
_MAX_BLUR_ROUNDS = 8
_NUMBERS = "distance", "roll", "lateral_px", "blur", "step", "disparity_step", "flying", "holes"
_LISTS = {"lens": 4, "axial": 3, "slant": 3, "range": 2}
_SHOT = np.dtype(
    [("height", np.int64), ("width", np.int64)]
    + [(name, np.float32) for name in _NUMBERS]
    + [(name, np.float32, length) for name, length in _LISTS.items()],
    align=True,
)


def measure(
    depth: Depth,
    sensors: list[Sensor],
    chosen: Int64Array,
    streams: Streams,
    view: tuple[Float64Array, Float64Array] | None = None,
) -> Depth:
    """Image i as `sensors[chosen[i]]` reports it.

    With a `view`, a window round the nose is seen from these distances in mm, rolled by these
    radians, on the sensor's own grid. Without, each pixel stays where it is.
    """

    def of(key: str) -> Float64Array:
        return np.array([getattr(sensor, key) for sensor in sensors])[chosen]

    shots, own_focal = np.zeros(len(chosen), _SHOT), of("focal_px")
    if view:
        distance, shots["roll"] = view
        shots["height"] = shots["width"] = np.ceil(_WINDOW_MM * own_focal / distance)
        middle = (shots["width"] - 1) / 2
        shots["lens"] = np.column_stack([own_focal, own_focal, middle, middle])
    else:
        distance, shots["lens"] = depth.nose[:, 2].astype(np.float64), depth.intrinsics
        shots["height"], shots["width"] = depth.mm.shape[1:]
    if (side := shots["width"].max()) > MAX_SIDE:
        raise DepthgenError(
            f"This sensor would show a face {side:,} pixels wide; the limit is {MAX_SIDE:,}."
        )
    zoom = shots["lens"][:, 0] / own_focal  # of these pixels against the sensor's
    least, most = of("blur").T
    blur = least + (most - least) * streams.child("blur").uniform(1)[:, 0]
    shots["distance"], shots["blur"] = distance, np.minimum(blur * zoom * zoom, _MAX_BLUR_ROUNDS)
    shots["lateral_px"] = zoom * (of("lateral_px") + of("lateral_mm") * own_focal / distance)
    shots["step"], shots["disparity_step"] = of("step_mm"), of("step_at_1m_mm") / 1e6
    shots["flying"], shots["holes"] = of("flying"), of("holes")
    shots["axial"], shots["slant"], shots["range"] = of("axial_mm"), of("slant_mm"), of("range_mm")

    height, width = int(shots["height"].max()), int(side)
    out = np.zeros((len(shots), height, -(-width // LANES) * LANES), np.float32)
    source = grid.sheets(1, *(depth.mm.shape[1:] if view else (0, 0)))[0]
    frames = depth.mm, depth.intrinsics, depth.nose
    work, places = grid.sheets(2, height, width), noise.places(streams, 6)
    _measure(*frames, shots, noise.fields(), places, bool(view), source, work, out)
    if not view:
        return replace(depth, mm=out[..., :width])
    turned = None
    if depth.head_to_camera is not None:
        zero, cos, sin = 0 * distance, np.cos(shots["roll"]), np.sin(shots["roll"])
        rolls = np.column_stack([cos, sin, zero, -sin, cos, zero, zero, zero, zero + 1])
        turned = rolls.reshape(-1, 3, 3) @ depth.head_to_camera
    return Depth(out, shots["lens"], np.column_stack([middle, middle, distance]), turned)


@inlined
def _arccos(x: Any) -> Any:
    """Within 0.0001 between 0 and 1 (Abramowitz and Stegun, 4.4.45)."""
    return sqrt(maximum(1 - x, 0)) * (1.5707288 + x * (-0.2121144 + x * (0.074261 - 0.0187293 * x)))


@inlined
def _quadratic(terms: Float32Array, x: Any) -> Any:
    return (x * terms[2] + terms[1]) * x + terms[0]


@inlined
def _read(
    sheet: Float32Array, v: int, u: int, shot: Any, fields: Fields, places: Int64Array
) -> Any:
    """What the sensor reports at 16 pixels."""
    fx, fy, cx, cy = lens = grid.four(shot.lens)
    depth, x, y, z = grid.normal(sheet, v, u, lens)
    ray_x, ray_y = (grid.columns(u) - cx) * (1 / fx), (v - cy) / fy
    angle = _arccos(absolute(x * ray_x + y * ray_y + z) / sqrt(ray_x * ray_x + (ray_y * ray_y + 1)))

    # Lateral noise moves edges only: on a slope, the axial model already holds its effect.
    sideways = rint(window(fields.grain, places[0], v, u) * shot.lateral_px)
    upwards = rint(window(fields.grain, places[1], v, u) * shot.lateral_px)
    shape = (shot.height, shot.width)
    beside = grid.look_up(sheet, shape, grid.columns(u) + sideways, upwards + v)
    reach = (
        (absolute(sideways) + absolute(upwards)) * (grid.JUMP / fx) * maximum(depth, shot.distance)
    )
    is_edge = absolute(beside - depth) > reach + 1e-3
    chance = window(fields.uniform, places[2], v, u)
    is_flying = is_edge & (chance < shot.flying) & (beside > 0) & (depth > 0)
    between = depth + (beside - depth) * (chance / max(shot.flying, 1e-6))
    depth = where(is_flying, between, where(is_edge, beside, depth))

    capped = minimum(angle, _CAP)
    slant = capped / (math.pi / 2 - capped)
    metres = depth * 0.001
    # Published figures include the steps' own share of the noise.
    step = maximum(depth * depth * shot.disparity_step, shot.step)
    flat = _quadratic(shot.axial, metres)
    sigma = sqrt(maximum(flat * flat - step * step * (1 / 12), 0))
    sigma = sigma + slant * slant * _quadratic(shot.slant, metres) / sqrt(metres)
    white, grain = window(fields.white, places[3], v, u), window(fields.grain, places[4], v, u)
    noisy = depth + (WHITE * white + GRAIN * grain) * sigma
    if shot.disparity_step:
        noisy = 1 / (rint(1 / (noisy * shot.disparity_step)) * shot.disparity_step)
    dropping = maximum((angle - _DROP_FROM) * (1 / (_DROP_ALL - _DROP_FROM)), shot.holes)
    is_read = (noisy >= shot.range[0]) & (noisy <= shot.range[1]) & (depth > 0)
    is_read &= window(fields.uniform, places[5], v, u) > dropping
    return where(is_read, rint(noisy * (1 / shot.step)) * shot.step, 0)


@kernel
def _measure(
    clean: Float32Array,
    intrinsics: Float32Array,
    noses: Float32Array,
    shots: Any,
    fields: Fields,
    places: Int64Array,
    is_moved: bool,
    source: Float32Array,
    work: Float32Array,
    out: Float32Array,
) -> None:
    for index in range(len(clean)):
        shot, shape = shots[index], (clean.shape[1], clean.shape[2])
        sharp, spare = work[0], work[1]
        for v in range(shape[0]):
            grid.copy_row(clean[index, v], (source if is_moved else sharp)[v + 1, 1:], shape[1])
        if is_moved:
            grid.wipe(sharp)
            grid.wipe(spare)
            view = (shot.width, shot.distance / shot.lens[0], shot.distance, shot.roll)
            grid.reproject(source, shape, grid.four(intrinsics[index]), noses[index], view, sharp)
        for done in range(math.ceil(shot.blur)):
            strength = min(shot.blur - done, 1)
            grid.smooth(sharp, spare, (shot.height, shot.width), _BLUR_REACH_MM, strength, False)
            sharp, spare = spare, sharp
        for v in range(shot.height):
            for u in range(0, shot.width, LANES):
                reading = _read(sharp, v, u, shot, fields, places[index])
                store(out[index, v], u, where(grid.columns(u) < shot.width, reading, 0))
