"""The EGL back end."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from queue import SimpleQueue

import numpy as np

from depthgen.arrays import Float32Array, UInt16Array
from depthgen.errors import BackendError
from depthgen.geometry.cameras import Cameras
from depthgen.geometry.mesh import LinearMesh
from depthgen.render.egl.devices import Device
from depthgen.render.egl.pipeline import Pipeline, Slot

_SLOTS = 3  # one being drawn, one queued, one being copied out
_POLL_NS = 1_000_000
_PATIENCE_S = 600


class EglRenderer:
    """A `Renderer` with one thread that talks to OpenGL.

    Callers only wait for their own batch and copy it out, so the card draws one thread's batch
    while the other threads encode theirs.
    """

    backend = "egl"

    def __init__(self, mesh: LinearMesh, device: Device) -> None:
        self._thread = ThreadPoolExecutor(1, "depthgen-gl")
        self._pipeline = self._thread.submit(Pipeline, mesh, device).result()
        self.device = self._pipeline.context.renderer
        self._free: SimpleQueue[Slot] = SimpleQueue()
        for _ in range(_SLOTS):
            self._free.put(Slot())

    def render(self, weights: Float32Array, cameras: Cameras) -> UInt16Array:
        projections, size = cameras.projections(), cameras.size
        count, views = projections.shape[:2]
        images = np.empty((count, views, size, size), np.uint16)
        most_meshes, most_views = self._pipeline.capacity(size, views)
        for mesh, view in product(range(0, count, most_meshes), range(0, views, most_views)):
            part = slice(mesh, mesh + most_meshes), slice(view, view + most_views)
            self._fill(images[part], weights[part[0]], projections[part])
        return images

    def close(self) -> None:
        self._thread.submit(self._pipeline.context.close).result()
        self._thread.shutdown()

    def _fill(self, images: UInt16Array, weights: Float32Array, projections: Float32Array) -> None:
        slot, on_thread = self._free.get(), self._thread.submit
        try:
            on_thread(self._pipeline.start, slot, weights, projections, images.shape[-1]).result()
            deadline = time.monotonic() + _PATIENCE_S
            # Short waits, so that other threads can queue their batches in between.
            while not on_thread(self._pipeline.has_arrived, slot, _POLL_NS).result():
                if time.monotonic() > deadline:
                    raise BackendError(f"{self.device} gave no answer in {_PATIENCE_S} s.")
            images[:] = slot.pixels.mapped[: images.size].reshape(images.shape)
        finally:
            self._free.put(slot)
