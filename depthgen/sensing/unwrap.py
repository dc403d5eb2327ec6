"""Moves each reading into the head's own frame, and spreads it on the template's cylinder."""

import math
from typing import Any

import numpy as np

from depthgen._runtime.jit import inlined, kernel
from depthgen._runtime.simd import (
    LANES,
    absolute,
    floor,
    gather_squares,
    load,
    maximum,
    minimum,
    splat,
    sqrt,
    store,
    where,
)
from depthgen.sensing import grid
from depthgen.sensing.template import AXIS_BEHIND_MM, GRID, HALF_HEIGHT_MM, MAX_SINE
from depthgen.types import Float32Array, Float64Array

ALIGNED_HEIGHT_MM, DETAIL_MM = 5.0, 1.0  # what a value of 1 means in the first two channels
REACH_MM = 20.0  # from the mean face. Anything farther is a hand, hair or the inside of the mouth
_MIDDLE_BEHIND_MM, _BALL_MM = 55, 112  # a ball that holds every reading within reach
_FINEST_MM = 0.9  # finer pixels are skipped: a cell has enough of them
_USUAL_RADIUS_MM = 80
_FILLING, _FULL = 0.15, 6.0
_MARGIN = 2  # of the sums, for the 5 x 5 filter


def unwrap(
    mm: Float32Array,
    intrinsics: Float32Array,
    poses: Float64Array,
    radii: Float32Array,
    out: Float32Array,
    reach_mm: float = REACH_MM,
) -> None:
    """Fills (N, 4, S, S) with height above the mean face, its detail, coverage and a mask."""
    side = out.shape[2] + 2 * _MARGIN
    sums = np.zeros((2, 2, side, side + LANES), np.float32)
    lanes, lines = np.empty((4, LANES), np.float32), np.empty((4, side + LANES), np.float32)
    _unwrap_each(mm, intrinsics, poses, radii, reach_mm, sums, lanes, lines, out)


@inlined
def _mean_radius(radii: Float32Array, across: Any, down: Any, inside: Any) -> Any:
    """At these shares of the cylinder's width and height."""
    u, v = (
        minimum(maximum(across * GRID - 0.5, 0), GRID - 1.001),
        minimum(maximum(down * GRID - 0.5, 0), GRID - 1.001),
    )
    at, right, low = floor(v) * GRID + floor(u), u - floor(u), v - floor(v)
    a, b, c, d = gather_squares(radii, at, inside, GRID)
    upper, lower = a + (b - a) * right, c + (d - c) * right
    return upper + (lower - upper) * low


@inlined
def _spread(lanes: Float32Array, mask: Any, heights: Float32Array, counts: Float32Array) -> None:
    """Add each reading of the mask to the four cells round it."""
    for lane in range(LANES):
        if mask >> lane & 1:
            u, v, height = lanes[0, lane], lanes[1, lane], lanes[2, lane]
            left, top = np.uint32(u), np.uint32(v)
            right, low = u - np.float32(left), v - np.float32(top)
            both = right * low
            a, b, c = np.float32(1) - right - low + both, right - both, low - both
            beside, below = left + np.uint32(1), top + np.uint32(1)
            heights[top, left] += a * height
            heights[top, beside] += b * height
            heights[below, left] += c * height
            heights[below, beside] += both * height
            counts[top, left] += a
            counts[top, beside] += b
            counts[below, left] += c
            counts[below, beside] += both


@inlined
def _gather_readings(
    mm: Float32Array,
    lens: Any,
    pose: Float64Array,
    radii: Float32Array,
    reach_mm: float,
    size: int,
    sums: Float32Array,
    lanes: Float32Array,
) -> float:
    """Returns the area that one reading stands for, in square millimetres."""
    fx, fy, cx, cy = lens
    a, b, c = grid.four(pose[0]), grid.four(pose[1]), grid.four(pose[2])
    depth = c[3] - _MIDDLE_BEHIND_MM * c[2]
    if not depth > _BALL_MM / 2:
        return 0.0
    ray_x, ray_y = (
        (a[3] - _MIDDLE_BEHIND_MM * a[2]) / depth,
        (b[3] - _MIDDLE_BEHIND_MM * b[2]) / depth,
    )
    slant = math.sqrt(1 + ray_x * ray_x + ray_y * ray_y)
    half = _BALL_MM * slant / max(depth - _BALL_MM / 3, 1.0)
    left, right = max((ray_x - half) * fx + cx, 0.0), min((ray_x + half) * fx + cx + 1, mm.shape[1])
    top, bottom = max((ray_y - half) * fy + cy, 0.0), min((ray_y + half) * fy + cy + 1, mm.shape[0])
    if not (left < right and top < bottom):
        return 0.0
    step = max(int(_FINEST_MM * fx / depth + 0.5), 1)
    for v in range(int(top), int(bottom), step):
        for u in range(int(left), int(right), step * LANES):
            columns = grid.columns(0) * step + u
            found = grid.pixels(mm, columns, splat(v))
            inside = (found > 0) & (absolute(found - depth) < _BALL_MM)
            if not inside:
                continue
            p, q = (columns - cx) * (1 / fx) * found - a[3], found * ((v - cy) / fy) - b[3]
            r = found - c[3]
            x, y = p * a[0] + q * b[0] + r * c[0], p * a[1] + q * b[1] + r * c[1]
            z = p * a[2] + q * b[2] + r * c[2] + AXIS_BEHIND_MM
            radius = sqrt(x * x + z * z)
            across, down = x / radius * (0.5 / MAX_SINE) + 0.5, 0.5 - y * (0.5 / HALF_HEIGHT_MM)
            inside &= (z > 0) & (across > 0) & (across < 1) & (down > 0) & (down < 1)
            if not inside:
                continue
            height = radius - _mean_radius(radii, across, down, inside)
            store(lanes[0], 0, across * size + (_MARGIN - 0.5))
            store(lanes[1], 0, down * size + (_MARGIN - 0.5))
            store(lanes[2], 0, height)
            _spread(lanes, inside & (absolute(height) < reach_mm), sums[0], sums[1])
    return (step * depth) ** 2 / (fx * fy * slant)


@inlined
def _binomial(a: Any, b: Any, c: Any, d: Any, e: Any) -> Any:
    return (a + e) * (1 / 16) + (b + d) * (4 / 16) + c * (6 / 16)


@inlined
def _blurred(across: Float32Array, v: int, u: int) -> Any:
    a, b, c = load(across[v], u), load(across[v + 1], u), load(across[v + 2], u)
    return _binomial(a, b, c, load(across[v + 3], u), load(across[v + 4], u))


@kernel
def _unwrap_each(
    mm: Float32Array,
    intrinsics: Float32Array,
    poses: Float64Array,
    radii: Float32Array,
    reach_mm: float,
    work: Float32Array,
    lanes: Float32Array,
    lines: Float32Array,
    out: Float32Array,
) -> None:
    size, sums, across = out.shape[2], work[0], work[1]
    cell_area = 4 * MAX_SINE * _USUAL_RADIUS_MM * HALF_HEIGHT_MM / size**2
    for index in range(len(out)):
        grid.wipe(sums[0])
        grid.wipe(sums[1])
        lens = grid.four(intrinsics[index])
        area = _gather_readings(mm[index], lens, poses[index], radii, reach_mm, size, sums, lanes)
        for kind in range(2):
            for v in range(size + 2 * _MARGIN):
                row = sums[kind, v]
                for u in range(0, size, LANES):
                    a, b, c = load(row, u), load(row, u + 1), load(row, u + 2)
                    store(
                        across[kind, v], u, _binomial(a, b, c, load(row, u + 3), load(row, u + 4))
                    )
        for v in range(size):
            for u in range(0, size, LANES):
                heights_near, counts_near = _blurred(across[0], v, u), _blurred(across[1], v, u)
                # A cell that readings miss takes its neighbours' height.
                heights = load(sums[0, v + _MARGIN], u + _MARGIN) + heights_near * _FILLING
                counts = load(sums[1, v + _MARGIN], u + _MARGIN) + counts_near * _FILLING
                height = where(counts > 0, heights / counts, 0)
                detail = where(counts_near > 0, height - heights_near / counts_near, 0)
                coverage = counts * (area / cell_area / (1 + _FILLING))
                mask = minimum(coverage * _FULL, 1)
                store(lines[0], u, height * mask * (1 / ALIGNED_HEIGHT_MM))
                store(lines[1], u, minimum(maximum(detail * mask * (1 / DETAIL_MM), -5), 5))
                store(lines[2], u, minimum(coverage, 2))
                store(lines[3], u, mask)
            for channel in range(4):
                grid.copy_row(lines[channel], out[index, channel, v], size)
