"""Surface normals from depth, with one-sided differences beside a hole or a jump."""

from typing import Any

import numpy as np

from depthgen.arrays import Float32Array, UInt8Array
from depthgen.jit import inlined, kernel

# A step in depth of more than this many pixel widths, a slope of 83 degrees, is another surface.
_JUMP = np.float32(8)
_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_FAR = np.float32(1e9)


def normals(depth_mm: Float32Array, intrinsics: Float32Array) -> Float32Array:
    """(N, H, W) depth and (N, 4) fx, fy, cx, cy to (N, 3, H, W) unit normals in the camera's frame.

    They point at the camera, so z is mostly negative. A hole has the normal (0, 0, 0).
    """
    count, height, width = depth_mm.shape
    out = np.empty((count, 3, height, width), np.float32)
    padded = np.zeros((height + 2, width + 2), np.float32)
    _normals(depth_mm, np.asarray(intrinsics, np.float32), padded, out)
    return out


def to_bytes(unit: Float32Array) -> UInt8Array:
    """(N, 3, H, W) normals to (N, H, W, 3) colours, `round(127.5 (n + 1))`. A hole is black."""
    out = np.empty((len(unit), *unit.shape[2:], 3), np.uint8)
    _to_bytes(unit.reshape(len(unit), 3, -1), out.reshape(len(unit), -1))
    return out


@inlined
def _slope(before: Any, here: Any, after: Any, limit: Any) -> Any:
    """A central difference where both neighbours are on this surface, else the gentler side."""
    back = here - before if before > 0 else _FAR
    on = after - here if after > 0 else _FAR
    gentler = back if abs(back) < abs(on) else on
    one_sided = gentler if gentler < _FAR else _ZERO
    return _HALF * (back + on) if (abs(back) < limit) & (abs(on) < limit) else one_sided


@inlined
def fill_normals(padded: Float32Array, lens: Float32Array, out: Float32Array) -> None:
    """For kernels: one image, inside a border of one pixel, to (3, H, W)."""
    fx, fy, cx, cy = lens[0], lens[1], lens[2], lens[3]
    jump_x, jump_y = _JUMP / fx, _JUMP / fy
    for v in range(out.shape[1]):
        above, row, below = padded[v], padded[v + 1], padded[v + 2]
        xs, ys, zs = out[0, v], out[1, v], out[2, v]
        for u in range(len(xs)):
            depth = row[u + 1]
            along = _slope(row[u], depth, row[u + 2], depth * jump_x)
            down = _slope(above[u + 1], depth, below[u + 1], depth * jump_y)
            x, y = fx * along, fy * down
            z = -depth - (np.float32(np.int32(u)) - cx) * along - (np.float32(v) - cy) * down
            scale = _ONE / np.sqrt(x * x + y * y + z * z) if depth > 0 else _ZERO
            xs[u], ys[u], zs[u] = x * scale, y * scale, z * scale


@kernel
def _normals(
    depth_mm: Float32Array, intrinsics: Float32Array, padded: Float32Array, out: Float32Array
) -> None:
    for index in range(len(depth_mm)):
        for v in range(depth_mm.shape[1]):
            source, target = depth_mm[index, v], padded[v + 1, 1:]
            for u in range(len(source)):
                target[u] = source[u]
        fill_normals(padded, intrinsics[index], out[index])


@kernel
def _to_bytes(unit: Float32Array, out: UInt8Array) -> None:
    for index in range(len(unit)):
        xs, ys, zs, colours = unit[index, 0], unit[index, 1], unit[index, 2], out[index]
        for pixel in range(len(xs)):
            x, y, z = xs[pixel], ys[pixel], zs[pixel]
            middle = np.float32(128) if (x != 0) | (y != 0) | (z != 0) else _ZERO
            colours[3 * pixel] = np.int32(np.float32(127.5) * x + middle)
            colours[3 * pixel + 1] = np.int32(np.float32(127.5) * y + middle)
            colours[3 * pixel + 2] = np.int32(np.float32(127.5) * z + middle)
