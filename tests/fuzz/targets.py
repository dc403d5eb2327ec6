"""Each target writes whole files into a folder. It returns them, each with how many of its first
bytes to damage, and a function that reads them and uses what it read, as a command would."""

import hashlib
import json
import pickle
import shutil
import struct
import tarfile
from functools import cache
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
import OpenEXR
import pypcd4
import tifffile
import trimesh

import depthgen
from depthgen import (
    Preparation,
    Recipe,
    RunOptions,
    load_model,
    open_dataset,
    read_recipe,
    render_dataset,
)
from depthgen.publish import metadata
from depthgen.publish.preview import contact_sheet, sensor_sheet
from depthgen.render.cpu import CpuRenderer
from depthgen.synthesis.sampler import Sampler
from recognition import Config, DataConfig, Gallery, checkpoint
from recognition.captures.layouts import open_data
from recognition.config import Architecture, Backbone, Inputs
from recognition.models.recogniser import Recogniser, prepare_batch
from tests.support import basel
from tests.support.files import write
from tests.support.models import BALL, flame_arrays, write_gnm

MANIFESTS = Path(__file__).parents[2] / "manifests"
RELEASED = Path(__file__).parents[1] / "released/2598e91/finished/checkpoint.safetensors"
TINY = Recipe(ids=1, expr=1, views=2, size=16, outputs="normal,rgb,coefficients")
BOTH = Inputs(depth=Preparation(size=16), rgb=16)
CPU = RunOptions(backend="cpu", workers=1)


def toy(folder):
    return load_model(basel.write(folder / "toy.h5"))


def recipe(folder):
    path = write(folder / "a.toml", "ids = 5\nsize = 64\nmax_yaw = 30.5\noutputs = ['rgb']\n")
    return {path: None}, lambda: read_recipe(path)


def cameras(folder):
    text = (
        "ids = 1\nexpr = 1\nsize = '24x16'\n[[cameras]]\nyaw_deg = 30\ndistance_mm = 700\n"
        "[[cameras]]\nworld_to_camera = [[1,0,0,0],[0,-1,0,0],[0,0,-1,700]]\n"
        "intrinsics = [50, 50, 12, 8]\n"
    )
    path, model = write(folder / "a.toml", text), toy(folder)
    return {path: None}, lambda: open_dataset(read_recipe(path).recipe, model)[0]


def sensor(folder):
    lines = depthgen.load_sensor("kinect-v1").to_toml("").decode().splitlines()
    path = write(folder / "a.toml", "\n".join(line for line in lines if " = " in line))
    frames = open_dataset(TINY, toy(folder)).frames([0], False)
    return {path: None}, lambda: depthgen.simulate(frames, path)


def frames_to_fit(folder):
    wall = np.random.default_rng(0).normal(800, 2, (48, 48)).astype(np.float32)
    np.save(folder / "a.npy", wall)
    return {folder / "a.npy": None}, lambda: depthgen.fit_sensor(folder)


def meshes(folder):
    trimesh.creation.icosphere(1, 90).export(path := folder / "a.ply")
    return {path: None}, lambda: open_dataset(Recipe(ids=1, expr=1, views=1, size=16), folder)[0]


def config(folder):
    text = (
        "epochs = 5\nlearning_rate = 0.1\nsplit = 'a.toml'\n[backbone]\nkind = 'led3d'\nsize = 32\n"
    )
    path = write(folder / "a.toml", text)
    return {path: None}, lambda: Config.gather(path, {})


def manifest(folder):
    path = Path(shutil.copy(MANIFESTS / "controls.json", folder / "manifest.json"))

    def read():
        metadata.card(read_recipe(path).manifest, "name", True)
        return len(open_dataset(folder))

    return {path: None}, read


def unfinished(folder):
    """A plan and a receipt, from which a run resumes."""
    model, two = toy(folder), Recipe(ids=2, expr=1, views=1, size=8, shard_size=1)
    render_dataset(two, folder / "half", model, RunOptions(backend="cpu", shards=slice(1)))

    def read():
        shutil.rmtree(folder / "copy", ignore_errors=True)
        render_dataset(two, shutil.copytree(folder / "half", folder / "copy"), model, CPU)
        open_dataset(folder / "copy")

    return dict.fromkeys((folder / "half/unfinished").iterdir()), read


def _read_as_shard(folder, whole, data):
    """With a hash that was made to match, so that the parsers see it."""
    entry = {"bytes": len(data), "sha256": hashlib.sha256(data).hexdigest()}
    shards = [whole.shards[0].model_copy(update=entry)]
    write(folder / "000000.tar", data)
    write(folder / "manifest.json", whole.model_copy(update={"shards": shards}).to_json())
    dataset = open_dataset(folder)
    sensor_sheet(dataset, depthgen.Capture("mix"))
    contact_sheet(dataset)
    dataset.check_content(0)


def shard(folder):
    whole, path = render_dataset(TINY, folder, toy(folder), CPU), folder / "000000.tar"
    return {path: None}, lambda: _read_as_shard(folder, whole, path.read_bytes())


def members(folder):
    """A shard's files, in a tar that is sound."""
    whole = render_dataset(TINY, folder, toy(folder), CPU)
    with tarfile.open(folder / "000000.tar") as archive:
        paths = [write(folder / one.name, archive.extractfile(one).read()) for one in archive]

    def read():
        with tarfile.open(
            fileobj=(file := BytesIO()), mode="w", format=tarfile.USTAR_FORMAT
        ) as out:
            for path in paths:
                out.add(path, path.name)
        _read_as_shard(folder, whole, file.getvalue())

    return dict.fromkeys(paths), read


def _draw(path, outputs="depth"):
    sampler = Sampler(Recipe(size=16, outputs=outputs), load_model(path))
    shots = sampler.shots(np.array([[0, 1]]), np.arange(2))
    CpuRenderer(sampler.model.mesh).render(shots.weights, shots.cameras)


def basel_model(folder):
    path = basel.write(folder / "a.h5")
    return {path: 9000}, lambda: _draw(path, "rgb")


def gnm(folder):
    write_gnm(path := folder / "a.npz", trimesh.creation.icosphere(0))
    return {path: None}, lambda: _draw(path)


def flame(folder):
    path = write(folder / "a.pkl", pickle.dumps(flame_arrays(trimesh.creation.icosphere(0)), 4))
    marks = {"lmk_face_idx": np.arange(51) % 20, "lmk_b_coords": np.tile([0.2, 0.7, 0.1], (51, 1))}
    beside = write(folder / "flame_static_embedding.pkl", pickle.dumps(marks, 2))
    return {path: 900, beside: None}, lambda: _draw(path)


def ict(folder):
    ball = trimesh.creation.icosphere(0, 10)
    index = {
        "expressions": ["jawOpen"],
        "idx_to_landmark_verts": [int(ball.vertices[:, 2].argmax())] * 68,
    }
    names = "generic_neutral_mesh", "jawOpen", *(f"identity{n:03d}" for n in range(100))
    paths = [write(folder / f"{name}.obj", ball.export(file_type="obj")) for name in names]
    paths[2] = write(folder / "vertex_indices.json", json.dumps(index))
    return dict.fromkeys(paths[:3]), lambda: _draw(folder)


@cache
def _face():
    """(64, 64) depth in mm at a focal length of 190, with the nose at (32, 32)."""
    sampler = Sampler(Recipe(size=64), load_model("builtin"))
    shots = sampler.shots(np.array([[0, 0]]), np.arange(1))
    return CpuRenderer(sampler.model.mesh).render(shots.weights, shots.cameras)[0, 0] // 10


def _captures(data, **options):
    def read():
        for fold in open_data([data], DataConfig(detector="none", **options))[0]:
            for _, frames in fold.read(np.arange(len(fold.records)), BOTH):
                batch = prepare_batch(frames, BOTH)
                assert all(images.isfinite().all() for images in batch.values())

    return read


def _photo():
    return np.dstack([_face() % 256] * 3).astype(np.uint8)


def index(folder):
    write(folder / "a.png", _face())
    write(folder / "a.jpg", _photo())
    marks = ",".join(f"rgb_{axis}{n}" for n in range(1, 6) for axis in "xy")
    head = f"depth,rgb,identity,nose_x,nose_y,focal_px,depth_unit_mm,{marks}\n"
    row = 'a.png,a.jpg,"Zoë",32,32.5,190,1,22,22,42,22,32,32,25,42,39,42\n'
    return {write(folder / "a.csv", head + row + row.replace("32,32.5", ",")): None}, _captures(
        folder / "a.csv"
    )


def pictures(folder):
    depths = [write(folder / f"d.{kind}", _face()) for kind in ("png", "tif", "pgm")]
    depths.append(write(folder / "f.tif", _face().astype(np.float32)))
    colours = [write(folder / f"c.{kind}", _photo()) for kind in ("png", "jpg", "bmp", "webp")]
    rows = (f"{d.name},{c.name},a,32,32,190\n" for d, c in zip(depths, colours, strict=True))
    write(folder / "index.csv", "depth,rgb,identity,nose_x,nose_y,focal_px\n" + "".join(rows))
    return dict.fromkeys(depths + colours, 300), _captures(folder)


def scans(folder):
    ball = trimesh.Trimesh(BALL.vertices * (75, 100, 90), BALL.faces)
    paths = [folder / f"a.{kind}" for kind in ("obj", "ply", "stl", "off", "glb")]
    for path in paths:
        ball.export(path)
    read = _changed(paths, lambda path: depthgen.view_scan(*depthgen.read_scan(path)))
    return dict.fromkeys(paths, 900), read


def _changed(paths, read):
    """For many files of which one is damaged at a time."""
    whole = {path: path.read_bytes() for path in paths}
    return lambda: [read(p) for p in [p for p in paths if p.read_bytes() != whole[p]] or paths]


def clouds(folder):
    paths = [
        folder / f"{kind.value}.pcd"
        for kind in pypcd4.Encoding
        if kind.value != "binaryscompressed"
    ]
    points = np.repeat(BALL.vertices[:60], 2, 0) * 90
    for path in paths:
        pypcd4.PointCloud.from_xyz_points(points).save(path, pypcd4.Encoding(path.stem))
    trimesh.PointCloud(points).export(ply := folder / "a.ply")
    read = _changed([*paths, ply], lambda path: depthgen.view_scan(*depthgen.read_scan(path)))
    return dict.fromkeys([*paths, ply], 300), read


def depth_files(folder):
    paths = [folder / f"a.{kind}" for kind in ("exr", "tiff", "tif", "png", "npy", "raw")]
    metres = _face() / 1000
    OpenEXR.File({"type": OpenEXR.scanlineimage}, {"Z": metres.astype("f4")}).write(str(paths[0]))
    tifffile.imwrite(paths[1], metres, compression="zlib", tile=(32, 32))
    tifffile.imwrite(paths[2], _face(), compression="lzw")
    cv2.imwrite(str(paths[3]), np.dstack([_face()] * 3))
    np.save(paths[4], metres)
    _face().tofile(paths[5])
    read = _changed(paths, lambda path: depthgen.read_depth(path, 1, (64, 64)))
    return dict.fromkeys(paths, 400), read


def gallery(folder):
    network, frames = _network(), open_dataset(Recipe(ids=3, expr=1, views=1)).frames(range(3))
    with Gallery.editing(path := folder / "a.gallery", network) as stored:
        stored.add(["Zoë", "Bo", "Cy"], frames)
    return {path: None}, lambda: Gallery.load(path, network).identify(frames[0])


@cache
def _network():
    return checkpoint.load_recogniser("pretrained")


def bosphorus(folder):
    z, (v, u) = _face().astype(float), np.indices((64, 64)) - 31.5
    planes = np.where(z > 0, [u * z / 190, -v * z / 190, 600 - z, u, v], -1e9)[:, ::-1]
    stem = folder / "bs000/bs000_N_N_0"
    header = struct.pack("<HHdH5sI", 64, 64, -1e9, 5, b"a.png", planes.size)
    labels = [
        f"{edge} {side} eye corner" for side in ("left", "right") for edge in ("Outer", "Inner")
    ]
    labels += ["Nose tip", "Left mouth corner", "Right mouth corner", "2D Image coordinates:"]
    spots = "\n45 22\n38 22\n19 22\n26 22\n32 32\n39 42\n25 42"
    write(stem.with_suffix(".png"), _photo())
    return {
        write(stem.with_suffix(".bnt"), header + planes.astype("<f8").tobytes()): 40,
        write(stem.with_suffix(".lm2"), "Labels:\n" + "\n".join(labels) + spots): None,
        write(stem.with_suffix(".lm3"), "Nose tip\n0 0 0\n"): None,
    }, _captures(folder)


def eurecom(folder):
    mm = np.kron(_face(), np.ones((2, 2), int))
    lines = "".join(f"{u + 250} {v + 170} {z + 320}\n" for (v, u), z in np.ndenumerate(mm) if z)
    path = write(folder / "0001/s1/Depth/DepthKinect/depth_0001_s1_Neutral.txt", lines)
    return {path: None}, _captures(folder)


def lock3dface(folder):
    for prefix in "001", "601":
        write(folder / f"{prefix}_Kinect_NU_1DEPTH/01.png", np.kron(_face(), np.ones((2, 2), "u2")))
        label = write(folder / f"{prefix}_Kinect_NU_1INFRARED.txt", "x:64 y:64\n" * 5)
    visits = write(folder / "visits.csv", "prefix,person\n601,001\n")
    split = write(folder / "split.json", '{"train": [], "test": [1]}')
    return dict.fromkeys([label, visits, split]), _captures(
        folder, second_visits=visits, split=split
    )


def checkpoints(folder):
    """The file itself, and its header on its own, so that a change there keeps the file sound."""
    import safetensors.torch

    design = Architecture(
        inputs=Inputs(depth=BOTH.depth),
        backbones={"depth": Backbone(kind="led3d", channels=4, size=16, width=0.1)},
    )
    position = checkpoint.Position(step=1, steps=1)
    header = checkpoint.Metadata(
        architecture=design, trained_on=[], config=Config(), position=position
    )
    tensors = Recogniser(design).state_dict(prefix=checkpoint.NETWORK)
    checkpoint.save(folder, header, tensors)
    text = write(folder / "header.json", header.model_dump_json())
    lens, nose = np.float32([[190, 190, 31.5, 31.5]]), np.float32([[32, 32, 600]])
    frames = depthgen.Frames(depthgen.Depth(_face()[None].astype(np.float32), lens, nose))

    first = write(
        folder / "format-1.json", safetensors.safe_open(RELEASED, "pt").metadata()["recognition"]
    )

    def read():
        stated = {"recognition": text.read_text("latin-1")}
        safetensors.torch.save_file(tensors, folder / "other", stated)
        old = {"recognition": first.read_text("latin-1")}
        safetensors.torch.save_file(safetensors.torch.load_file(RELEASED), folder / "old", old)
        for run in folder, folder / "other", folder / "old":
            checkpoint.load_recogniser(run).describe(frames)

    return {folder / checkpoint.CHECKPOINT: 5000, text: None, first: None}, read


TARGETS = {
    target.__name__: target
    for target in (
        *(recipe, manifest, unfinished, shard, members, basel_model, gnm, flame, ict),
        *(index, pictures, scans, bosphorus, eurecom, lock3dface, checkpoints, config),
        *(cameras, sensor, frames_to_fit, meshes, clouds, depth_files, gallery),
    )
}
