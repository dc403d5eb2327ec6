"""What the finder learns from: rendered scenes, and labelled windows cut from them."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

import depthgen
from depthgen import Camera, Capture, Dataset, FaceModel, Finder, Recipe, Windows
from depthgen.types import Float32Array, Float64Array

_NOWHERE = 1e5
_AT_ONCE = 64  # scenes in a shard
_TURNED = {"max_yaw": 82, "max_pitch": 50, "identity_spread": 1.15}
_ROOM = {"scene": "room", "empty_share": 0.16, "photo_share": 0.06, **_TURNED}
_PORTRAIT = {"random_poses": True, **_TURNED}
_AVERTED = [
    Camera(yaw_deg=yaw, pitch_deg=pitch, roll_deg=15, distance_mm=mm)
    for (yaw, pitch), mm in zip(
        product((-110, -135, 115, 140, 165, -175, -160, 125), (-50, -15, 10, 60)),
        [400, 700, 1000, 550, 1400] * 7,
        strict=False,
    )
]
# Each kind of scene: its share, its recipe, and the sensor.
_SCENES: list[tuple[int, dict[str, Any], str]] = [
    (20, _ROOM | {"sensor": "kinect-v2"}, "kinect-v2"),
    (10, _ROOM, "none"),
    (8, _ROOM | {"sensor": "kinect-v1"}, "kinect-v1"),
    (8, _ROOM | {"sensor": "realsense-d435"}, "realsense-d435"),
    (3, _ROOM | {"sensor": "azure-kinect"}, "azure-kinect"),
    (2, _ROOM | {"sensor": "realsense-d405"}, "realsense-d405"),
    (12, _ROOM | {"sensor": "iphone-truedepth", "distance_mm": (200, 800)}, "iphone-truedepth"),
    (5, _ROOM | {"sensor": "iphone-truedepth"}, "iphone-truedepth"),
    (4, {"scene": "room", "size": (256, 256), "cameras": _AVERTED}, "kinect-v2"),
    (14, _PORTRAIT | {"size": 160}, "any"),
    (
        12,
        _PORTRAIT | {"size": 160, "identity_spread": 1.5, "expression_strength": 1.3},
        "kinect-v2",
    ),
    (4, _PORTRAIT | {"size": 160}, "none"),
    (3, _PORTRAIT | {"face_only": True}, "none"),
    (2, {"cameras": _AVERTED}, "none"),
]
# The cosine between a face's way and the way to the camera. Between these, it is left unlabelled.
_FACING, _AVERTING = 0.1, -0.2
_MAX_SIZE_ERROR = 0.3  # as a log. Past it, only the size is learned
_CROPPED_SHARE = 0.2


class Examples(NamedTuple):
    """A target is as a network's output, but begins with 1 or 0. NaN is not to be learned."""

    windows: Any  # (M, 1, side, side) int8
    targets: Any  # (M, 4) or (M, 11)


class Scene(NamedTuple):
    mm: Float32Array
    lens: Float32Array
    nose: Float64Array  # far away, if there is no face to find
    head: Float64Array  # (3, 3)
    is_sure: bool


class Scenes:
    """Shards of scenes of every kind and model, mixed."""

    def __init__(self, models: Sequence[FaceModel], count: int, seed: int) -> None:
        self._shards: list[tuple[Dataset, str, int]] = []
        whole = sum(share for share, _, _ in _SCENES) * len(models) * _AT_ONCE
        for number, (model, (share, keys, sensor)) in enumerate(product(models, _SCENES)):
            shards, views = round(count * share / whole), len(keys.get("cameras", [0, 0]))
            if shards:
                ids = -(-shards * _AT_ONCE // (2 * views))
                sizes = {"ids": ids, "expr": 2, "views": views, "shard_size": _AT_ONCE}
                recipe = Recipe.checked(seed=seed + number, **keys, **sizes)
                dataset = depthgen.open_dataset(recipe, model)
                self._shards += [(dataset, sensor, shard) for shard in range(shards)]
        self._order = np.random.default_rng(seed).permutation(len(self._shards))

    def __len__(self) -> int:
        return len(self._shards)

    def __getitem__(self, number: int) -> list[Scene]:
        dataset, sensor, shard = self._shards[self._order[number]]
        is_room, scenes = dataset.recipe.scene == "room", []
        read = dataset.open_frames(shard)
        for first in range(0, _AT_ONCE, 8):
            frames = read(range(first, first + 8))[0]
            if sensor != "none":
                capture = Capture(sensor, in_place=is_room)
                frames = depthgen.simulate(
                    frames, capture, seed=number * _AT_ONCE + first, exact=True
                )
            depth = frames.depth
            assert depth is not None
            for mm, lens, pose, has_face in zip(
                depth.mm, depth.intrinsics, depth.poses, depth.has_face, strict=True
            ):
                facing = -pose[:, 2] @ pose[:, 3] / np.linalg.norm(pose[:, 3]) if has_face else -1
                nose = pose[:, 3] if facing > _AVERTING else np.full(3, _NOWHERE)
                scenes.append(Scene(mm, lens, nose, pose[:, :3], not _AVERTING < facing < _FACING))
        rng = np.random.default_rng(number)
        return [_cropped(one, rng) if rng.random() < _CROPPED_SHARE else one for one in scenes]


def _cropped(scene: Scene, rng: np.random.Generator) -> Scene:
    """Cut out round the head, or round anything at all, as people's files often are."""
    pixel = rng.random(2) * scene.mm.shape[::-1]
    distance = scene.mm[int(pixel[1]), int(pixel[0])] or 1000
    if scene.nose[2] < _NOWHERE:
        pixel, distance = (
            scene.nose[:2] / scene.nose[2] * scene.lens[:2] + scene.lens[2:],
            scene.nose[2],
        )
    margins = rng.uniform(60, 190, (2, 2)) * scene.lens[:2] / distance + 2
    (left, top), (right, bottom) = (pixel + margins * [[-1], [1]]).clip(0).astype(int)
    lens = scene.lens - np.array([0, 0, left, top], np.float32)
    return scene._replace(mm=scene.mm[top:bottom, left:right].copy(), lens=lens)


def _stored(scene: Scene, windows: Windows, look: Any, targets: Any) -> Examples:
    pictures = windows.cut(scene.mm, scene.lens, look.side, look.pixel_mm)
    return Examples(np.rint(127 * pictures).astype(np.int8), targets.astype(np.float32))


def _varied(windows: Windows, rng: np.random.Generator, sizes: Any = 0.0) -> tuple[Windows, Any]:
    """Mirrored or not, and of other sizes, widths and reliefs. Also the log of the size."""
    size, width, relief, tied = rng.normal(0, (0.06, 0.04, 0.15, 1), (len(windows.centres), 4)).T
    size += sizes
    relief -= 0.05  # real cameras flatten a face, and seldom deepen it
    factors = np.exp(-np.stack([size + width, size - width, relief + size * (tied > 0)], 1))
    factors[:, 0] *= rng.choice((-1, 1), len(size))
    return windows.stretched(factors), size


def for_the_scan(scene: Scene, finder: Finder | None, rng: np.random.Generator) -> Examples:
    """Seeds near the nose, some others, and the others that the finder so far likes best."""
    look, seeds = Finder.SCAN, Windows.on_bulges(scene.mm, scene.lens)
    gaps = np.linalg.norm(seeds.centres - scene.nose, axis=1)
    near, far = np.flatnonzero((gaps < 55) & scene.is_sure), np.flatnonzero(gaps > 80)
    rows = [*rng.permutation(near)[:8], *rng.permutation(far)[:10]]
    if finder and len(far):
        logits = finder.scan(seeds.take(far).cut(scene.mm, scene.lens, *look[1:3]))[:, 0]
        rows += [*far[np.argsort(-logits)[:6]]]
    chosen = np.array(rows, int)
    windows, _ = _varied(seeds.take(chosen).rolled(rng.normal(0, 0.25, len(rows))), rng)
    offsets = windows.from_camera(scene.nose - windows.centres) / look.offset_mm
    is_near = gaps[chosen, None] < 55
    return _stored(scene, windows, look, np.hstack([is_near, np.where(is_near, offsets, np.nan)]))


def for_the_judge(scene: Scene, finder: Finder | None, rng: np.random.Generator) -> Examples:
    """Windows on the face and askew, others anywhere, and those that the finder so far leads to."""
    seeds = Windows.on_bulges(scene.mm, scene.lens)
    anywhere = seeds.take(rng.permutation(len(seeds.centres))[:3])
    parts = [_varied(anywhere.rolled(rng.uniform(0, 2 * np.pi, len(anywhere.centres))), rng)]
    if finder:
        starts = finder.candidates(scene.mm, scene.lens)
        starts = np.vstack([starts[:5], rng.permutation(starts[5:])[:5]])
        first = Windows.at(starts[::2]).rolled(np.pi / 2 * rng.integers(4, size=len(starts[::2])))
        last = finder.follow(scene.mm, scene.lens, starts, -4.5)
        is_wrong = np.linalg.norm(last.noses - scene.nose, axis=1) > 8
        tempting = np.flatnonzero(is_wrong & (last.logits > -4.5))
        parts += [
            _varied(first, rng),
            _varied(
                last.windows.take(tempting.repeat(np.where(last.logits[tempting] > -1.5, 4, 1))),
                rng,
            ),
        ]
    if scene.nose[2] < _NOWHERE:
        # Five settled, five as the scan leaves them, two of a wrong size, and two the wrong way up.
        errors = np.repeat([3, 11, 7, 7], [5, 5, 2, 2])[:, None] * rng.normal(size=(14, 3))
        rolls = [
            rng.normal(0, 6, 5),
            rng.uniform(-52, 52, 5),
            rng.normal(0, 15, 2),
            rng.uniform(80, 280, 2),
        ]
        sizes = np.zeros(14)
        sizes[10:12] = rng.uniform(0.1, 0.6, 2) * rng.choice((-1, 1), 2)
        upright = Windows.at(scene.nose + errors, -scene.head[:, 1])
        parts.append(_varied(upright.rolled(np.radians(np.concatenate(rolls))), rng, sizes))
    windows = Windows(*map(np.concatenate, zip(*(one for one, _ in parts), strict=True)))
    size = np.concatenate([one for _, one in parts])

    offsets = windows.from_camera(scene.nose - windows.centres)
    forward, up = (windows.from_camera(scene.head[None, :, axis]) for axis in (2, 1))
    gap, roll = np.linalg.norm(offsets, axis=1), np.degrees(np.abs(np.arctan2(up[:, 0], -up[:, 1])))
    is_face = (gap < 32) & (roll < 55) & (np.abs(size) < _MAX_SIZE_ERROR) & scene.is_sure
    is_none = (gap > 55) | (roll > 78)
    values = np.column_stack([offsets / Finder.JUDGE.offset_mm, forward, up, size])
    values[(gap > 55) | (roll > 70)] = np.nan
    labels = np.select([is_face, is_none], [1, 0], np.nan)
    return _stored(scene, windows, Finder.JUDGE, np.column_stack([labels, values]))
