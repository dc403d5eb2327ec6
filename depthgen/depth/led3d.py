"""Led3D's own scaling (Mu and others, 2019), for comparison with published work.

Each face is cut to its bounding box and its depth is stretched to the full range, so its true size
is lost. That also suits depth that never had a scale.
"""

import cv2
import numpy as np

from depthgen.arrays import Float32Array
from depthgen.errors import DepthgenError

WORKING_SIZE = 208  # about the resolution of Led3D's twice-enlarged Kinect crops


def stretch(height: Float32Array, out: Float32Array) -> None:
    """(H, W) heights, near is high and 0 is nothing, to (4, S, S) nearness and normals."""
    height = cv2.medianBlur(np.ascontiguousarray(height, np.float32), 3)
    outlines, _ = cv2.findContours(
        (height > 0).astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE
    )
    if not outlines:
        raise DepthgenError("There is no depth around the nose.")
    outline = max(outlines, key=cv2.contourArea)
    mask = cv2.drawContours(np.zeros(height.shape, np.uint8), [outline], 0, 1, cv2.FILLED) > 0
    while (holes := mask & (height <= 0)).any():
        height = np.where(holes, cv2.dilate(height, np.ones((5, 5))), height)

    left, top, wide, tall = cv2.boundingRect(outline)
    low, high = height[mask].min(), height[mask].max()
    levels = np.where(mask, (height - low) * (255 / max(high - low, 1e-6)), 0)
    side = max(wide, tall, 2)
    square, v, u = np.zeros((side, side), np.float32), (side - tall) // 2, (side - wide) // 2
    square[v : v + tall, u : u + wide] = levels[top : top + tall, left : left + wide]

    # Slopes are in grey levels a pixel, so these are not true normals.
    down, along = np.gradient(square)
    scale = -1 / np.sqrt(along * along + down * down + 1)
    planes = np.dstack([square / 255, along * scale, down * scale, scale])
    out[:] = cv2.resize(planes, out.shape[1:], interpolation=cv2.INTER_CUBIC).transpose(2, 0, 1)
