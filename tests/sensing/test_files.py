"""Depth files and scans as other libraries write them."""

import struct

import cv2
import numpy as np
import OpenEXR
import pypcd4
import pytest
import tifffile
import trimesh
from PIL import Image
from scipy.spatial.transform import Rotation

from depthgen import (
    DepthgenError,
    Frames,
    Preparation,
    Recipe,
    holds_depth,
    open_dataset,
    prepare,
    read_depth,
    read_scan,
    view_scan,
)
from depthgen.synthesis.sampler import Sampler

MM = np.random.default_rng(0).integers(500, 2000, (24, 32)).astype(np.uint16)
MM[3, 4] = 0
METRES = np.where(MM > 0, MM / 1000, np.nan)


def exr(path, channels):
    OpenEXR.File({"type": OpenEXR.scanlineimage}, channels).write(str(path))


def turned(path):
    (exif := Image.Exif())[274] = 6
    Image.fromarray(np.rot90(MM)).save(path, exif=exif)


WRITERS = {
    "plain.png": lambda path: Image.fromarray(MM).save(path),
    "three.PNG": lambda path: cv2.imwrite(str(path), np.dstack([MM] * 3)),
    "exif.png": turned,
    "exif.tif": turned,
    "4095.pgm": lambda path: path.write_bytes(b"P5\n32 24\n4095\n" + MM.astype(">u2").tobytes()),
    "text.pgm": lambda path: np.savetxt(path, MM, "%d", header="P2\n32 24\n3000", comments=""),
    "lzw.tif": lambda path: cv2.imwrite(str(path), MM),
    "double.tiff": lambda path: tifffile.imwrite(path, METRES),
    "big-endian.tif": lambda path: tifffile.imwrite(path, MM.astype(np.int32), byteorder=">"),
    "planes.tif": lambda path: tifffile.imwrite(
        path, np.stack([MM] * 3), photometric="rgb", planarconfig="separate"
    ),
    "65535.npy": lambda path: np.save(path, np.where(MM > 0, MM, 65535)[..., None]),
    "metres.npy": lambda path: np.save(path, np.where(MM > 0, METRES, np.inf).astype(">f4")),
    "z.exr": lambda path: exr(path, {"Z": METRES.astype("f4"), "Y": np.ones(MM.shape, "f4")}),
    "grey.exr": lambda path: exr(path, {"RGB": np.dstack([MM] * 3).astype("f4")}),
    "steps.raw": lambda path: MM.tofile(path),
    "metres.raw": lambda path: METRES.astype("<f4").tofile(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_kind_of_file_gives_the_same_millimetres(name, tmp_path):
    WRITERS[name](path := tmp_path / name)
    assert holds_depth(path)
    assert np.allclose(read_depth(path, size=(32, 24)), MM, atol=1e-3)


def test_colour_is_not_depth_and_a_file_that_is_too_large_or_has_no_size_is_refused(tmp_path):
    cv2.imwrite(str(deep := tmp_path / "a.png"), np.dstack([MM, MM + 1, MM]))
    Image.new("L", (8, 8)).save(grey := tmp_path / "a.tif")
    Image.new("I;16", (4001, 2)).save(wide := tmp_path / "b.png")
    MM.tofile(raw := tmp_path / "a.raw")
    assert not holds_depth(deep)
    for path, cause in (deep, "colour"), (grey, "8-bit"), (wide, "4000 pixels"), (raw, "--sensor"):
        with pytest.raises(DepthgenError, match=cause):
            read_depth(path)
    with pytest.raises(DepthgenError, match="1,536 bytes"):
        read_depth(raw, size=(512, 424))


def heights(raw):
    frames = Frames.from_depth(*raw)
    assert frames.depth.has_face.all()
    return 5 * prepare(frames, Preparation(scaling="aligned", size=48))[0, 0, 6:-6, 10:-10]


@pytest.mark.parametrize("seed", range(5))
def test_a_mesh_in_any_axes_and_unit_and_within_a_room_gives_the_same_face(head, seed, tmp_path):
    vertices, rng = Sampler(Recipe(), head).vertices(seed, 0), np.random.default_rng(seed)
    mesh = trimesh.Trimesh(vertices, head.mesh.triangles, process=False)
    plain = heights(view_scan(vertices, head.mesh.triangles))
    if seed % 2:
        mesh += trimesh.creation.box((3000, 2400, 3500)).apply_translation((500, 100, -300))
    mesh.apply_transform(
        np.pad(Rotation.create_group("O")[5 * seed + 1].as_matrix(), (0, 1)) + np.diag([0, 0, 0, 1])
    )
    mesh.apply_translation(rng.normal(0, 900, 3)).apply_scale((1, 1e-3, 0.1)[seed % 3])
    mesh.export(path := tmp_path / f"a.{('ply', 'glb', 'stl', 'obj', 'off')[seed]}")
    assert np.median(abs(heights(view_scan(*read_scan(path))) - plain)) < 0.3


@pytest.mark.parametrize("kind", ["ply", "ascii", "binary_compressed"])
def test_a_cameras_point_cloud_gives_the_face_of_its_frame(head, kind, tmp_path):
    near = {"max_yaw": 20, "max_pitch": 10, "distance_mm": (600, 800), "size": (400, 300)}
    one = open_dataset(
        Recipe(ids=1, expr=1, views=1, scene="room", empty_share=0, photo_share=0, **near), head
    )[0]
    v, u = np.indices(one.depth.shape)
    points = (
        np.dstack([u - 199.5, 149.5 - v, np.full(u.shape, -320)]) * one.depth_mm[..., None] / 320e3
    ).reshape(-1, 3)
    if kind == "ply":
        rows = "".join(f"property float {axis}\n" for axis in "xyz")
        header = (
            f"ply\nformat binary_big_endian 1.0\nelement vertex {len(points)}\n{rows}end_header\n"
        )
        (path := tmp_path / "a.ply").write_bytes(
            header.encode() + struct.pack(f">{points.size}f", *points.flat)
        )
    else:
        points[::97] = np.nan
        pypcd4.PointCloud.from_xyz_points(points).save(
            path := tmp_path / "a.pcd", pypcd4.Encoding(kind)
        )
    assert np.median(abs(heights(view_scan(*read_scan(path))) - heights((one.depth_mm, 320)))) < 0.5


def test_a_scan_of_no_face_has_none():
    ball = trimesh.creation.icosphere(4, 100)
    assert not view_scan(ball.vertices, ball.faces).depth_mm.any()
    with pytest.raises(DepthgenError, match="no head or room"):
        view_scan(ball.vertices * 1e-6, ball.faces)
