"""Turns depth, rendered or real, into a network's input."""

import math
from dataclasses import replace

import numpy as np

from depthgen._runtime.arrays import as_array
from depthgen._runtime.jit import kernel
from depthgen._runtime.simd import LANES, absolute, load, store, where
from depthgen.errors import DepthgenError
from depthgen.sensing import grid, pose
from depthgen.sensing.frames import Depth, Frames
from depthgen.sensing.settings import Preparation
from depthgen.sensing.template import Template
from depthgen.sensing.unwrap import unwrap
from depthgen.types import Float32Array, Float64Array

DEPTH_CHANNELS = 4
_AFAR_MM = 20_000.0  # from here a head is seen without perspective, to within half a percent
_MARGIN_MM = 10
_BILATERAL_MM = 12.0


def prepare(
    depth: Depth | Frames, settings: Preparation | None = None, out: Float32Array | None = None
) -> Float32Array:
    """(N, 4, size, size): nearness, then the normal's x, y and z in the camera's frame.

    With metric scaling the face is seen without perspective and cut to a ball around the nose tip.
    Nearness is then 1 at the tip and 0 one radius behind it. Outside the face all four are 0.
    Aligned, the four are the height above the mean face, its detail, the coverage and a mask.
    """
    if isinstance(depth, Frames) and depth.depth:
        depth = depth.depth
    settings = settings or Preparation()
    if not isinstance(depth, Depth) or not isinstance(settings, Preparation):
        raise DepthgenError("prepare takes Frames with depth, and a Preparation.")
    shape = (len(depth.mm), DEPTH_CHANNELS, settings.size, settings.size)
    if out is None:
        out = np.empty(shape, np.float32)
    elif as_array(out, "out", np.float32, shape) is not out or not out.flags.writeable:
        raise DepthgenError("out must be a contiguous, writable float32 array.")
    if settings.scaling != "led3d":
        if not depth.is_metric:
            raise DepthgenError(
                "This depth has no metric scale, and the network needs millimetres. Use one that"
                " was trained with --scaling led3d."
            )
        if settings.template:
            _align(depth, settings.template, out)
        else:
            _crop(depth, settings, out)
        return out
    if depth.is_metric:
        fine = settings.model_copy(update={"scaling": "metric", "size": WORKING_SIZE})
        heights = prepare(depth, fine)[:, 0]
    else:
        heights = np.where(depth.mm > 0, np.nanmax(depth.mm, initial=0) + 1 - depth.mm, 0)
    for index, height in enumerate(heights):
        stretch(height, out[index])
    return out


def _align(depth: Depth, template: Template, out: Float32Array) -> None:
    if depth.head_to_camera is None:
        from depthgen.sensing.finding import Finder

        faces = map(Finder.load().face_at, depth.mm, depth.intrinsics, depth.tips_mm)
        found = np.array([face.head_to_camera for face in faces], np.float32)
        depth = replace(depth, head_to_camera=found.reshape(-1, 3, 3))
    poses = pose.fit(depth.mm, depth.intrinsics, depth.poses, template).poses
    unwrap(depth.mm, depth.intrinsics, poses, template.arrays.radii, out)


def _crop(depth: Depth, settings: Preparation, out: Float32Array) -> None:
    source = grid.sheets(2, *depth.mm.shape[1:])
    face, rows = (grid.sheets(1, height, settings.size)[0] for height in (settings.size, 2))
    arrays = depth.mm, depth.intrinsics, depth.nose, depth.turns * (np.pi / 2)
    _crop_each(*arrays, settings.radius_mm, settings.denoise, source, face, rows, out)


@kernel
def _crop_each(
    depth_mm: Float32Array,
    intrinsics: Float32Array,
    noses: Float32Array,
    rolls: Float64Array,
    radius: float,
    denoise: bool,
    source: Float32Array,
    face: Float32Array,
    rows: Float32Array,
    out: Float32Array,
) -> None:
    size = out.shape[2]
    pixel_mm, middle, reach = 2 * radius / size, (size - 1) / 2, radius + _MARGIN_MM
    for index in range(len(out)):
        fx, fy, cx, cy = grid.four(intrinsics[index])
        nose_u, nose_v, nose_z = noses[index, 0], noses[index, 1], noses[index, 2]
        left = max(int(nose_u - reach * fx / nose_z), 0)
        top = max(int(nose_v - reach * fy / nose_z), 0)
        width = max(min(math.ceil(nose_u + reach * fx / nose_z), depth_mm.shape[2]) - left, 0)
        height = max(min(math.ceil(nose_v + reach * fy / nose_z), depth_mm.shape[1]) - top, 0)

        sheet, shape = source[0], (height, width)
        grid.wipe(sheet[: height + 2])
        for v in range(height):
            grid.copy_row(depth_mm[index, top + v, left:], sheet[v + 1, 1:], width)
            for u in range(0, width, LANES):  # drop the wall, and what flies in front of it
                found = load(sheet[v + 1], u + 1)
                grid.put(sheet, v, u, width, where(absolute(found - nose_z) < reach, found, 0))
        if denoise:
            grid.wipe(source[1, : height + 2])
            grid.smooth(sheet, source[1], shape, _BILATERAL_MM, 1.0, True)
            sheet = source[1]
        lens, nose = (fx, fy, cx - left, cy - top), (nose_u - left, nose_v - top, nose_z * 1.0)
        grid.reproject(sheet, shape, lens, nose, (size, pixel_mm, _AFAR_MM, rolls[index]), face)

        afar = (_AFAR_MM / pixel_mm, _AFAR_MM / pixel_mm, middle, middle)
        for v in range(size):
            for u in range(0, size, LANES):
                across = (grid.columns(u) - middle) * pixel_mm
                behind = load(face[v + 1], u + 1) - _AFAR_MM
                inside = (
                    across * across + behind * behind < radius**2 - ((v - middle) * pixel_mm) ** 2
                )
                x = y = z = behind
                if inside:
                    _, x, y, z = grid.normal(face, v, u, afar)
                for channel, values in enumerate((1 - behind * (1 / radius), x, y, z)):
                    store(rows[channel], u, where(inside, values, 0))
            for channel in range(DEPTH_CHANNELS):
                grid.copy_row(rows[channel], out[index, channel, v], size)


WORKING_SIZE = 208  # about the resolution of Led3D's twice-enlarged Kinect crops


def stretch(height: Float32Array, out: Float32Array) -> None:
    """Led3D's own scaling (Mu and others, 2019), which loses the face's true size.

    (H, W) heights, near is high and 0 is nothing, to (4, S, S) nearness and normals.
    """
    import cv2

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
