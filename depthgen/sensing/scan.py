"""Turns a 3D scan that is known to face forward into a depth image."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from depthgen._runtime.arrays import as_array
from depthgen.errors import DepthgenError
from depthgen.geometry.cameras import Cameras, orbit
from depthgen.geometry.mesh import LinearMesh
from depthgen.render.cpu import CpuRenderer
from depthgen.render.renderer import STEPS_PER_MM
from depthgen.types import Float32Array

_SIZE, _PIXEL_MM, _DISTANCE_MM = 500, 1.0, 2000.0


class RawDepth(NamedTuple):
    """One depth image as a camera gives it: the arguments of `Frames.from_depth`."""

    depth_mm: Float32Array  # (H, W)
    focal_px: float
    nose: tuple[float, float] | None = None  # u, v; if not known it is searched for
    intrinsics: tuple[float, float, float, float] | None = None  # if more is known than `focal_px`

    @property
    def lens(self) -> Float32Array:
        height, width = self.depth_mm.shape
        centred = self.focal_px, self.focal_px, (width - 1) / 2, (height - 1) / 2
        return np.array(self.intrinsics or centred, np.float32)


def render_scan(
    vertices_mm: ArrayLike, triangles: ArrayLike, nose_mm: ArrayLike | None = None
) -> RawDepth:
    """Frontal depth of a mesh with +y up that looks along +z, from too far to hide anything."""
    vertices = as_array(vertices_mm, "The scan's vertex list", np.float64, ("V", 3))
    corners = as_array(triangles, "The scan's triangle list", np.int32, ("T", 3))
    if not len(corners) or corners.min() < 0 or corners.max() >= len(vertices):
        raise DepthgenError("it has no usable triangles")
    low, high = vertices.min(0), vertices.max(0)
    if not 100 <= (extent := (high - low).max()) <= 2500:
        raise DepthgenError(
            f"it is {extent:.3g} mm across, so its unit is wrong; set depth_unit_mm"
        )
    # The head is at the top of a bust or a whole body.
    height = max((low[1] + high[1]) / 2, high[1] - 0.4 * _SIZE * _PIXEL_MM)
    target = np.array([(low[0] + high[0]) / 2, height, high[2]])
    focal, middle = _DISTANCE_MM / _PIXEL_MM, (_SIZE - 1) / 2
    pose = orbit(target, np.zeros((1, 1, 3)), np.array(_DISTANCE_MM))
    camera = Cameras(_SIZE, (focal, focal, middle, middle), pose)
    # Scanners wind triangles either way, so both sides are drawn.
    renderer = CpuRenderer(LinearMesh.fixed(vertices, np.vstack([corners, corners[:, ::-1]])))
    steps = renderer.render(np.zeros((1, 1), np.float32), camera)[0, 0]
    nose = None if nose_mm is None else tuple(camera.project(np.array(nose_mm))[0, 0, :2].tolist())
    return RawDepth((steps / STEPS_PER_MM).astype(np.float32), focal, nose)
