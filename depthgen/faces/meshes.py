"""A folder of meshes as the people: one file each, in millimetres, +y up and looking along +z."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from depthgen._runtime.cores import in_threads
from depthgen.errors import DepthgenError
from depthgen.faces.cache import Arrays, cached
from depthgen.faces.info import MESHES_CREDIT, ModelInfo
from depthgen.faces.model import (
    MAX_BASIS_VALUES,
    NOSE,
    SMALLEST_HEAD_MM,
    FaceModel,
    Gaussian,
    check_size,
    checked_mesh,
    hash_geometry,
)
from depthgen.geometry.mesh import LinearMesh
from depthgen.types import Float64Array, Int32Array

MESH_SUFFIXES = (".obj", ".ply", ".stl", ".off", ".glb")
SCAN_SUFFIXES = (*MESH_SUFFIXES, ".pcd")
_MAX_SCAN_BYTES = 500_000_000
_HEAD_HEIGHT_MM = 200  # from the top; lower down, a bust's chest may stand out further


def mesh_files(folder: Path) -> list[Path]:
    found = (path for path in folder.iterdir() if path.suffix.lower() in MESH_SUFFIXES)
    return sorted((path for path in found if not path.name.startswith(".")), key=lambda p: p.name)


def read_mesh(path: Path) -> tuple[Float64Array, Int32Array]:
    """A mesh file's vertices and triangles, in its own unit and order."""
    import trimesh

    if not path.is_file():
        raise DepthgenError(f"{path} is missing")
    try:
        mesh = trimesh.load_mesh(path, process=False, skip_materials=True, maintain_order=True)
        vertices, triangles = np.array(mesh.vertices, float), np.array(mesh.faces, np.int32)
    except Exception as error:  # trimesh passes on whatever its parsers raise
        raise DepthgenError(f"{path} is damaged or not a mesh ({error})") from error
    if vertices.shape[1:] != (3,) or triangles.shape[1:] != (3,) or not len(triangles):
        raise DepthgenError(f"{path} has no usable triangles")
    return vertices, triangles


def read_scan(path: Path) -> tuple[Float64Array, Int32Array]:
    """Like `read_mesh`, but it may be a point cloud, which has no triangles."""
    import trimesh

    if not path.is_file():
        raise DepthgenError(f"{path} is missing")
    if path.stat().st_size > _MAX_SCAN_BYTES:
        raise DepthgenError(f"{path} is over {_MAX_SCAN_BYTES // 10**6} MB, too large for a scan")
    try:
        if path.suffix.lower() == ".pcd":
            import pypcd4

            points = pypcd4.PointCloud.from_path(path).numpy(("x", "y", "z"))
            return np.array(points, float), np.empty((0, 3), np.int32)
        scene = trimesh.load_scene(path, process=False, skip_materials=True)
        whole = scene.to_mesh()
        if not len(whole.faces):
            whole = trimesh.Trimesh(np.vstack([p.vertices for p in scene.dump()]), process=False)
        if whole.vertices.shape[1:] != (3,):
            raise ValueError("its points do not have three coordinates")
        return np.array(whole.vertices, float), np.array(whole.faces, np.int32).reshape(-1, 3)
    except Exception as error:  # each library passes on whatever its parsers raise
        raise DepthgenError(f"{path} is damaged, or no mesh or point cloud ({error!r})") from error


def read(folder: Path) -> FaceModel:
    paths = mesh_files(folder)
    arrays = cached(paths, lambda: _convert(paths))
    meshes = [
        LinearMesh.fixed(arrays[f"vertices{n}"], arrays[f"triangles{n}"]) for n in range(len(paths))
    ]
    info = ModelInfo(
        name=folder.resolve().name,
        sha256=hashlib.sha256("".join(in_threads(hash_geometry, meshes)).encode()).hexdigest(),
        licence="Unknown: these are the user's own meshes, and may be of real people",
        credit=MESHES_CREDIT,
        redistributable=False,
    )
    people = tuple(_person(info, mesh) for mesh in meshes)
    whole = meshes[0]
    if is_registered(people):
        total = sum(
            one.mesh.mean - one.mesh.mean[one.landmarks[NOSE]].astype(float) for one in people
        )
        whole = LinearMesh.fixed(np.divide(total, len(people)), whole.triangles)
    return replace(_person(info, whole), people=people)


def is_registered(people: tuple[FaceModel, ...]) -> bool:
    """Whether they share their triangles, so that a vertex means the same place on each."""
    first = people[0].mesh
    return all(
        len(one.mesh.mean) == len(first.mean)
        and np.array_equal(one.mesh.triangles, first.triangles)
        for one in people
    )


def _nose(vertices: NDArray[np.floating]) -> int:
    is_head = vertices[:, 1] > vertices[:, 1].max() - _HEAD_HEIGHT_MM
    return int(np.where(is_head, vertices[:, 2], -np.inf).argmax())


def _person(info: ModelInfo, mesh: LinearMesh) -> FaceModel:
    """Its one mode has no effect."""
    return FaceModel(info, mesh, Gaussian(1), Gaussian(0), {NOSE: _nose(mesh.mean)})


def _convert(paths: list[Path]) -> Arrays:
    arrays: dict[str, Any] = {}
    values = 0
    for number, path in enumerate(paths):
        vertices, triangles = read_mesh(path)
        try:
            check_size(len(vertices), 1, len(triangles))
            if (extent := np.ptp(vertices, axis=0).max()) < SMALLEST_HEAD_MM:
                raise DepthgenError(f"it is {extent:.3g} across, so it is not in millimetres")
            mesh = checked_mesh(
                vertices, np.zeros((len(vertices), 3, 1)), triangles, _nose(vertices)
            )
        except DepthgenError as error:
            raise DepthgenError(f"{path.name}: {error}") from None
        if (values := values + 2 * vertices.size + triangles.size) > MAX_BASIS_VALUES:
            raise DepthgenError("its meshes take over 4 GB; divide them among several folders")
        arrays |= {f"vertices{number}": mesh.mean, f"triangles{number}": mesh.triangles}
    return arrays
