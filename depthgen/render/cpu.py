"""The CPU back end."""

import numpy as np

from depthgen.arrays import Float32Array, UInt16Array
from depthgen.geometry.cameras import Cameras
from depthgen.geometry.mesh import LinearMesh
from depthgen.render import patches
from depthgen.render.rasterise import Canvas, develop, draw
from depthgen.simd import LANES, aligned_empty


class CpuRenderer:
    """A `Renderer` whose pixels are the same on every CPU. Each call uses the calling thread."""

    backend = "cpu"
    device = "numba rasteriser"

    def __init__(self, mesh: LinearMesh) -> None:
        self._mesh = mesh
        self._patches = patches.split(mesh)

    def render(self, weights: Float32Array, cameras: Cameras) -> UInt16Array:
        projections, size = cameras.projections(), cameras.size
        count, views = projections.shape[:2]
        groups = self._mesh.vertices_in_lanes(weights, self._patches.vertex_order)
        images = np.empty((count, views, size * size), np.uint16)
        canvas = Canvas.blank(size)
        nearness = canvas.nearness.reshape(-1).view(np.int32)
        matrices = aligned_empty((views, 3, 4, LANES))
        for group, first in enumerate(range(0, count, LANES)):
            chosen = projections[first : first + LANES]
            matrices[:] = 0  # spare lanes draw nothing
            matrices[..., : len(chosen)] = np.moveaxis(chosen, 0, -1)
            for view in range(views):
                draw(groups[group], self._patches, matrices[view], size, canvas, nearness)
                develop(canvas.nearness, images[first : first + LANES], view)
        return images.reshape(count, views, size, size)

    def close(self) -> None:
        """There is nothing to release."""
