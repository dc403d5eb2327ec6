"""Writes model files in BFM's HDF5 layout, from the layout's description."""

import json

import h5py
import numpy as np
import trimesh


def arrays(seed=0):
    """An ellipsoid with a nose, and smooth random modes."""
    rng, ball = np.random.default_rng(seed), trimesh.creation.icosphere(3)
    mean = ball.vertices * (75, 100, 90)
    nose = int(mean[:, 2].argmax())
    mean[:, 2] += 25 * np.exp(-np.square(mean - mean[nose]).sum(1) / 500)
    reference = mean + rng.normal(0, 6, mean.shape)
    found = {}
    for group, rank, centre in ("shape", 6, mean), ("expression", 4, 0.02 * mean[:, ::-1]):
        waves = np.sin(mean @ rng.normal(0, 0.02, (rank, 3, 3))).reshape(rank, -1)
        found |= {
            f"{group}/model/mean": centre.ravel().astype("f4"),
            f"{group}/model/pcaBasis": np.linalg.qr(waves.T)[0].astype("f4"),
            f"{group}/model/pcaVariance": np.linspace(4000, 500, rank, dtype="f4"),
            f"{group}/representer/points": reference.T.astype("f4"),
            f"{group}/representer/cells": ball.faces.T.astype("i4"),
            f"{group}/version/majorVersion": np.int32(0),
            f"{group}/version/minorVersion": np.int32(9),
        }
    spots = {
        "eye.corner_outer": (45, 35, 65),
        "eye.corner_inner": (15, 35, 80),
        "lips.corner": (25, -35, 78),
    }
    marks = {"center.nose.tip": nose, "center.chin.tip": 17}
    for side, sign in ("left", 1), ("right", -1):
        for name, spot in spots.items():
            marks[f"{side}.{name}"] = int(np.square(mean * (sign, 1, 1) - spot).sum(1).argmin())
    found |= {name.replace("shape", "color"): found[name] for name in found if "shape" in name}
    found["color/model/mean"] = (0.5 + mean / 400).ravel().astype("f4")
    found["color/model/pcaVariance"] = np.full(6, 0.5, "f4")
    entries = [{"id": name, "coordinates": reference[v].tolist()} for name, v in marks.items()]
    return found | {"metadata/landmarks/json": np.array([json.dumps(entries).encode() + b"\0"])}


def write(path, contents=None):
    with h5py.File(path, "w") as file:
        for name, value in (contents or arrays()).items():
            file[name] = value
    return path
