"""Casts each pixel's ray at solids and walls, with operations that round alike on every CPU."""

from typing import Any

import numpy as np

from depthgen._runtime.jit import inlined, kernel
from depthgen._runtime.simd import (
    LANES,
    absolute,
    load,
    maximum,
    minimum,
    rint,
    splat,
    sqrt,
    store,
    where,
)
from depthgen.sensing import grid
from depthgen.sensing.noise import Fields, window
from depthgen.sensing.props import (
    BOX,
    ELLIPSOID,
    SWELL_MM,
)
from depthgen.types import Float32Array, Float64Array, Int64Array

# What a pixel shows. Props are counted from `FIRST_PROP`, with their brightness as the fraction.
WALL, HEAD, FIRST_PROP = 0, 1, 2
_NO_READING = 1e8
_LOCK_MM, _STRAND_MM = 5.0, 2.0  # how far hair's locks, and the strands in them, stand out


@inlined
def _extent(solid: Any, axis: int, focal: float, middle: float, size: int) -> tuple[int, int]:
    """Along one axis of the image, a range of pixels that holds the solid."""
    reach, centre = solid.reach, solid.centre
    near, far = max(centre[2] - reach[2], 1), max(centre[2] + reach[2], 1)
    low, high = centre[axis] - reach[axis], centre[axis] + reach[axis]
    first, last = focal * min(low / near, low / far), focal * max(high / near, high / far)
    return max(int(first + middle), 0), min(int(last + middle) + 2, size)


@inlined
def _zigzag(turns: Any) -> Any:
    """From -1 to 1 and back in each turn."""
    return 4 * absolute(turns - rint(turns)) - 1


@inlined
def _meet_ellipsoid(ray: Any, centre: Any, parting: float, hidden_from: Any) -> Any:
    """Where the ray meets it, or NaN; and how squarely, from 0 to 1."""
    x, y, z = ray
    per_length = 1 / (x * x + y * y + z * z)
    closest = (x * centre[0] + y * centre[1] + z * centre[2]) * per_length
    dx, dy, dz = x * closest - centre[0], y * closest - centre[1], z * closest - centre[2]
    inside = 1 - (dx * dx + dy * dy + dz * dz)
    depth = closest - sqrt(inside * per_length)
    # Wavy locks run down from the crown, and make the outline and the hairline ragged.
    if parting and depth < hidden_from:
        x, y, z = x * depth - centre[0], y * depth - centre[1], z * depth - centre[2]
        around = x / (absolute(x) + absolute(z) + 0.25) + 0.06 * _zigzag(y * 0.9 + parting)
        locks = _zigzag(around * (1.5 + parting) + parting) * _zigzag(
            around * 1.3 + y * 0.4 - parting
        )
        strands = _zigzag(around * 13 + locks * 0.4)
        depth = depth + _LOCK_MM * locks + _STRAND_MM * strands
        depth = where(inside > 0.1 + 0.1 * locks + 0.05 * strands, depth, np.nan)
        inside = inside * (0.75 - 0.15 * locks - 0.1 * strands)
    return depth, inside


@inlined
def _meet_box(ray: Any, centre: Any) -> Any:
    enters, leaves = splat(0), splat(_NO_READING)
    for axis in range(3):
        per_step = 1 / ray[axis]
        middle, half = per_step * centre[axis], absolute(per_step)
        enters, leaves = maximum(enters, middle - half), minimum(leaves, middle + half)
    is_front = absolute(ray[2] * enters - centre[2]) > 0.999
    return where(enters < leaves, enters, np.nan), where(is_front, 0.9, 0.3)


@inlined
def _meet_sheet(ray: Any, centre: Any) -> Any:
    """The surface z = -x^2, out to 1 in x and y."""
    x, y, z = ray
    a, b, c = x * x, z - x * (2 * centre[0]), centre[0] * centre[0] - centre[2]
    depth = (2 * c) / (sqrt(b * b - a * (4 * c)) - b)
    across = absolute(x * depth - centre[0])
    return where(
        (across < 1) & (absolute(y * depth - centre[1]) < 1), depth, np.nan
    ), 1 - across * across


@inlined
def _draw_solid(
    solid: Any,
    lens: Float32Array,
    shape: Any,
    fields: Fields,
    places: Int64Array,
    work: Float32Array,
) -> None:
    """Where the solid is nearest, set the depth, the dropout and the label in `work`."""
    m, at = solid.to_unit, solid.centre
    centre = (
        m[0, 0] * at[0] + m[0, 1] * at[1] + m[0, 2] * at[2],
        m[1, 0] * at[0] + m[1, 1] * at[1] + m[1, 2] * at[2],
        m[2, 0] * at[0] + m[2, 1] * at[1] + m[2, 2] * at[2],
    )
    left, right = _extent(solid, 0, lens[0], lens[2], shape[1])
    relief_mm = 5 * solid.roughness_mm + _LOCK_MM + _STRAND_MM
    nearest_mm = at[2] - solid.reach[2] - relief_mm
    for v in range(*_extent(solid, 1, lens[1], lens[3], shape[0])):
        down = (v - lens[3]) / lens[1]
        for u in range(left, right, LANES):
            before = load(work[0, v], u)
            if not before > nearest_mm:
                continue
            across = (grid.columns(u) - lens[2]) * (1 / lens[0])
            ray = (
                across * m[0, 0] + (down * m[0, 1] + m[0, 2]),
                across * m[1, 0] + (down * m[1, 1] + m[1, 2]),
                across * m[2, 0] + (down * m[2, 1] + m[2, 2]),
            )
            if solid.shape == ELLIPSOID:
                depth, squarely = _meet_ellipsoid(ray, centre, solid.parting, before + relief_mm)
            elif solid.shape == BOX:
                depth, squarely = _meet_box(ray, centre)
            else:
                depth, squarely = _meet_sheet(ray, centre)
            if not depth < before + relief_mm:
                continue
            lump = window(fields.lumps, places[0], v, u)
            depth = depth + lump * solid.roughness_mm
            shows = (depth < before) & (depth > 1)  # false for NaN
            brightness = 0.5 + 0.4 * squarely + lump * (0.01 * min(solid.roughness_mm, 2))
            store(work[0, v], u, where(shows, depth, before))
            store(work[1, v], u, where(shows, solid.dropout, load(work[1, v], u)))
            store(
                work[2, v],
                u,
                where(shows, brightness + (solid.prop + FIRST_PROP), load(work[2, v], u)),
            )


@kernel
def cast(
    clean: Float32Array,
    intrinsics: Float32Array,
    noses: Float32Array,
    solids: Any,
    walls: Float64Array,
    starts: Int64Array,
    is_capture: bool,
    fields: Fields,
    places: Int64Array,
    lines: Float32Array,
    work: Float32Array,
    out: Float32Array,
    labels: Float32Array,
) -> None:
    height, width = clean.shape[1:]
    for index in range(len(clean)):
        fx, fy, cx, cy = grid.four(intrinsics[index])
        per_fx = 1 / fx
        for v in range(height):
            grid.copy_row(clean[index, v], work[0, v], width)
            below_nose = min(max((v - noses[index, 1]) * noses[index, 2] / fy / 30, 0), 1)
            swell_mm = SWELL_MM[0] + (SWELL_MM[1] - SWELL_MM[0]) * below_nose
            for wall in range(len(lines)):
                plane = walls[index, wall]
                lines[wall, 0], lines[wall, 1] = plane[0], (v - cy) / fy * plane[1] + plane[2]
            for u in range(0, width, LANES):
                head, nearness = load(work[0, v], u), splat(1 / _NO_READING)
                across = (grid.columns(u) - cx) * per_fx
                for wall in range(len(lines)):
                    nearness = maximum(nearness, across * lines[wall, 0] + lines[wall, 1])
                swollen = head
                if is_capture:
                    swollen = head + swell_mm * window(fields.swell, places[index, 0], v, u)
                store(work[0, v], u, where(head > 0, swollen, 1 / nearness))
                store(work[1, v], u, splat(0))
                store(work[2, v], u, where(head > 0, HEAD, WALL))
        for solid in range(starts[index], starts[index + 1]):
            _draw_solid(
                solids[solid], intrinsics[index], (height, width), fields, places[index], work
            )
        for v in range(height):
            for u in range(0, width, LANES):
                depth = load(work[0, v], u)
                if is_capture:
                    chance = window(fields.uniform, places[index, 1], v, u)
                    depth = where(chance >= load(work[1, v], u), depth, 0)
                store(work[0, v], u, where(depth < _NO_READING / 2, depth, 0))
            grid.copy_row(work[0, v], out[index, v], width)
            if len(labels):
                grid.copy_row(work[2, v], labels[index, v], width)
