"""A family of meshes with one topology: a mean plus weighted modes."""

from dataclasses import dataclass

import numpy as np

from depthgen.arrays import Float32Array, Int32Array
from depthgen.jit import kernel
from depthgen.simd import LANES, aligned_empty, load, splat, store

_VERTICES_IN_CACHE = 32


@dataclass(frozen=True, eq=False)
class LinearMesh:
    mean: Float32Array  # (V, 3) mm
    basis: Float32Array  # (V, 3, K) mm for a weight of 1
    triangles: Int32Array  # (T, 3), counter-clockwise seen from outside

    @classmethod
    def fixed(cls, vertices: Float32Array, triangles: Int32Array) -> "LinearMesh":
        """One mesh that never changes. It takes one weight, which has no effect."""
        return cls(
            np.ascontiguousarray(vertices, np.float32),
            np.zeros((len(vertices), 3, 1), np.float32),
            np.ascontiguousarray(triangles, np.int32),
        )

    def vertices(self, weights: Float32Array, indices: Int32Array | None = None) -> Float32Array:
        """(N, K) weights to (N, V, 3) positions of the chosen vertices, or of all."""
        if indices is None:
            indices = np.arange(len(self.mean), dtype=np.int32)
        groups = self.vertices_in_lanes(weights, indices)
        return groups.transpose(0, 3, 1, 2).reshape(-1, len(indices), 3)[: len(weights)]

    def vertices_in_lanes(self, weights: Float32Array, indices: Int32Array) -> Float32Array:
        """(N, K) weights to (G, V, 3, 16) positions: mesh `16 * g + lane` is at `[g, :, :, lane]`.

        Modes are added one by one, in order. A BLAS would round differently on each CPU.
        """
        pairs, modes = -(-len(weights) // (2 * LANES)), self.basis.shape[2]
        padded = np.zeros((pairs * 2 * LANES, modes), np.float32)
        padded[: len(weights)] = weights
        by_mode = aligned_empty((pairs, modes, 2 * LANES))
        by_mode[:] = padded.reshape(pairs, 2 * LANES, modes).transpose(0, 2, 1)
        groups: Float32Array = aligned_empty((2 * pairs, len(indices), 3, LANES))
        _blend(self.mean, self.basis, indices, by_mode, groups)
        return groups


@kernel
def _blend(
    mean: Float32Array,
    basis: Float32Array,
    indices: Int32Array,
    weights: Float32Array,
    groups: Float32Array,
) -> None:
    """Two groups at a time, which keeps six independent sums in registers."""
    for first in range(0, len(indices), _VERTICES_IN_CACHE):
        for pair in range(len(weights)):
            pair_weights = weights[pair]
            for slot in range(first, min(first + _VERTICES_IN_CACHE, len(indices))):
                vertex = indices[slot]
                modes = basis[vertex]
                x0 = x1 = splat(mean[vertex, 0])
                y0 = y1 = splat(mean[vertex, 1])
                z0 = z1 = splat(mean[vertex, 2])
                for k in range(modes.shape[1]):
                    w0 = load(pair_weights, 2 * k * LANES)
                    w1 = load(pair_weights, (2 * k + 1) * LANES)
                    x0, x1 = x0 + w0 * modes[0, k], x1 + w1 * modes[0, k]
                    y0, y1 = y0 + w0 * modes[1, k], y1 + w1 * modes[1, k]
                    z0, z1 = z0 + w0 * modes[2, k], z1 + w1 * modes[2, k]
                for group, x, y, z in (2 * pair, x0, y0, z0), (2 * pair + 1, x1, y1, z1):
                    store(groups[group, slot], 0, x)
                    store(groups[group, slot], LANES, y)
                    store(groups[group, slot], 2 * LANES, z)
