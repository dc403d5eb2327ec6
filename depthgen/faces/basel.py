"""Basel Face Model 2017 and 2019, and other models in their HDF5 layout."""

import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from depthgen._runtime.files import hash_file
from depthgen.errors import DepthgenError
from depthgen.faces.info import ModelInfo
from depthgen.faces.model import (
    NOSE,
    Albedo,
    FaceModel,
    Gaussian,
    check_size,
    checked_mesh,
)
from depthgen.geometry.mesh import LinearMesh
from depthgen.types import Float32Array

_ROWS_AT_ONCE = 2048
_MAX_LANDMARK_BYTES = 1_000_000


def read(path: Path) -> FaceModel:
    with ThreadPoolExecutor(1) as pool, h5py.File(path, "r") as file:
        if "shape/model" not in file:
            raise DepthgenError(
                "it is an HDF5 file with no shape/model group, so not a Basel face model"
            )
        sha256 = pool.submit(hash_file, path)
        cells = _array(file, "shape/representer/cells", (3, None))
        points = _array(file, "shape/representer/points", (3, None))
        count = points.shape[1]
        identity = Gaussian(_rank(file, "shape"))
        # The expression mean is a mode of its own, so that neutral drops it too:
        # zero coefficients alone would give BFM's average expression.
        expressive = "expression/model" in file
        expression = Gaussian(1 + _rank(file, "expression"), 1) if expressive else Gaussian(0)
        check_size(count, identity.size + expression.size, cells.shape[1])

        mean = _array(file, "shape/model/mean", (3 * count,))[()].reshape(count, 3)
        basis = np.empty((3 * count, identity.size + expression.size), np.float32)
        _read_modes(file, "shape", basis[:, : identity.size])
        if expressive:
            basis[:, identity.size] = _array(file, "expression/model/mean", (3 * count,))[()]
            _read_modes(file, "expression", basis[:, identity.size + 1 :])
        landmarks = {NOSE: int(mean[:, 2].argmax()), **_landmarks(file, points[()].T)}
        mesh = checked_mesh(mean, basis.reshape(count, 3, -1), cells[()].T, landmarks[NOSE])
        albedo = partial(_read_albedo, path.absolute(), mesh) if "color/model" in file else None
    info = ModelInfo(
        name=path.name,
        sha256=sha256.result(),
        licence="Not stated in the file. Basel Face Models are for non-commercial research only",
        credit="Basel Face Model format, University of Basel",
        redistributable=False,
    )
    return FaceModel(info, mesh, identity, expression, landmarks, albedo)


def _read_albedo(path: Path, mesh: LinearMesh) -> Albedo:
    try:
        with h5py.File(path, "r") as file:
            rank = _rank(file, "color")
            mean = _array(file, "color/model/mean", (mesh.mean.size,))[()]
            check_size(len(mesh.mean), rank, len(mesh.triangles))
            _read_modes(file, "color", basis := np.empty((mesh.mean.size, rank), np.float32))
        if not (np.isfinite(mean).all() and np.isfinite(basis).all()):
            raise DepthgenError("it holds NaN or infinite values")
    except (DepthgenError, OSError, ValueError) as error:
        raise DepthgenError(f"Cannot use the colour model in {path.name}: {error}.") from error
    colours = LinearMesh(
        mean.astype(np.float32).reshape(-1, 3), basis.reshape(-1, 3, rank), mesh.triangles
    )
    return Albedo(colours, Gaussian(rank))


def _array(file: h5py.File, name: str, shape: tuple[int | None, ...]) -> Any:
    """An unread array of numbers of this shape, where None stands for any length but zero."""
    found = file.get(name)
    if not isinstance(found, h5py.Dataset) or found.dtype.kind not in "fiu":
        raise DepthgenError(f"it has no array {name}")
    if found.ndim != len(shape) or not all(
        actual and wanted in (None, actual)
        for actual, wanted in zip(found.shape, shape, strict=True)
    ):
        wanted = " x ".join(str(length or "N") for length in shape)
        raise DepthgenError(f"its {name} has the shape {found.shape}, not {wanted}")
    return found


def _rank(file: h5py.File, group: str) -> int:
    return len(_array(file, f"{group}/model/pcaVariance", (None,)))


def _read_modes(file: h5py.File, group: str, modes: Float32Array) -> None:
    """Fill (3 V, K) with the group's modes, each one standard deviation long."""
    stored = _array(file, f"{group}/model/pcaBasis", modes.shape)
    variance = file[f"{group}/model/pcaVariance"][()].astype(np.float32)
    if not (np.isfinite(variance) & (variance >= 0)).all():
        raise DepthgenError(f"its {group} variances are negative, infinite or NaN")
    parts = (file.get(f"{group}/version/{part}Version") for part in ("major", "minor"))
    version = tuple(0 if part is None else int(np.ravel(part)[0]) for part in parts)
    scale = np.sqrt(variance) if version >= (0, 9) else np.float32(1)
    for first in range(0, len(modes), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        np.multiply(stored[rows], scale, out=modes[rows])
    if version < (0, 9):
        # Such columns are mostly scaled already, but a converter may have left the version out.
        lengths = np.sqrt(np.einsum("ij,ij->j", modes, modes, dtype=np.float64))
        if np.allclose(lengths, 1, 0.01) and not np.allclose(lengths, np.sqrt(variance), 0.01):
            modes *= np.sqrt(variance)


def _text(file: h5py.File, name: str) -> str:
    if file[name].nbytes > _MAX_LANDMARK_BYTES:
        raise DepthgenError(f"its {name} is over 1 MB")
    return bytes(np.ravel(file[name][()])[0]).decode().strip("\0")


def _landmarks(file: h5py.File, reference: Float32Array) -> dict[str, int]:
    """Landmarks are positions on the reference mesh, which is not the mean face."""
    try:
        if "metadata/landmarks/json" in file:
            entries = json.loads(_text(file, "metadata/landmarks/json"))
            positions = {entry["id"]: entry["coordinates"] for entry in entries}
        elif "metadata/landmarks/text" in file:
            rows = map(str.split, _text(file, "metadata/landmarks/text").splitlines())
            positions = {row[0]: row[2:5] for row in rows if row}
        else:
            positions = {}
        spots = np.array(list(positions.values()), float).reshape(len(positions), 3)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise DepthgenError(f"its landmarks are damaged ({error})") from error
    if not (np.isfinite(spots).all() and np.isfinite(reference).all()):
        raise DepthgenError("its landmarks or reference points hold NaN or infinite values")
    return {
        name: int(np.square(reference - spot).sum(1).argmin())
        for name, spot in zip(positions, spots, strict=True)
    }
