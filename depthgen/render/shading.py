"""Colour for rendered faces, from where each pixel lies on the mesh. It serves every back end."""

import numpy as np

from depthgen.arrays import Float32Array, Int32Array, UInt8Array, UInt32Array
from depthgen.jit import kernel
from depthgen.render.renderer import SHARE_BITS, SHARE_STEPS

_ZERO, _ONE = np.float32(0), np.float32(1)


def shade(
    spots: UInt32Array,
    normals: Float32Array,
    triangles: Int32Array,
    albedo: Float32Array,
    faces: Int32Array,
    lights: Float32Array,
) -> UInt8Array:
    """(N, H, W) spots and (N, 3, H, W) normals to (N, H, W, 3) pictures on black.

    Image i takes the (V, 3) colours `albedo[faces[i]]`, from 0 to 1 as a screen shows them. A light
    is (4, 3): the direction towards it in the camera's frame, the halfway direction between that
    and the camera, its colour, and the ambient colour. There are no cast shadows.
    """
    out = np.zeros((*spots.shape, 3), np.uint8)
    count = len(spots)
    flat = spots.reshape(count, -1), normals.reshape(count, 3, -1)
    _shade(*flat, triangles, albedo, faces, lights, out.reshape(count, -1, 3))
    return out


@kernel
def _shade(
    spots: UInt32Array,
    normals: Float32Array,
    triangles: Int32Array,
    albedo: Float32Array,
    faces: Int32Array,
    lights: Float32Array,
    out: UInt8Array,
) -> None:
    for index in range(len(spots)):
        colours, light, unit = albedo[faces[index]], lights[index], normals[index]
        for pixel in range(spots.shape[1]):
            x, y, z = unit[0, pixel], unit[1, pixel], unit[2, pixel]
            if x == 0 and y == 0 and z == 0:
                continue
            spot = spots[index, pixel]
            corners = triangles[np.uint32(spot >> 2 * SHARE_BITS)]
            a, b, c = np.uint32(corners[0]), np.uint32(corners[1]), np.uint32(corners[2])
            share_b = np.float32(spot >> SHARE_BITS & SHARE_STEPS) * np.float32(1 / SHARE_STEPS)
            share_c = np.float32(spot & SHARE_STEPS) * np.float32(1 / SHARE_STEPS)
            diffuse = max(x * light[0, 0] + y * light[0, 1] + z * light[0, 2], _ZERO)
            gloss = max(x * light[1, 0] + y * light[1, 1] + z * light[1, 2], _ZERO)
            for _ in range(5):
                gloss *= gloss
            for channel in range(3):
                own = colours[a, channel]
                own += share_b * (colours[b, channel] - own) + share_c * (colours[c, channel] - own)
                # Light adds up linearly, and a screen's values are about its square root.
                direct, own = light[2, channel], max(own, _ZERO)
                linear = (
                    own * own * (light[3, channel] + diffuse * direct)
                    + np.float32(0.05) * gloss * direct
                )
                out[index, pixel, channel] = np.int32(255 * np.sqrt(min(linear, _ONE)) + 0.5)
