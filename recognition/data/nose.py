"""Finds the nose tip in a depth image, by fitting the built-in head's mean face in many poses."""

from functools import cache
from itertools import product

import numpy as np

from depthgen.arrays import Float32Array, Int64Array
from depthgen.faces.load import BUILTIN, load_model
from depthgen.faces.model import NOSE
from depthgen.geometry.cameras import Cameras, orbit
from depthgen.jit import kernel
from depthgen.render.cpu import CpuRenderer
from depthgen.render.renderer import STEPS_PER_MM

_YAWS, _PITCHES = range(-60, 61, 15), range(-36, 37, 12)
_STEP_MM, _REACH_MM = 6, 66
_WORST_MM = 7.0  # a worse misfit counts as no worse, so that hair and holes do not decide
_NOSE_RADIUS_MM = 14
_CANDIDATES = 400


@cache
def _templates() -> Float32Array:
    """(poses, points, 4): x, y and z from the nose tip in the camera's frame, and a weight."""
    model, distance = load_model(BUILTIN), 3000.0
    weights = np.zeros((1, model.mesh.basis.shape[2]), np.float32)
    weights[0, :12] = 1 / 12  # the archetypes in equal parts
    tip = model.mesh.vertices(weights)[0, model.landmarks[NOSE]].astype(float)
    angles = np.array([[(yaw, pitch, 0.0) for yaw, pitch in product(_YAWS, _PITCHES)]])
    half, focal = _REACH_MM // _STEP_MM, distance / _STEP_MM
    cameras = Cameras(
        2 * half + 1, (focal, focal, half, half), orbit(tip, angles, np.array(distance))
    )
    z = CpuRenderer(model.mesh).render(weights, cameras)[0] / STEPS_PER_MM - distance
    y, x = np.broadcast_to(_STEP_MM * (np.indices(z.shape[1:])[:, None] - half), (2, *z.shape))
    radius = np.sqrt(x * x + y * y + z * z)
    # The nose itself says most, and the mouth, which moves, says least.
    weight = np.where(radius < _REACH_MM, 1 / (radius + 10), 0) * np.where(y > 20, 0.3, 1)
    weight /= weight.sum((1, 2), keepdims=True)
    points = np.stack([x, y, z, weight], -1).reshape(len(z), -1, 4)
    order = np.argsort(-points[..., 3], axis=1, kind="stable")
    return np.take_along_axis(points, order[..., None], 1).astype(np.float32)


def find_nose(depth_mm: Float32Array, focal_px: float) -> tuple[float, float] | None:
    """The pixel (u, v) that fits best, or None if nothing stands out like a nose."""
    import cv2

    depth_mm = cv2.medianBlur(np.ascontiguousarray(depth_mm, np.float32), 3)
    prominence = np.zeros(depth_mm.shape, np.float32)
    _prominence(depth_mm, focal_px, prominence)
    places = np.flatnonzero(prominence > 2)
    if not len(places):
        return None
    # Thinned to a few in each neighbourhood, so that one rough patch of hair cannot take them all.
    places = places[(prominence >= cv2.dilate(prominence, np.ones((5, 5)))).flat[places]]
    places = places[np.argsort(-prominence.flat[places], kind="stable")[:_CANDIDATES]]
    spots = np.stack(np.unravel_index(places, depth_mm.shape), 1)
    best = spots[np.argsort(_misfits(depth_mm, focal_px, spots), kind="stable")[:8]]

    step = np.maximum(np.rint(2.2 * focal_px / depth_mm[tuple(best.T)]), 1).astype(np.int64)
    around = np.array(list(product(range(-4, 5), repeat=2)))
    spots = np.clip(
        (best[:, None] + step[:, None, None] * around).reshape(-1, 2),
        0,
        np.array(depth_mm.shape) - 1,
    )
    v, u = spots[_misfits(depth_mm, focal_px, spots).argmin()]
    return float(u), float(v)


def _misfits(depth_mm: Float32Array, focal_px: float, spots: Int64Array) -> Float32Array:
    out = np.empty(len(spots), np.float32)
    _fit(depth_mm, focal_px, spots, _templates(), out)
    return out


@kernel
def _prominence(depth_mm: Float32Array, focal_px: float, out: Float32Array) -> None:
    """How far each pixel stands before its neighbours a nose's width away, along the flattest line."""
    height, width = depth_mm.shape
    for v in range(height):
        for u in range(width):
            z = depth_mm[v, u]
            if z < 150:
                continue
            reach, least, total = _NOSE_RADIUS_MM * focal_px / z, 1e9, 0.0
            for across, down in (1.0, 0.0), (0.0, 1.0), (0.7, 0.7), (0.7, -0.7):
                bulge = 0.0
                for side in -1, 1:
                    uu, vv = round(u + side * across * reach), round(v + side * down * reach)
                    other = depth_mm[vv, uu] if 0 <= uu < width and 0 <= vv < height else z
                    bulge += min(other - z, 15) / 2 if other > 0 else 2.5
                least, total = min(least, bulge), total + bulge
            out[v, u] = (least + total / 4) / 2 if reach >= 1.5 else 0


@kernel
def _fit(
    depth_mm: Float32Array,
    focal_px: float,
    spots: Int64Array,
    templates: Float32Array,
    out: Float32Array,
) -> None:
    height, width = depth_mm.shape
    for index in range(len(spots)):
        v, u = spots[index, 0], spots[index, 1]
        tip, best = depth_mm[v, u], _WORST_MM
        for pose in range(len(templates) if tip >= 150 else 0):
            misfit = 0.0
            for point in range(templates.shape[1]):
                x, y, z, weight = (
                    templates[pose, point, 0],
                    templates[pose, point, 1],
                    templates[pose, point, 2],
                    templates[pose, point, 3],
                )
                if weight == 0 or misfit >= best:
                    break
                scale = focal_px / (tip + z)
                uu, vv = round(u + x * scale), round(v + y * scale)
                found = depth_mm[vv, uu] if 0 <= uu < width and 0 <= vv < height else 0
                misfit += weight * min(abs(found - tip - z), _WORST_MM)
            best = min(best, misfit)
        out[index] = best
