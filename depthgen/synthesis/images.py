"""From shots to every output as arrays: render the heads, then add the room, labels and sensor."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from depthgen._runtime.jit import kernel
from depthgen.errors import DepthgenError
from depthgen.portable import Streams
from depthgen.render.cpu import CpuRenderer
from depthgen.render.occlusion import MARGIN_MM
from depthgen.render.renderer import MAX_STEPS, STEPS_PER_MM, Renderer
from depthgen.render.shading import shade
from depthgen.sensing import clutter, normals
from depthgen.sensing.frames import NO_NOSE, Depth, Frames
from depthgen.sensing.settings import Capture
from depthgen.sensing.simulation import simulate
from depthgen.sensing.solids import HEAD
from depthgen.synthesis import room
from depthgen.synthesis.annotation import PARTS
from depthgen.synthesis.sampler import Sampler, Shots
from depthgen.synthesis.views import FACE
from depthgen.types import Float32Array, Int64Array, UInt16Array, UInt32Array

_PIXELS_IN_CACHE = 32 * 128 * 128
_PART_OF_LABEL = np.array(
    [PARTS.index(part) for part in ("wall", "nothing", *(p.part for p in room.PROPS.values()))],
    np.uint8,
)

Images = dict[str, Any]  # by output, each with a row for each sample; and `box`, if it is known


def to_mm(depth: UInt16Array) -> Float32Array:
    mm = np.empty(depth.shape, np.float32)
    _widen(depth.ravel(), mm.ravel())
    return mm


@kernel
def _widen(steps: UInt16Array, mm: Float32Array) -> None:
    for pixel in range(len(mm)):
        mm[pixel] = np.float32(steps[pixel]) / np.float32(STEPS_PER_MM)


def _to_steps(mm: Float32Array) -> UInt16Array:
    steps = np.empty(mm.shape, np.uint16)
    _round(mm.ravel(), steps.ravel())
    return steps


@kernel
def _round(mm: Float32Array, steps: UInt16Array) -> None:
    for pixel in range(len(mm)):
        value = mm[pixel] * np.float32(STEPS_PER_MM) + np.float32(0.5)
        steps[pixel] = np.int32(value if value < np.float32(MAX_STEPS + 1) else np.float32(0))


def render(
    sampler: Sampler, shots: Shots, renderer: Renderer, rays: CpuRenderer | None = None
) -> Iterator[tuple[slice, Images]]:
    """N faces from V views, a few of the N * V samples at a time. Landmarks need `rays`."""
    if {"rgb", "parts", "pncc"} & set(sampler.recipe.outputs):
        return develop(
            sampler, shots, *renderer.render_barycentrics(shots.weights, shots.cameras), rays
        )
    return develop(sampler, shots, renderer.render(shots.weights, shots.cameras), None, rays)


def develop(
    sampler: Sampler,
    shots: Shots,
    heads: UInt16Array,
    barycentrics: UInt32Array | None = None,
    rays: CpuRenderer | None = None,
) -> Iterator[tuple[slice, Images]]:
    """All that follows rendering."""
    recipe, labels, outputs = sampler.recipe, sampler.labels, set(sampler.recipe.outputs)
    heads, numbers = heads.reshape(-1, *recipe.shape), shots.numbers.reshape(-1, 3)
    contents, noses = shots.contents.ravel(), shots.nose.reshape(-1, 3).round(3).astype(np.float32)
    lenses = shots.cameras.lenses.reshape(-1, 4).astype(np.float32)
    turns = shots.cameras.world_to_camera.reshape(-1, 3, 4)[..., :3]
    face = np.repeat(np.arange(len(shots.weights), dtype=np.int32), shots.numbers.shape[1])
    _refuse_blank(heads, numbers, sampler)
    heads[contents != FACE] = 0
    whole: Images = {}
    if labels and labels.annotation:
        marks = labels.landmarks(sampler.model.mesh, shots.weights, shots.cameras, rays).reshape(
            len(heads), -1, 4
        )
        whole["box"] = np.hstack([marks[..., :2].min(1), marks[..., :2].max(1)])
        if "landmarks" in outputs:
            whole["landmarks"] = np.where(contents[:, None, None] == FACE, marks, 0).astype(
                np.float32, order="C"
            )
    if "coefficients" in outputs:
        whole["coefficients"] = np.where(
            contents[:, None] == FACE, sampler.coefficients(shots.numbers[:, 0, :2])[face], 0
        )
    if "rgb" in outputs:
        albedo, lights = sampler.colours(shots)

    step = max(_PIXELS_IN_CACHE // recipe.pixels, 4)
    for rows in (slice(first, first + step) for first in range(0, len(heads), step)):
        images = {name: values[rows] for name, values in whole.items()}
        head = images["depth"] = heads[rows]
        packed = None if barycentrics is None else barycentrics.reshape(heads.shape)[rows]
        if recipe.scene == "room":
            streams = Streams.seeded(recipe.seed).child("room", *numbers[rows].T)
            alone = Depth(to_mm(head), lenses[rows], noses[rows], turns[rows].astype(np.float32))
            scene = room.furnish(alone, contents[rows], streams)
            mm, shown = clutter.draw(
                alone, scene, streams, packed is not None or "landmarks" in outputs, True
            )
            images["depth"] = _to_steps(mm)
            if packed is not None:
                head = np.where(shown == HEAD, head, 0)
            if "landmarks" in outputs:
                _hide_behind_props(images["landmarks"], mm, shown)
        if {"normal", "rgb"} & outputs:
            unit = normals.normals(to_mm(images["depth"]), lenses[rows])
            if "normal" in outputs:
                images["normal"] = normals.to_bytes(unit)
        if packed is not None and "rgb" in outputs:
            images["rgb"] = shade(
                packed, unit, sampler.model.mesh.triangles, albedo, face[rows], lights[rows]
            )
            if recipe.scene == "room":
                at_noses = np.where(contents[rows, None, None, None] == FACE, images["rgb"], 0)
                images["rgb"] = clutter.paint(
                    at_noses, alone.nose[:, :2], shown, streams, list(room.PROPS.values())
                )
        if packed is not None and labels and {"parts", "pncc"} & outputs:
            images |= {
                name: x for name, x in labels.images(packed, head).items() if name in outputs
            }
            if recipe.scene == "room" and "parts" in outputs:
                images["parts"] |= _PART_OF_LABEL.take(shown.astype(np.uint8)) * (
                    images["depth"] > 0
                )
        if recipe.sensor and "captured" in outputs:
            tips = np.where(contents[rows, None] == FACE, noses[rows], NO_NOSE)
            clean = Frames(Depth(to_mm(images["depth"]), lenses[rows], tips))
            noise = Streams.seeded(recipe.seed).child("captured", *numbers[rows].T)
            captured = simulate(clean, Capture(recipe.sensor, in_place=True), noise).depth
            assert captured is not None
            images["captured"] = _to_steps(captured.mm)
        yield rows, images


def _hide_behind_props(landmarks: Float32Array, mm: Float32Array, shown: Float32Array) -> None:
    image, mark = np.nonzero(landmarks[..., 3])
    u, v = np.rint(landmarks[image, mark, :2]).astype(int).clip(0, np.array(mm.shape[:0:-1]) - 1).T
    is_before = (shown[image, v, u] != HEAD) & (mm[image, v, u] > 0)
    landmarks[image, mark, 3] = ~(
        is_before & (mm[image, v, u] < landmarks[image, mark, 2] - MARGIN_MM)
    )


def _refuse_blank(heads: UInt16Array, numbers: Int64Array, sampler: Sampler) -> None:
    """A driver can go blank without a word. In a small room's frame, a far head may well be."""
    unsure = np.flatnonzero(~heads[:, heads.shape[1] // 2].any(1))  # the middle row mostly tells
    blank = [numbers[place] for place in unsure if not heads[place].any()]
    if blank and (sampler.recipe.scene != "room" or min(sampler.recipe.shape) >= 64):
        identity, expression, view = blank[0]
        own = f"Check that cameras.{view} looks at the face. " if sampler.recipe.cameras else ""
        raise DepthgenError(
            f"Identity {identity}, expression {expression}, view {view} came out blank, so its"
            f" shard was not written. {own}Check the model with `depthgen info` and the renderer"
            " with `depthgen doctor`."
        )
