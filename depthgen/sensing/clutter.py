"""Places props and walls round rendered heads, has them drawn, and paints them.

Rooms are drawn with this too, so it keeps to operations that round alike on every CPU.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from depthgen._runtime.jit import kernel
from depthgen.errors import DepthgenError
from depthgen.geometry.cameras import compose, rotate, rotation_along
from depthgen.portable import Streams, cos_deg, sin_deg
from depthgen.sensing import grid, noise
from depthgen.sensing.frames import Colour, Depth
from depthgen.sensing.props import (
    ELLIPSOID,
    PROPS,
    WALL_BEHIND_MM,
    WALL_CHANCE,
    Prop,
)
from depthgen.sensing.solids import FIRST_PROP, HEAD, cast
from depthgen.types import BoolArray, Float32Array, Float64Array, UInt8Array

_FACING = np.diag([1.0, -1.0, -1.0])  # the rotation of a head that faces the camera
_BODY_TURN = 0.3  # the share of the head's turn that the body makes too
_SOLID = np.dtype(
    [
        ("image", np.int64),
        ("prop", np.int64),
        ("shape", np.int64),
        ("centre", np.float64, 3),
        ("reach", np.float64, 3),  # from the centre, along the camera's axes
        ("to_unit", np.float64, (3, 3)),  # from the camera's axes to those of a solid of radius 1
        ("roughness_mm", np.float64),
        ("dropout", np.float64),
        ("parting", np.float64),  # for hair, where its locks lie; else 0
    ]
)


class Scene(NamedTuple):
    """What stands round N heads."""

    solids: Any  # of `place`
    walls: Float64Array  # (N, W, 3) planes, as a normal over its distance; zeros are none


def dress(
    depth: Depth, colour: Colour | None, streams: Streams, props: dict[str, Prop] = PROPS
) -> tuple[Depth, Colour | None]:
    """Add hair, a body, things in front of the face and a wall behind it, for one capture."""
    if colour and colour.rgb.shape[:3] != depth.mm.shape:
        raise DepthgenError(
            "Clutter needs colour that is registered to the depth, pixel for pixel."
        )
    draws, walls = streams.child("wall").uniform(2), np.zeros((len(depth.mm), 1, 3))
    behind = WALL_BEHIND_MM[0] + (WALL_BEHIND_MM[1] - WALL_BEHIND_MM[0]) * draws[:, 1]
    walls[:, 0, 2] = np.where(draws[:, 0] < WALL_CHANCE, 1 / (depth.nose[:, 2] + behind), 0)
    scene = Scene(place(depth, streams, list(props.values())), walls)
    mm, shown = draw(depth, scene, streams, with_labels=bool(colour), is_clean=False)
    if colour is not None:
        colour = replace(
            colour,
            rgb=paint(colour.rgb, colour.landmarks[:, 2], shown, streams, list(props.values())),
        )
    return replace(depth, mm=mm), colour


def place(
    depth: Depth, streams: Streams, props: list[Prop], allowed: BoolArray | bool = True
) -> Any:
    """The solids of each image. `allowed` is (N, props)."""
    if depth.head_to_camera is None:
        raise DepthgenError(
            "Clutter needs the head's pose, which only rendered frames have. Use clutter=False."
        )

    def of(key: str) -> Any:
        return np.array([getattr(prop, key) for prop in props])

    draws = streams.child("props").uniform(8 * len(props)).reshape(-1, len(props), 8)
    owner = np.repeat(np.arange(len(props)), [len(prop.parts) for prop in props])
    image, part = np.nonzero(((draws[..., 0] < of("chance")) & allowed)[:, owner])
    prop = owner[part]
    wobble, shift = 2 * draws[image, prop, 1:] - 1, of("shift")[prop]
    centres, radii = np.array([p for one in props for p in one.parts])[part].transpose(1, 0, 2)

    head = depth.head_to_camera.astype(float)
    between = _FACING + _BODY_TURN * (head - _FACING)
    body = rotation_along(between[..., 2], between[..., 1])
    rotation = np.where(of("on_head")[prop, None, None], head[image], body[image])
    turn, spin = of("turn_deg")[prop] * wobble[:, 6], np.tile(np.eye(3), (len(prop), 1, 1))
    spin[:, 0, 0] = spin[:, 1, 1] = cos_deg(turn)
    spin[:, 1, 0] = sin_deg(turn)
    spin[:, 0, 1] = -spin[:, 1, 0]
    scale, frame = 1 + of("stretch")[prop] * wobble[:, 3:6], compose(rotation, spin)
    origin = depth.tips_mm[image] + rotate(rotation, shift[:, 0] + shift[:, 1] * wobble[:, :3])

    solids = np.zeros(len(image), _SOLID)
    solids["image"], solids["prop"], solids["shape"] = image, prop, of("shape")[prop]
    solids["centre"] = origin + rotate(frame, centres * scale)
    x, y, z = np.moveaxis(np.abs(frame * (radii * scale)[:, None]), -1, 0)
    is_round = solids["shape"][:, None] == ELLIPSOID
    solids["reach"] = np.where(is_round, np.sqrt(x * x + y * y + z * z), x + y + z)
    solids["to_unit"] = (frame / (radii * scale)[:, None]).transpose(0, 2, 1)
    solids["roughness_mm"], solids["dropout"] = of("roughness_mm")[prop], of("dropout")[prop]
    solids["parting"] = np.where(of("part")[prop] == "hair", 2 + wobble[:, 0], 0)
    return solids


def draw(
    depth: Depth, scene: Scene, streams: Streams, with_labels: bool, is_clean: bool
) -> tuple[Float32Array, Float32Array]:
    """The depth, and what each pixel shows. Unless it is clean, faces swell and light is lost."""
    count, height, width = depth.mm.shape
    out, work = np.empty_like(depth.mm), grid.sheets(3, height, width)
    labels = np.empty((count if with_labels else 0, height, width), np.float32)
    starts, places = (
        np.searchsorted(scene.solids["image"], np.arange(count + 1)),
        noise.places(streams, 2),
    )
    frames = depth.mm, depth.intrinsics, depth.nose
    lines = np.empty((scene.walls.shape[1], 2), np.float32)  # each wall's nearness along a row
    cast(*frames, *scene, starts, not is_clean, noise.fields(), places, lines, work, out, labels)
    return out, labels


def paint(
    rgb: UInt8Array, noses: Float32Array, labels: Float32Array, streams: Streams, props: list[Prop]
) -> UInt8Array:
    """Skin takes the colour at the (N, 2) noses. Hair is new in each frame, so it tells nothing."""
    draws = (
        streams.child("paint").uniform(3 * (FIRST_PROP + len(props))).reshape(len(labels), -1, 3)
    )
    palette = 230 * (0.6 * draws[..., :1] + 0.4 * draws)
    u, v = np.clip(noses, 0, np.array(labels.shape[:0:-1]) - 1).astype(int).T
    skin = 1.15 * rgb[np.arange(len(labels)), np.maximum(v - 2, 0), u]
    skin = np.where(skin.any(1, keepdims=True), skin, (200, 150, 120))  # where there is no head
    hair = (20 + 150 * draws[:, 1, :1] ** 3) * (1, 0.8, 0.6)
    for number, prop in enumerate(props, FIRST_PROP):
        palette[:, number] = {"neck": skin, "hand": skin, "hair": hair}.get(
            prop.part, palette[:, number]
        )
    rgb = rgb.copy()
    _fill(labels.reshape(len(rgb), -1), np.minimum(palette, 255), rgb.reshape(len(rgb), -1, 3))
    return rgb


@kernel
def _fill(labels: Float32Array, palette: Float64Array, rgb: UInt8Array) -> None:
    for index in range(len(labels)):
        for pixel in range(labels.shape[1]):
            label = int(labels[index, pixel])
            if label != HEAD:
                brightness = labels[index, pixel] - label if label else 1
                for channel in range(3):
                    rgb[index, pixel, channel] = palette[index, label, channel] * brightness
