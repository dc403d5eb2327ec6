"""Finds faces in a camera's frame, and refuses a unit or a focal length that cannot be right."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from depthgen.errors import DepthgenError
from depthgen.sensing.finding import Face, Finder
from depthgen.sensing.frames import Depth
from depthgen.sensing.windows import checked_frame
from depthgen.types import Float32Array

_CERTAIN, _SURE, _DOUBTFUL = 0.998, 0.99, 0.5
_HUMAN_SIZE, _USUAL_SIZE = 0.3, 0.17  # as logs of a face's size, each way
# What the depth, or else the focal length, would be multiplied by to mend a common mistake.
_UNIT_ERRORS = (0.25, 0.1, 0.15, 0.001, 1000, 10, 4)
_FOCAL_ERRORS = (1.6, 1 / 1.6, 2.3)
_MIN_DISTANCE_MM = 60
_NOSE_MM, _HEAD_MM = (150, 6000), (70, 650)  # the last leaves room for hair, a hand and a shoulder
_UNIT = "the depth's unit (--depth-unit-mm, or depth_unit_mm)"
_FOCAL = "the camera (--sensor or --focal-px, or focal_px)"


def find_faces(depth_mm: ArrayLike, intrinsics: ArrayLike) -> list[Face]:
    """The faces in an (H, W) frame, the surest first. The intrinsics are fx, fy, cx and cy."""
    mm, lens = checked_frame(depth_mm, intrinsics)
    Depth(mm[None], lens[None], np.ones((1, 3), np.float32))  # which checks their ranges
    if not np.isfinite(mm).all():
        mm = np.where(np.isfinite(mm), mm, np.float32(0))
    faces = Finder.load().find(mm, lens)
    human = [face for face in faces if abs(math.log(face.size)) < _HUMAN_SIZE]
    if not human or human[0].score < _SURE or abs(math.log(human[0].size)) > _USUAL_SIZE:
        _refuse_another_scale(mm, lens, human[0] if human else None)
    return human


def main_face(faces: list[Face]) -> Face | None:
    """The nearest of those that it is sure of, or else the likeliest."""
    sure = [face for face in faces if face.score >= _SURE] or faces[:1]
    return min(sure, key=lambda face: face.nose[2], default=None)


def face_at(mm: Float32Array, lens: Float32Array, nose: tuple[float, float]) -> Face:
    """The face whose nose tip someone has marked. The mark is believed."""
    if not mm.any():
        raise DepthgenError("its depth has no readings")
    near = float(np.percentile(mm[mm > 0], 5))
    if not _NOSE_MM[0] <= near <= _NOSE_MM[1]:
        raise DepthgenError(f"its nearest surface is {near:,.4g} mm away; check {_UNIT}")
    tip = _tip_depth(mm, nose, lens[0] / near)
    _check_width(mm, nose, tip, lens[0])
    face = Finder.load().face_at(mm, lens, np.append((nose - lens[2:]) / lens[:2], 1) * tip)
    if face.score < _SURE or abs(math.log(face.size)) > _USUAL_SIZE:
        _refuse_another_scale(mm, lens, face)
    # Where it sees no face, the picture is taken to be upright.
    return replace(face, nose=(*nose, tip), roll_deg=face.roll_deg * (face.score > _DOUBTFUL))


def _refuse_another_scale(mm: Float32Array, lens: Float32Array, found: Face | None) -> None:
    """If the frame holds a much more usual face at another unit or focal length, that is right."""

    is_sure = found is not None and found.score >= _SURE
    most = abs(math.log(found.size)) - 0.08 if found and is_sure else _USUAL_SIZE

    def has_a_face(scaled: Float32Array, other: Float32Array) -> bool:
        return any(
            face.score >= _CERTAIN and abs(math.log(face.size)) < min(most, _USUAL_SIZE)
            for face in Finder.load().find(scaled, other)
        )

    for factor in () if is_sure else _UNIT_ERRORS:
        if has_a_face(mm * np.float32(factor), lens):
            raise DepthgenError(
                f"it holds a face only if its distances are about {factor:g} times what they were"
                f" read as; set {_UNIT}"
            )
    for factor in _FOCAL_ERRORS:
        if has_a_face(mm, lens * np.array([factor, factor, 1, 1], np.float32)):
            raise DepthgenError(
                f"its head has no human size at a focal length of {lens[0]:.4g} pixels, and would"
                f" have at about {round(float(lens[0]) * factor, -1):g}; check {_FOCAL},"
                f" and {_UNIT}"
            )
    if 0 < (farthest := float(mm.max())) < _MIN_DISTANCE_MM:
        raise DepthgenError(f"its farthest reading is {farthest:.3g} mm away; set {_UNIT}")


def _tip_depth(mm: Float32Array, nose: tuple[float, float], px_per_mm: float) -> float:
    """The near side of the readings around the label, which may lie just off the nose."""
    if not (-0.5 <= nose[0] < mm.shape[1] - 0.5 and -0.5 <= nose[1] < mm.shape[0] - 0.5):
        raise DepthgenError(
            f"its nose at {nose} is outside its {mm.shape[1]} x {mm.shape[0]} depth"
        )
    u, v = map(round, nose)
    for reach_mm in 3, 12:
        reach = max(round(reach_mm * px_per_mm), 1)
        window = mm[max(v - reach, 0) : v + reach + 1, max(u - reach, 0) : u + reach + 1]
        if np.count_nonzero(window) > 2:
            return float(np.percentile(window[window > 0], 30, method="nearest"))
    raise DepthgenError(f"its depth has no reading near the nose at {nose}")


def _check_width(mm: Float32Array, nose: tuple[float, float], tip: float, focal_px: float) -> None:
    import cv2

    # The surface that hangs together with the nose, up to a sixth of the distance behind it.
    is_near = ((mm > 0.9 * tip) & (mm < tip + min(tip / 6, 120))).astype(np.uint8)
    parts = cv2.connectedComponents(cv2.dilate(is_near, np.ones((3, 3))))[1]
    u, v = map(round, nose)
    rows, columns = slice(max(v - 4, 0), v + 5), slice(max(u - 4, 0), u + 5)
    is_own = parts == (parts[rows, columns].max() or -1)
    # A picture may be on its side, so its column counts as well as its row.
    spans = np.array([is_own[rows].sum(1).max(), is_own[:, columns].sum(0).max()]) * tip / focal_px
    if spans.max() < _HEAD_MM[0] or spans.min() > _HEAD_MM[1]:
        raise DepthgenError(
            f"its head is {spans[0]:,.0f} mm wide, {tip:,.0f} mm away; check {_UNIT} and {_FOCAL}"
        )
