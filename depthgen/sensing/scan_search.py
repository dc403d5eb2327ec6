"""Finds the face in a mesh or a point cloud, in any axes, unit and surroundings.

The scan becomes points, which are looked at from afar along each axis, a slab at a time so that no
wall hides the head. The face is then drawn closely from the side that showed it best.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from depthgen._runtime.arrays import as_array
from depthgen._runtime.jit import kernel
from depthgen.errors import DepthgenError
from depthgen.geometry.cameras import rotation_along
from depthgen.sensing.finding import Face, Finder
from depthgen.sensing.scan import RawDepth
from depthgen.sensing.windows import RANGE_MM
from depthgen.types import Float32Array, Float64Array, Int32Array

MAX_POINTS, _MAX_EXTENT_MM, _MIN_EXTENT_MM = 20_000_000, 12_000, 90
_UNITS_MM = (1.0, 1000.0, 10.0, 25.4)
_AFAR_MM, _SEARCH_PIXEL_MM = 30_000.0, 3.0
_SLAB_MM, _HEAD_MM = 1200.0, 190.0
_CLOSE_MM, _FINEST_PIXEL_MM = 1500.0, 1.2
_LONGEST_EDGE_MM = 60  # larger triangles are walls and furniture
_SURFACE_MM = 12.0
_SURE, _USUAL_SIZE = 0.99, (0.75, 1.3)


class _Sighting(NamedTuple):
    face: Face
    nose: Float64Array  # in the scan's frame
    head: Float64Array  # (3, 3) the head's axes, likewise
    towards: Float64Array  # the way that the camera looked

    @property
    def merit(self) -> float:
        """Among sure ones, the most frontal view is the best."""
        return min(self.face.score, _SURE) - 0.001 * float(self.head[:, 2] @ self.towards)


def view_scan(
    vertices: ArrayLike, triangles: ArrayLike | None = None, unit_mm: float | None = None
) -> RawDepth:
    """Depth of the face in a scan; with no face, a frame with no readings.

    A face is found only at its true size, so the usual units are tried after `unit_mm`.
    """
    points = as_array(vertices, "The scan's vertex list", np.float64, ("V", 3))
    corners = np.empty((0, 3), np.int32) if triangles is None else triangles
    corners = as_array(corners, "The scan's triangle list", np.int32, ("T", 3))
    if len(corners) and not 0 <= corners.min() <= corners.max() < len(points):
        raise DepthgenError("its triangles name vertices that it does not have")
    if len(points) > MAX_POINTS:
        raise DepthgenError(f"it has over {MAX_POINTS:,} points")
    # Cameras write a missing reading as NaN, or as the origin.
    is_real = (np.abs(points) < 1e12).all(1) & (points.any(1) | bool(len(corners)))
    if not is_real.any():
        raise DepthgenError("it has no points")
    low, middle, high = np.percentile(points[is_real][:: 1 + len(points) // 50_000], (1, 50, 99), 0)
    extent, points = (high - low).max(), np.where(is_real[:, None], points - middle, np.nan)
    units = dict.fromkeys([unit_mm or 1.0, *_UNITS_MM])
    if not (likely := [one for one in units if _MIN_EXTENT_MM <= one * extent <= _MAX_EXTENT_MM]):
        raise DepthgenError(
            f"it is {extent:.3g} across, which is no head or room in any usual unit; set"
            " --depth-unit-mm, or depth_unit_mm"
        )
    for unit in likely:
        cloud = _as_points(points * unit, corners, _SEARCH_PIXEL_MM / 1.5)
        found = [] if len(corners) else list(_from_its_camera(cloud, -middle * unit))
        if not any(one.face.score >= _SURE for one in found):
            found += _sightings(cloud)
        if best := max(found, key=lambda one: one.merit, default=None):
            return _close_view(points * unit - best.nose, corners, best)
    return RawDepth(np.zeros((8, 8), np.float32), _CLOSE_MM)


def _as_points(vertices: Float64Array, triangles: Int32Array, gap_mm: float) -> Float64Array:
    """A mesh's vertices and more between them, about this far apart."""
    parts = [vertices]
    corners = vertices[triangles]
    longest = np.linalg.norm(corners - np.roll(corners, 1, 1), axis=2).max(1)
    steps = np.ceil(np.where(longest < _LONGEST_EDGE_MM, longest, 0) / gap_mm).astype(int)
    if (steps * (steps + 3) // 2)[steps > 1].sum() > MAX_POINTS:
        raise DepthgenError("its surface is too large to search; cut it down to the person")
    for count in np.unique(steps[steps > 1]):
        a, b = np.triu_indices(count + 1)
        shares = np.column_stack([a, b - a, count - b]) / count
        parts.append((shares[shares.max(1) < 1] @ corners[steps == count]).reshape(-1, 3))
    points = np.vstack(parts)
    return points[(np.abs(points) < _MAX_EXTENT_MM / 2.2).all(1)]


def _from_its_camera(points: Float64Array, eye: Float64Array) -> Iterator[_Sighting]:
    """A camera's own cloud lies before the origin, and is best seen from there."""
    for towards in (*np.eye(3), *-np.eye(3)) if len(points) else ():
        axes = rotation_along(towards, np.roll(towards, 1))
        seen = (points - eye) @ axes
        if seen[:, 2].min() > _MIN_EXTENT_MM:
            rays = seen[:, :2] / seen[:, 2:]
            area = np.prod(np.ptp(rays, axis=0)) + 1e-6
            focal_px = float(np.clip(1.15 * np.sqrt(len(rays) / area), 150, 700))
            mm, lens = _draw(seen, focal_px, 2 * focal_px * np.abs(rays).max(0).clip(max=1.5))
            for face, tip in _faces(mm, lens, RANGE_MM):
                way = axes @ tip / np.linalg.norm(tip)
                yield _Sighting(face, axes @ tip + eye, axes @ face.head_to_camera, way)


def _faces(
    mm: Float32Array, lens: Float32Array, within_mm: tuple[float, float]
) -> Iterator[tuple[Face, Float64Array]]:
    """With their nose tips in the camera's frame."""
    for face in Finder.load().find(mm, lens, within_mm):
        if _USUAL_SIZE[0] < face.size < _USUAL_SIZE[1]:
            yield face, np.append((face.nose[:2] - lens[2:]) / lens[:2], 1) * face.nose[2]


def _sightings(points: Float64Array) -> Iterator[_Sighting]:
    for towards in (*np.eye(3), *-np.eye(3)) if len(points) else ():
        axes = rotation_along(towards, np.roll(towards, 1))
        seen = points @ axes
        nearest = seen[:, 2].min()
        for start in np.arange(
            nearest, max(seen[:, 2].max() - _HEAD_MM, nearest + 1), _SLAB_MM - 2 * _HEAD_MM
        ):
            slab = seen[(seen[:, 2] >= start) & (seen[:, 2] < start + _SLAB_MM)]
            if len(slab) < 100 or np.ptp(slab[:, :2], axis=0).min() < _MIN_EXTENT_MM:
                continue
            low, high = slab[:, :2].min(0), slab[:, :2].max(0)
            eye = np.append((low + high) / 2, start - _AFAR_MM)
            mm, lens = _draw(
                slab - eye, _AFAR_MM / _SEARCH_PIXEL_MM, (high - low) / _SEARCH_PIXEL_MM
            )
            for face, tip in _faces(mm, lens, (_AFAR_MM, _AFAR_MM + _SLAB_MM)):
                yield _Sighting(face, axes @ (tip + eye), axes @ face.head_to_camera, towards)


def _close_view(vertices: Float64Array, triangles: Int32Array, found: _Sighting) -> RawDepth:
    """The nose is at the origin. A mesh is drawn from the front, and a cloud as it was seen."""
    from scipy.spatial import KDTree

    is_near = np.linalg.norm(vertices, axis=1) < _HEAD_MM
    if len(triangles):
        pixel_mm, towards = _FINEST_PIXEL_MM, -found.head[:, 2]
        kept = np.where(is_near[:, None], vertices, np.nan)
        points = _as_points(kept, triangles[is_near[triangles].all(1)], pixel_mm / 1.5)
    else:
        points, towards = vertices[is_near], found.towards
        front = points[np.linalg.norm(points, axis=1) < _HEAD_MM / 3]
        gaps = KDTree(front).query(front[:: 1 + len(front) // 500], [4])[0] if len(front) > 4 else 0
        pixel_mm = float(np.clip(0.62 * np.median(gaps), _FINEST_PIXEL_MM, 6))
    seen = points @ rotation_along(towards, -found.head[:, 1]) + (0, 0, _CLOSE_MM)
    mm, lens = _draw(seen, _CLOSE_MM / pixel_mm, np.full(2, 1.6 * _HEAD_MM / pixel_mm))
    is_found = Finder.load().find(mm, lens)
    return RawDepth(mm, float(lens[0]), None if is_found else (float(lens[2]), float(lens[3])))


def _draw(
    points: Float64Array, focal_px: float, size: Float64Array
) -> tuple[Float32Array, Float32Array]:
    width, height = np.ceil(size).astype(int) + 4
    lens = np.array([focal_px, focal_px, (width - 1) / 2, (height - 1) / 2], np.float32)
    nearest, sums = np.full((height, width), np.inf), np.zeros((2, height, width))
    _splat(points, lens, nearest, sums)
    return (sums[0] / np.maximum(sums[1], 1e-12)).astype(np.float32), lens


@kernel
def _splat(
    points: Float64Array, lens: Float32Array, nearest: Float64Array, sums: Float64Array
) -> None:
    """Each pixel takes the mean of the points round it that lie on the nearest surface."""
    for is_summing in False, True:
        for index in range(len(points)):
            z = points[index, 2]
            u, v = (
                points[index, 0] / z * lens[0] + lens[2],
                points[index, 1] / z * lens[1] + lens[3],
            )
            if not (0 <= u < nearest.shape[1] - 1 and 0 <= v < nearest.shape[0] - 1):
                continue
            for row in int(v), int(v) + 1:
                for column in int(u), int(u) + 1:
                    if not is_summing:
                        nearest[row, column] = min(nearest[row, column], z)
                    elif z < nearest[row, column] + _SURFACE_MM:
                        # Squared, since plain bilinear weights would blur the nose and the lips.
                        weight = ((1.01 - abs(u - column)) * (1.01 - abs(v - row))) ** 2
                        sums[0, row, column] += weight * z
                        sums[1, row, column] += weight
