"""From a sample's three numbers to its mesh weights and its camera."""

from dataclasses import dataclass

import numpy as np

from depthgen.arrays import Float32Array, Float64Array, Int64Array
from depthgen.dataset import views
from depthgen.dataset.recipe import Recipe
from depthgen.errors import DepthgenError
from depthgen.faces.model import NOSE, FaceModel
from depthgen.geometry.cameras import Cameras, orbit
from depthgen.portable import Streams

_SMALLEST_HEAD_MM = 100


@dataclass(frozen=True, eq=False)
class Shots:
    """All that is known of N faces, each seen from V views, before rendering."""

    numbers: Int64Array  # (N, V, 3) identity, expression, view
    weights: Float32Array  # (N, K)
    angles_deg: Float64Array  # (N, V, 3) yaw, pitch, roll
    cameras: Cameras  # (N, V)
    nose: Float64Array  # (N, V, 3) u, v, depth in mm


@dataclass(frozen=True, eq=False)
class Sampler:
    recipe: Recipe
    model: FaceModel

    def __post_init__(self) -> None:
        if self.recipe.expr > 1 and not self.model.expression.size:
            raise DepthgenError(
                f"{self.model.info.name} has no expression model, so it cannot give"
                f" {self.recipe.expr} expressions. Use --expr 1 for neutral faces."
            )

    def weights(self, faces: Int64Array) -> Float32Array:
        """(N, 2) identities and expressions to (N, K) weights for the model's mesh."""
        identity, expression = faces.T
        root = Streams.seeded(self.recipe.seed)
        shape = self.model.identity.draw(root.child("identity", identity))
        moves = self.model.expression.draw(root.child("expression", identity, expression))
        return np.hstack([shape, np.where(expression[:, None] > 0, moves, 0)]).astype(np.float32)

    def vertices(self, identity: int, expression: int) -> Float32Array:
        """(V, 3) the mesh of one face of the dataset."""
        first, last = self.recipe.first_id, self.recipe.first_id + self.recipe.ids - 1
        if not (first <= identity <= last and 0 <= expression < self.recipe.expr):
            raise DepthgenError(
                f"There is no identity {identity} with expression {expression}: the dataset has"
                f" identities {first} to {last} and expressions 0 to {self.recipe.expr - 1}."
            )
        vertices: Float32Array
        (vertices,) = self.model.mesh.vertices(self.weights(np.array([[identity, expression]])))
        return vertices

    def shots(self, faces: Int64Array, view_numbers: Int64Array) -> Shots:
        recipe, weights = self.recipe, self.weights(faces)
        numbers = np.stack(np.broadcast_arrays(faces[:, :1], faces[:, 1:], view_numbers), -1)
        streams = Streams.seeded(recipe.seed).child("camera", *np.moveaxis(numbers, -1, 0))
        is_jittered = recipe.jitter & (view_numbers > 0)
        wobble = np.where(is_jittered[:, None], 2 * streams.uniform(4) - 1, 0)
        angles = wobble[..., :3] * views.JITTER_DEG
        angles[..., :2] += views.view_angles(recipe.views)[view_numbers]

        # The rig shrinks for a model far smaller than a head, so that it still fills the frame.
        extent = self.model.extent_mm
        scale = 1.0 if extent >= _SMALLEST_HEAD_MM else extent / 200
        tip = np.array([self.model.landmarks[NOSE]], np.int32)
        nose = self.model.mesh.vertices(weights, tip).astype(np.float64)
        aim = nose - (0, 0, scale * views.AIM_BEHIND_NOSE_MM)
        distance = scale * views.DISTANCE_MM * (1 + views.JITTER_DISTANCE * wobble[..., 3])
        focal, centre = views.FOCAL_PER_PIXEL * recipe.size, (recipe.size - 1) / 2
        cameras = Cameras(recipe.size, (focal, focal, centre, centre), orbit(aim, angles, distance))
        return Shots(numbers, weights, angles, cameras, cameras.project(nose))
