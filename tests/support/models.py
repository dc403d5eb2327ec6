"""Writes models in GNM's and FLAME's documented layouts: an ellipsoid with random modes."""

import numpy as np
import trimesh
from scipy import sparse

BALL = trimesh.creation.icosphere(2)


def _head_m(ball):
    return np.array(ball.vertices) * (0.075, 0.1, 0.1) + (0, 0.3, 0.02)


def _modes(rng, ball, count, size_m):
    """(count, V, 3) smooth waves."""
    waves, phases = rng.normal(0, 3, (count, 3, 3)), rng.uniform(0, 7, (count, 1, 3))
    return size_m * np.sin(np.array(ball.vertices) @ waves + phases)


def flame_arrays(ball=BALL):
    rng, count = np.random.default_rng(0), len(ball.vertices)
    weights = np.square(_modes(rng, ball, 5, 1)[..., 0].T)
    return {
        "v_template": _head_m(ball),
        "f": np.array(ball.faces, np.uint32),
        "shapedirs": _modes(rng, ball, 400, 2e-4).transpose(1, 2, 0).copy(),
        "posedirs": np.asfortranarray(_modes(rng, ball, 36, 2e-3).transpose(1, 2, 0)),
        "weights": weights / weights.sum(1, keepdims=True),
        "J_regressor": sparse.csc_matrix(rng.dirichlet(np.full(count, 3 / count), 5).round(3)),
        "kintree_table": np.array([[2**32 - 1, 0, 1, 1, 1], range(5)]),
        "bs_style": "lbs",
    }


def write_gnm(path, ball=BALL, identity=7, eye=3, lower_face=2):
    rng, head = np.random.default_rng(0), _head_m(ball)
    kinds = ["left_eye_region"] * eye + ["right_eye_region"] * eye
    kinds += ["lower_face_region"] * lower_face + ["tongue", "pupils"]
    arrays = {
        "template_vertex_positions": head.astype("f4"),
        "vertex_identity_basis": _modes(rng, ball, identity, 2e-4).astype("f4"),
        "expression_basis": _modes(rng, ball, len(kinds), 2e-4).astype("f4"),
        "expression_names": np.array([f"{kind}_{n:03d}" for n, kind in enumerate(kinds)]),
        "triangles": ball.faces.astype("i4"),
        "vertex_groups": np.array([np.ones(len(head)), head[:, 2] < -0.05], "f4"),
        "vertex_group_names": np.array(["skin", "eye_exteriors"]),
    }
    np.savez(path, **arrays)
    return arrays
