"""Small pictures of a frame's depth at a fixed scale in millimetres, for the finder's networks.

A window is square to the ray through its middle. So a face looks much the same in one at any
distance, in any part of the frame and through any lens.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from depthgen._runtime.arrays import as_array
from depthgen._runtime.jit import inlined, kernel
from depthgen._runtime.simd import LANES, absolute, store, where
from depthgen.errors import DepthgenError
from depthgen.geometry.cameras import rotation_along
from depthgen.sensing import grid
from depthgen.types import Float32Array, Float64Array

RANGE_MM = (120.0, 2800.0)
_SEED_SPACING_MM, _BAND = 28.0, 1.25
_HEAD_REACH_MM, _MIN_BULGE_MM = 125.0, 22.0
_NOSE_REACH_MM, _MIN_BEND_MM = 26.0, 3.5
_FAR_MM = 200.0
_CROP_MM = 700  # in a frame that shows less than this, the surroundings may have been cut away
_MAX_SEEDS = 50_000
_SOFT_MM = 50.0  # what lies this far behind the middle has the value 0.5


class Windows(NamedTuple):
    centres: Float64Array  # (M, 3) in the camera's frame
    axes: Float64Array  # (M, 3, 3) whose columns are right, down and away

    @classmethod
    def at(cls, centres: Float64Array, down: ArrayLike = (0, 1, 0)) -> Self:
        return cls(centres, rotation_along(centres, np.asarray(down, float)))

    @classmethod
    def on_bulges(
        cls, mm: Float32Array, lens: Float32Array, within_mm: tuple[float, float] = RANGE_MM
    ) -> Self:
        """Every few centimetres on whatever in an (H, W) frame stands out as a head does.

        Each is turned so that its nearer side is down, which leaves a network less to learn.
        """
        seeds = np.empty((_MAX_SEEDS, 2, 3))
        centres, down = seeds[
            : _seed(*checked_frame(mm, lens), *map(float, within_mm), seeds)
        ].transpose(1, 0, 2)
        return cls.at(centres, down)

    def take(self, rows: ArrayLike) -> "Windows":
        return Windows(self.centres[np.asarray(rows)], self.axes[np.asarray(rows)])

    def rolled(self, radians: ArrayLike) -> "Windows":
        cos, sin = (np.reshape(f(radians), (-1, 1)) for f in (np.cos, np.sin))
        right, down, away = np.moveaxis(self.axes, 2, 0)
        turned = cos * right + sin * down, cos * down - sin * right, away
        return Windows(self.centres, np.stack(turned, 2))

    def stretched(self, factors: ArrayLike) -> "Windows":
        """By (M, 3) or (3,) along their axes. A first factor of -1 mirrors them."""
        return Windows(self.centres, self.axes * np.reshape(factors, (-1, 1, 3)))

    def to_camera(self, vectors: Float32Array) -> Float64Array:
        return (self.axes @ vectors[..., None])[..., 0]

    def from_camera(self, vectors: Float64Array) -> Float64Array:
        return (vectors[..., None] * self.axes).sum(1) / np.square(self.axes).sum(1)

    def cut(self, mm: Float32Array, lens: Float32Array, side: int, pixel_mm: float) -> Float32Array:
        """(M, 1, side, side) from -1, far before the middle, to 1, far behind it or no reading."""
        out = np.empty((len(self.centres), 1, side, side), np.float32)
        if side % LANES:
            raise DepthgenError(f"A window's side must be a multiple of {LANES}.")
        mm, lens = checked_frame(mm, lens)
        _cut(mm, lens, *map(np.ascontiguousarray, self), float(pixel_mm), out)
        return out


def checked_frame(mm: ArrayLike, lens: ArrayLike) -> tuple[Float32Array, Float32Array]:
    return as_array(mm, "The depth", np.float32, ("H", "W")), as_array(
        lens, "The lens", np.float32, (4,)
    )


@inlined
def _behind(mm: Float32Array, u: int, v: int, across: float, down: float, outside: float) -> float:
    at_u, at_v = math.floor(u + across + 0.5), math.floor(v + down + 0.5)
    if not (0 <= at_u < mm.shape[1] and 0 <= at_v < mm.shape[0]):
        return outside
    return max(min(mm[at_v, at_u] - mm[v, u], _FAR_MM), -100.0) if mm[at_v, at_u] > 0 else _FAR_MM


@inlined
def _may_be_a_face(mm: Float32Array, u: int, v: int, per_u: float, per_v: float) -> Any:
    """Whether it bulges and is not flat, and its nearer side. `per_u` is pixels for each mm."""
    is_crop = max(mm.shape[1] / per_u, mm.shape[0] / per_v) < _CROP_MM
    outside, bulges, bend, x, y = _FAR_MM * is_crop, 0, 0.0, 0.0, 1e-3
    for across, down in (1.0, 0.0), (0.0, 1.0), (0.7, 0.7), (0.7, -0.7):
        a, b = across * per_u * _HEAD_REACH_MM, down * per_v * _HEAD_REACH_MM
        bulges += (
            _behind(mm, u, v, a, b, outside) + _behind(mm, u, v, -a, -b, outside)
            > 2 * _MIN_BULGE_MM
        )
    if bulges < 2:
        return False, x, y
    for across, down in (1.0, 0.0), (0.0, 1.0), (0.7, 0.7), (0.7, -0.7):
        for reach in _NOSE_REACH_MM, 2 * _NOSE_REACH_MM, 3 * _NOSE_REACH_MM:
            a, b = across * per_u * reach, down * per_v * reach
            one, other = _behind(mm, u, v, a, b, _FAR_MM), _behind(mm, u, v, -a, -b, _FAR_MM)
            x, y = x + across * (other - one), y + down * (other - one)
            if reach == _NOSE_REACH_MM:  # beside an edge, there is only one side to go by
                if one >= _FAR_MM:
                    one, other, a, b = other, one, -a, -b
                if other >= _FAR_MM:
                    other = -2 * _behind(mm, u, v, a / 2, b / 2, _FAR_MM)
                bend = max(bend, abs(one + other) / 2 if one < _FAR_MM else 0.0)
    return bend > _MIN_BEND_MM, x, y


@kernel
def _seed(
    mm: Float32Array, lens: Float32Array, near: float, farthest: float, out: Float64Array
) -> int:
    """Each band of distances has its own grid of pixels, and the nearest come first."""
    fx, fy, cx, cy = grid.four(lens)
    count = 0
    while 0 < near < farthest:
        far = min(near * _BAND, farthest)
        per_mm = 2 / (near + far)
        step_u, step_v = (
            max(int(_SEED_SPACING_MM * per_mm * fx + 0.5), 1),
            max(int(_SEED_SPACING_MM * per_mm * fy + 0.5), 1),
        )
        for v in range(step_v // 2, mm.shape[0], step_v):
            for u in range(step_u // 2, mm.shape[1], step_u):
                z = mm[v, u]
                if not 0.97 * near <= z < 1.03 * far or count == len(out):
                    continue
                is_seed, x, y = _may_be_a_face(mm, u, v, fx / z, fy / z)
                if is_seed:
                    centre, down = out[count, 0], out[count, 1]
                    centre[0], centre[1], centre[2] = (u - cx) / fx * z, (v - cy) / fy * z, z
                    down[0], down[1], down[2] = x, y, 0
                    count += 1
        near = far
    return count


@kernel
def _cut(
    mm: Float32Array,
    lens: Float32Array,
    centres: Float64Array,
    axes: Float64Array,
    pixel_mm: float,
    out: Float32Array,
) -> None:
    fx, fy, cx, cy = grid.four(lens)
    side = out.shape[2]
    for index in range(len(out)):
        centre, along = centres[index], axes[index]
        away = centre[0] * along[0, 2] + centre[1] * along[1, 2] + centre[2] * along[2, 2]
        distance = away / (along[0, 2] ** 2 + along[1, 2] ** 2 + along[2, 2] ** 2)
        for v in range(side):
            down = (v - (side - 1) / 2) * pixel_mm
            for u in range(0, side, LANES):
                right = (grid.columns(u) - (side - 1) / 2) * pixel_mm
                x = right * along[0, 0] + (centre[0] + down * along[0, 1])
                y = right * along[1, 0] + (centre[1] + down * along[1, 1])
                per_z = 1 / (right * along[2, 0] + (centre[2] + down * along[2, 1]))
                found = grid.pixels(mm, x * per_z * fx + cx, y * per_z * fy + cy)
                behind = (found * per_z - 1) * distance
                value = behind / (absolute(behind) + _SOFT_MM)
                store(out[index, 0, v], u, where((found > 0) & (per_z > 0), value, 1))
