"""Google's GNM Head, version 3."""

import zipfile
import zlib
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np

from depthgen._runtime.files import hash_file
from depthgen.errors import DepthgenError
from depthgen.faces.info import ModelInfo
from depthgen.faces.model import (
    MAX_BASIS_VALUES,
    NOSE,
    FaceModel,
    Gaussian,
    checked_mesh,
)
from depthgen.storage.hub import HubFile, download

FILE = HubFile("google/gnm-v3", "v3_0/gnm_head.npz", "c01e90d298d82301f9fd18f54806be751775cb7c")
SHA256 = "61d78bbfb4ad8e0b38495804a4caef3214d3df00f8c3f68761e63b41ce3747eb"
_MM_PER_M = np.float32(1000)
# The file has no landmarks. These are the heaviest vertices of its makers' 68 points.
_LANDMARKS = {
    NOSE: 12296,
    "right.eye.corner_outer": 7426,
    "right.eye.corner_inner": 11027,
    "left.eye.corner_inner": 4899,
    "left.eye.corner_outer": 1298,
    "right.lips.corner": 10653,
    "left.lips.corner": 4525,
}


def read(path: Path | None = None) -> FaceModel:
    file = path or download(FILE)
    sha256 = hash_file(file)
    if path is None and sha256 != SHA256:
        raise DepthgenError(f"the downloaded {FILE.name} has the SHA-256 {sha256}, not {SHA256}")
    try:
        with np.load(file) as stored:
            if sum(member.file_size for member in stored.zip.infolist()) > 4 * MAX_BASIS_VALUES:
                raise DepthgenError("it unpacks to over 4 GB")
            mean, identity, expression, triangles = _arrays(stored)
    except KeyError as error:
        raise DepthgenError(f"it is not GNM Head: {error.args[0]}") from error
    except (
        zipfile.BadZipFile,
        zlib.error,
        TokenError,
        SyntaxError,
        EOFError,
        MemoryError,
    ) as error:
        raise ValueError(error) from error

    nose = int(mean[:, 2].argmax())
    is_known = (
        len(mean) > _LANDMARKS[NOSE] and np.abs(mean[_LANDMARKS[NOSE]] - mean[nose]).max() < 10
    )
    landmarks = _LANDMARKS if is_known else {NOSE: nose}
    basis = np.concatenate([identity, expression]).transpose(1, 2, 0)
    is_released = sha256 == SHA256
    info = ModelInfo(
        name="GNM Head" if is_released else file.name,
        sha256=sha256,
        licence="Apache-2.0"
        if is_released
        else "Unknown: this is not the released GNM Head 3.0 file",
        credit="GNM Head, Google",
        redistributable=is_released,
    )
    mesh = checked_mesh(mean, basis, triangles, landmarks[NOSE])
    return FaceModel(info, mesh, Gaussian(len(identity)), Gaussian(len(expression)), landmarks)


def _arrays(stored: Any) -> tuple[Any, ...]:
    mean, identity, modes = (
        stored[name].astype(np.float32) * _MM_PER_M
        for name in ("template_vertex_positions", "vertex_identity_basis", "expression_basis")
    )
    if (
        mean.ndim != 2
        or mean.shape[1] != 3
        or {identity.shape[1:], modes.shape[1:]} != {mean.shape}
    ):
        raise DepthgenError("its template and its bases have different shapes")
    names = stored["expression_names"].astype(str)
    left, right, lower = (
        modes[np.char.startswith(names, p)] for p in ("left_eye", "right_eye", "lower_face")
    )
    # Both eyes share their weights, as independent ones are lopsided. Tongue and pupils stay still.
    expression = np.concatenate([left + right, lower])

    triangles, groups = stored["triangles"], stored["vertex_group_names"].astype(str)
    is_cornea = (stored["vertex_groups"][groups == "eye_exteriors"] > 1e-4).any(0)
    return mean, identity, expression, triangles[~is_cornea[triangles].all(1)].reshape(-1, 3)
