"""Kernel helpers for depth images with holes: smoothing, resampling and slopes.

They work 16 pixels at a time on a *sheet*: an image at [1, 1] of an array that has a border of
zeros and 16 spare columns. Nothing is ever mixed across a hole or a jump in depth.
"""

from typing import Any

import numpy as np

from depthgen._runtime.jit import inlined
from depthgen._runtime.simd import (
    LANE_NUMBERS,
    LANES,
    absolute,
    floor,
    gather,
    gather_squares,
    load,
    maximum,
    rint,
    splat,
    sqrt,
    store,
    where,
)
from depthgen.types import Float32Array

# A step in depth of more than this many pixel widths, a slope of 83 degrees, is another surface.
JUMP = 8
_FAR = 1e9
_CLOSE_MM = 500
_HEAD_MM, _USUALLY_BEHIND_MM = 200, 70  # behind the nose tip: all of a head, and its outline


def sheets(count: int, height: int, width: int) -> Float32Array:
    return np.zeros((count, height + 2, width + 2 + LANES), np.float32)


@inlined
def four(values: Float32Array) -> Any:
    return values[0], values[1], values[2], values[3]


@inlined
def columns(first: int) -> Any:
    return load(LANE_NUMBERS, 0) + first


@inlined
def put(sheet: Float32Array, v: int, u: int, width: int, values: Any) -> None:
    store(sheet[v + 1], u + 1, where(columns(u) < width, values, 0))


@inlined
def wipe(image: Float32Array) -> None:
    for v in range(len(image)):
        row = image[v]
        for u in range(len(row)):
            row[u] = 0


@inlined
def copy_row(source: Float32Array, target: Float32Array, count: int) -> None:
    for u in range(count):
        target[u] = source[u]


@inlined
def _slope(before: Any, here: Any, after: Any, limit: Any) -> Any:
    """A central difference where both neighbours are on this surface, else the gentler side."""
    back, on = where(before > 0, here - before, _FAR), where(after > 0, after - here, _FAR)
    gentler = where(absolute(back) < absolute(on), back, on)
    is_smooth = (absolute(back) < limit) & (absolute(on) < limit)
    return where(is_smooth, 0.5 * (back + on), where(gentler < _FAR, gentler, 0))


@inlined
def normal(sheet: Float32Array, v: int, u: int, lens: Any) -> Any:
    """Depth and the unit normal's x, y and z at 16 pixels. A hole's normal is zero."""
    fx, fy, cx, cy = lens
    row = sheet[v + 1]
    depth = load(row, u + 1)
    along = _slope(load(row, u), depth, load(row, u + 2), depth * (JUMP / fx))
    down = _slope(load(sheet[v], u + 1), depth, load(sheet[v + 2], u + 1), depth * (JUMP / fy))
    x, y, z = along * fx, down * fy, (cx - columns(u)) * along + down * (cy - v) - depth
    scale = where(depth > 0, 1 / sqrt(x * x + y * y + z * z), 0)
    return depth, x * scale, y * scale, z * scale


@inlined
def smooth(
    source: Float32Array,
    target: Float32Array,
    shape: tuple[int, int],
    reach_mm: float,
    strength: float,
    fill: bool,
) -> None:
    """A 3 x 3 bilateral filter. Strength 1 is the binomial kernel, and 0 changes nothing.

    With `fill`, a hole with five or more readings around it takes the farthest surface among them.
    """
    per_reach = np.float32(1 / reach_mm)
    for v in range(shape[0]):
        for u in range(0, shape[1], LANES):
            centre = load(source[v + 1], u + 1)
            if fill and centre <= 0:
                farthest = readings = splat(0)
                for dv in range(3):
                    for du in range(3):
                        other = load(source[v + dv], u + du)
                        farthest = maximum(farthest, other)
                        readings = readings + where(other > 0, 1, 0)
                centre = where(centre > 0, centre, where(readings > 4, farthest, 0))
            if not centre > 0:
                put(target, v, u, shape[1], splat(0))
                continue
            change, weights = splat(0), splat(1e-6)
            for dv in range(3):
                for du in range(3):
                    step = load(source[v + dv], u + du) - centre
                    near = step * per_reach
                    weight = maximum(1 - near * near, 0) * ((2 - abs(dv - 1)) * (2 - abs(du - 1)))
                    change, weights = change + weight * step, weights + weight
            put(target, v, u, shape[1], where(centre > 0, centre + change / weights * strength, 0))


@inlined
def look_up(sheet: Float32Array, shape: tuple[int, int], u: Any, v: Any) -> Any:
    """The pixels nearest to (u, v), and 0 outside the image."""
    u, v = rint(u), rint(v)
    inside = (u >= 0) & (v >= 0) & (u < shape[1]) & (v < shape[0])
    return gather(sheet, (v + 1) * sheet.shape[1] + u + 1, inside)  # a sheet starts with a zero


@inlined
def pixels(image: Float32Array, u: Any, v: Any) -> Any:
    """`look_up` for a plain image."""
    u, v = rint(u), rint(v)
    inside = (u >= 0) & (v >= 0) & (u < image.shape[1]) & (v < image.shape[0])
    return where(inside, gather(image, v * image.shape[1] + u, inside), 0)


@inlined
def interpolate(
    sheet: Float32Array, shape: tuple[int, int], u: Any, v: Any, jump: float, border: int
) -> Any:
    """Bilinear among the pixels that are on the nearest one's surface. An image has no `border`."""
    left, top, stride = floor(u), floor(v), sheet.shape[1]
    inside = (left >= -border) & (left < shape[1] - 1 + border)
    inside &= (top >= -border) & (top < shape[0] - 1 + border)
    if not inside:
        return splat(0)
    at, right, low = (top + border) * stride + left + border, u - left, v - top
    a, b, c, d = gather_squares(sheet, at, inside, stride)
    nearest = where(low < 0.5, where(right < 0.5, a, b), where(right < 0.5, c, d))
    change = weights = splat(0)
    for depth, share in (
        (a, (1 - right) * (1 - low)),
        (b, right * (1 - low)),
        (c, (1 - right) * low),
        (d, right * low),
    ):
        weight = where(absolute(depth - nearest) < jump, share, 0)
        change, weights = change + weight * (depth - nearest), weights + weight
    return where(inside & (nearest > 0), nearest + change / weights, 0)


@inlined
def reproject(
    source: Float32Array,
    shape: tuple[int, int],
    lens: Any,
    nose: Any,
    view: Any,
    target: Float32Array,
) -> None:
    """Show a sheet as another camera on the same axis would, with the nose in the middle.

    `view` is that camera's image size, its pixel's width in mm at the nose, its distance from the
    nose, and its roll in radians. Each pixel's depth is guessed from where it would be at a
    usual depth, which settles the change of perspective in one step unless the face is close.
    """
    fx, fy, cx, cy = lens
    size, pixel_mm, distance, roll = view
    nose_z, middle = nose[2], (size - 1) / 2
    nose_x, nose_y = (nose[0] - cx) / fx * nose_z, (nose[1] - cy) / fy * nose_z
    across, aslant = pixel_mm * np.cos(roll), pixel_mm * np.sin(roll)
    shrink = (1 + _USUALLY_BEHIND_MM / distance) / (nose_z + _USUALLY_BEHIND_MM)
    first_u, first_v = fx * shrink, fy * shrink
    for v in range(size):
        for u in range(0, size, LANES):
            x = (columns(u) - middle) * across - (v - middle) * aslant
            y = (columns(u) - middle) * aslant + (v - middle) * across
            guess = look_up(source, shape, x * first_u + nose[0], y * first_v + nose[1]) - nose_z
            depth = splat(0)
            if guess > -nose_z:
                behind = where(absolute(guess) < _HEAD_MM, guess, _USUALLY_BEHIND_MM)
                for _ in range(1 if nose_z > _CLOSE_MM else 3):
                    spread, per_z = 1 + behind * (1 / distance), 1 / (behind + nose_z)
                    at_u = (x * spread + nose_x) * per_z * fx + cx
                    at_v = (y * spread + nose_y) * per_z * fy + cy
                    depth = interpolate(source, shape, at_u, at_v, JUMP * nose_z / fx, 1)
                    behind = where(absolute(depth - nose_z) < _HEAD_MM, depth - nose_z, behind)
            put(target, v, u, size, where(depth > 0, depth + (distance - nose_z), 0))
