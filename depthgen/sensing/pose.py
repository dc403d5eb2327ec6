"""Fits the template's pose and shape to depth, by Gauss-Newton steps from a rough start.

Each of its points that faces the camera is projected into the frame, and the residual is the
distance along its normal to the reading there. A point counts for less the more that faces vary at
it, so the jaw hardly moves the pose, and Tukey's weights leave out hair and hands.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from depthgen._runtime.jit import inlined, kernel
from depthgen._runtime.simd import (
    LANES,
    absolute,
    aligned_empty,
    load,
    maximum,
    splat,
    sqrt,
    store,
    total,
    where,
)
from depthgen.sensing import grid
from depthgen.sensing.template import (
    FIRST_MODE,
    MODES,
    NORMAL,
    PLACE,
    POINTS,
    UNEXPLAINED,
    VARIANCE,
    Template,
)
from depthgen.types import Float32Array, Float64Array

_RIGID = 6
# For each round: the least noise that it assumes, in mm, and whether the shape may change.
_ROUNDS = np.array([(5.0, 0), (3.0, 0), (2.5, 1), (1.6, 1), (1.2, 1)])
# Tukey's cut-offs, in standard deviations. Hair, hands and masks all lie before the face.
_CUT_OFF_BEFORE, _CUT_OFF = 2.3, 4.0
_MIN_FACING = 0.2  # the cosine between a normal and the way to the camera
_INDEPENDENT = 0.3  # neighbours err together, so this share of the points is what they are worth
_START_RADIANS, _START_MM = 0.08, 5.0  # how far off the start may be, as standard deviations


class Fit(NamedTuple):
    poses: Float64Array  # (N, 3, 4) from the template's frame to the camera's
    support: Float64Array  # (N,) the share of the points in view that a reading bears out
    misfit_mm: Float64Array  # (N,) the RMS residual of those


def fit(
    mm: Float32Array, intrinsics: Float32Array, starts: Float64Array, template: Template
) -> Fit:
    """(N, H, W) depth, and (N, 3, 4) poses that are right to within about 15 degrees and 15 mm."""
    found = Fit(np.array(starts, np.float64, order="C"), *np.zeros((2, len(starts))))
    unknowns = _RIGID + MODES
    rows, system = aligned_empty((unknowns + 2, POINTS)), np.empty((unknowns + 2, unknowns + 2))
    rows[:] = 0
    state = np.empty(unknowns, np.float32)
    _fit_each(mm, intrinsics, template.arrays.points, _ROUNDS, rows, system, state, *found)
    return found


@inlined
def _three(points: Float32Array, row: int, at: int) -> Any:
    return load(points[row], at), load(points[row + 1], at), load(points[row + 2], at)


@inlined
def _linearise(
    mm: Float32Array,
    lens: Any,
    pose: Float64Array,
    points: Float32Array,
    shape: Float32Array,
    modes: int,
    noise_mm: float,
    rows: Float32Array,
) -> tuple[int, float, float]:
    """Fills `rows` with the weighted Jacobian, and under it the residuals.

    Returns how many columns it filled, the support and the misfit.
    """
    fx, fy, cx, cy = lens
    a, b, c = grid.four(pose[0]), grid.four(pose[1]), grid.four(pose[2])
    eye_x = -(a[0] * a[3] + b[0] * b[3] + c[0] * c[3])
    eye_y = -(a[1] * a[3] + b[1] * b[3] + c[1] * c[3])
    eye_z = -(a[2] * a[3] + b[2] * b[3] + c[2] * c[3])
    per_distance = 1 / math.sqrt(eye_x * eye_x + eye_y * eye_y + eye_z * eye_z)
    in_view, borne_out, squares = splat(1e-6), splat(1e-6), splat(0)
    filled = 0
    for at in range(0, POINTS, LANES):
        x, y, z = _three(points, PLACE, at)
        nx, ny, nz = _three(points, NORMAL, at)
        height = splat(0)
        for mode in range(modes):
            height = height + load(points[FIRST_MODE + mode], at) * shape[mode]
        x, y, z = x + nx * height, y + ny * height, z + nz * height
        towards = nx * (eye_x - x) + ny * (eye_y - y) + nz * (eye_z - z)
        is_facing = towards * per_distance > _MIN_FACING
        if not is_facing:
            continue
        depth = x * c[0] + y * c[1] + z * c[2] + c[3]
        per_depth = 1 / depth
        u = (x * a[0] + y * a[1] + z * a[2] + a[3]) * per_depth * fx + cx
        v = (x * b[0] + y * b[1] + z * b[2] + b[3]) * per_depth * fy + cy
        reading = grid.interpolate(mm, mm.shape, u, v, max(grid.JUMP * c[3] / fx, 12.0), 0)
        residual = towards * (depth - reading) * per_depth

        variance = load(points[UNEXPLAINED if modes else VARIANCE], at) + noise_mm * noise_mm
        spread = sqrt(variance)
        share = residual / (spread * where(residual > 0, _CUT_OFF_BEFORE, _CUT_OFF))
        is_near = is_facing & (reading > 0) & (absolute(reading - depth) < spread * (2 * _CUT_OFF))
        tukey = where(is_near, maximum(1 - share * share, 0), 0)  # the root of its weight
        root = tukey / spread
        residual = where(is_near, residual, 0)
        in_view = in_view + where(is_facing, 1 / variance, 0)
        borne_out, squares = borne_out + root * root, squares + root * root * residual * residual

        turns = y * nz - z * ny, z * nx - x * nz, x * ny - y * nx
        for row, slope in enumerate((*turns, nx, ny, nz)):
            store(rows[row], filled, slope * root)
        for mode in range(modes):
            store(rows[_RIGID + mode], filled, load(points[FIRST_MODE + mode], at) * root)
        store(rows[_RIGID + modes], filled, residual * root)
        filled += LANES
    return filled, total(borne_out) / total(in_view), math.sqrt(total(squares) / total(borne_out))


@inlined
def _products(rows: Float32Array, count: int, filled: int, system: Float64Array) -> None:
    """The lower triangle of `rows @ rows.T`, two entries at a time, which halves the loads."""
    for i in range(count):
        for j in range(0, i + 1, 2):
            own, first, second = rows[i], rows[j], rows[j + 1]
            one = two = splat(0)
            for at in range(0, filled, LANES):
                values = load(own, at)
                one, two = one + values * load(first, at), two + values * load(second, at)
            system[i, j], system[i, j + 1] = _INDEPENDENT * total(one), _INDEPENDENT * total(two)


@inlined
def _solve(system: Float64Array, count: int) -> None:
    """By Cholesky's method. Row `count` holds the right-hand side, and then the answer."""
    for i in range(count + 1):
        for j in range(min(i + 1, count)):
            rest = system[i, j]
            for k in range(j):
                rest -= system[i, k] * system[j, k]
            system[i, j] = math.sqrt(max(rest, 1e-9)) if i == j else rest / system[j, j]
    for i in range(count - 1, -1, -1):
        for k in range(i + 1, count):
            system[count, i] -= system[k, i] * system[count, k]
        system[count, i] /= system[i, i]


@inlined
def _move(pose: Float64Array, step: Float64Array) -> None:
    """Turn and shift within the template's frame. Cayley's formula keeps it a rotation."""
    x, y, z = step[0] / 2, step[1] / 2, step[2] / 2
    scale = 2 / (1 + x * x + y * y + z * z)
    for row in range(3):
        a, b, c, shift = grid.four(pose[row])
        p, q, r = b * z - c * y, c * x - a * z, a * y - b * x
        pose[row, 0] = a + scale * (p + q * z - r * y)
        pose[row, 1] = b + scale * (q + r * x - p * z)
        pose[row, 2] = c + scale * (r + p * y - q * x)
        pose[row, 3] = shift + a * step[3] + b * step[4] + c * step[5]


@kernel
def _fit_each(
    mm: Float32Array,
    intrinsics: Float32Array,
    points: Float32Array,
    rounds: Float64Array,
    rows: Float32Array,
    system: Float64Array,
    state: Float32Array,
    poses: Float64Array,
    support: Float64Array,
    misfit_mm: Float64Array,
) -> None:
    """The `state` is the turn and the shift since the start, and then the shape."""
    for index in range(len(poses)):
        lens, pose = grid.four(intrinsics[index]), poses[index]
        for i in range(len(state)):
            state[i] = 0
        for number in range(len(rounds)):
            modes, noise_mm = (
                MODES * int(rounds[number, 1]),
                max(rounds[number, 0], misfit_mm[index]),
            )
            filled, support[index], misfit_mm[index] = _linearise(
                mm[index], lens, pose, points, state[_RIGID:], modes, noise_mm, rows
            )
            count = _RIGID + modes
            _products(rows, count + 1, filled, system)
            for i in range(count):
                prior = (_START_RADIANS if i < 3 else _START_MM if i < _RIGID else 1.0) ** -2
                system[i, i] += prior
                system[count, i] -= prior * state[i]
            _solve(system, count)
            _move(pose, system[count])
            for i in range(count):
                state[i] += system[count, i]
