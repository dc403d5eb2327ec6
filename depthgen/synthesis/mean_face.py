"""Makes the template for alignment, from frontal renders of face models."""

from collections.abc import Sequence

import numpy as np

from depthgen.faces.load import load_model
from depthgen.faces.model import FaceModel
from depthgen.portable import Streams
from depthgen.sensing import pose
from depthgen.sensing.frames import Depth, Frames
from depthgen.sensing.template import (
    AXIS_BEHIND_MM,
    GRID,
    HALF_HEIGHT_MM,
    MAX_SINE,
    MODES,
    POINTS,
    Template,
)
from depthgen.sensing.unwrap import ALIGNED_HEIGHT_MM, unwrap
from depthgen.synthesis.direct import render_faces
from depthgen.types import Float64Array, Location

_SIZE, _FIRST_RADIUS_MM, _ANY_REACH_MM = 192, 70.0, 45.0
_NEUTRAL_SHARE, _MIN_SEEN = 0.3, 0.9
# Hair often hides the top and the sides, and no model has any. This much is added to their spread.
_HAIR_MM = 3.0


def make_template(models: Sequence[FaceModel | Location], faces: int = 1500) -> Template:
    """From this many faces of each model, most of them with an expression."""
    depth = Frames.concatenate([_portraits(load_model(one), faces) for one in models]).depth
    assert depth is not None
    poses, radii = depth.poses, np.full((GRID, GRID), _FIRST_RADIUS_MM)
    # The faces start with their nose tips together. Fitting them to their own mean then leaves
    # only the differences that no turn or shift explains.
    for is_last in False, False, True:
        heights = _heights(depth, poses, radii)
        is_seen = np.isfinite(heights)
        mean = np.nansum(heights, 0) / np.maximum(is_seen.sum(0), 1)
        mean = (mean + mean[:, ::-1]) / 2
        radii, heights = radii + mean, np.nan_to_num(heights - mean)
        points = _points(radii, np.concatenate([heights, heights[..., ::-1]]), is_seen.mean(0))
        if not is_last:
            rigid = points.copy()
            rigid[-MODES - 1], rigid[-MODES:] = rigid[-MODES - 2], 0
            poses = pose.fit(depth.mm, depth.intrinsics, poses, Template.of(radii, rigid)).poses
    return Template.of(radii, points)


def _portraits(model: FaceModel, count: int) -> Frames:
    streams = Streams.seeded(0).child("template", np.arange(count))
    moves = model.expression.draw(streams.child("expression"))
    moves[: round(_NEUTRAL_SHARE * count)] = 0
    coefficients = np.hstack([model.identity.draw(streams.child("identity")), moves])
    return render_faces(model, coefficients, 1, _SIZE, "depth").frames


def _heights(depth: Depth, poses: Float64Array, radii: Float64Array) -> Float64Array:
    """(N, GRID, GRID) above these radii, and NaN where nothing was seen."""
    maps = np.empty((len(poses), 4, GRID, GRID), np.float32)
    unwrap(depth.mm, depth.intrinsics, poses, radii.astype(np.float32), maps, _ANY_REACH_MM)
    return np.where(maps[:, 3] == 1, ALIGNED_HEIGHT_MM * maps[:, 0], np.nan).astype(np.float64)


def _points(radii: Float64Array, heights: Float64Array, seen: Float64Array) -> Float64Array:
    """Some of the cylinder's cells, most closely on the nose, as the template's `points`."""
    steps = (2 * np.arange(GRID) + 1) / GRID - 1
    sine, y = np.meshgrid(MAX_SINE * steps, -HALF_HEIGHT_MM * steps)
    outward = np.stack([sine, 0 * sine, np.sqrt(1 - sine * sine)], -1)
    places = outward * radii[..., None] + np.stack([0 * y, y, 0 * y - AXIS_BEHIND_MM], -1)
    normals = np.cross(*np.gradient(places, axis=(0, 1)))
    normals /= np.linalg.norm(normals, axis=-1, keepdims=True)

    # Each next point is the farthest from those so far. Its mirror image comes with it.
    closeness = 1 + 1.2 * np.exp(-np.square((places - (0, 8, -8)) / (22, 35, 35)).sum(-1))
    is_inner = np.pad(np.ones((GRID - 2, GRID - 2), bool), 1)
    gaps = np.where((np.minimum(seen, seen[:, ::-1]) > _MIN_SEEN) & is_inner & (sine < 0), 1e9, 0)
    cells = []
    for _ in range(POINTS // 2):
        v, u = np.unravel_index((gaps * closeness).argmax(), gaps.shape)
        gaps = np.minimum(gaps, np.linalg.norm(places - places[v, u], axis=-1))
        cells += [(v, u), (v, GRID - 1 - u)]
    # In order of their normals' x, so that whole groups of 16 face away together.
    at = tuple(np.array(sorted(cells, key=lambda cell: normals[cell][0])).T)

    along = heights[:, *at] * (normals[at] * outward[at]).sum(1)
    x, y, _ = places[at].T
    hair = _HAIR_MM * (np.clip((y - 55) / 20, 0, 1) + np.clip((np.abs(x) - 55) / 15, 0, 1))
    variance = np.square(along).mean(0)
    scale = np.sqrt(variance + 0.5)  # else the jaw would take most of the modes
    _, sizes, axes = np.linalg.svd(along / scale / np.sqrt(len(along)), full_matrices=False)
    modes = np.zeros((MODES, POINTS))
    modes[: len(axes)] = (sizes[:, None] * axes * scale)[:MODES]
    unexplained = np.maximum(variance - np.square(modes).sum(0), 0)
    return np.vstack(
        [places[at].T, normals[at].T, variance + hair**2, unexplained + hair**2, modes]
    )
