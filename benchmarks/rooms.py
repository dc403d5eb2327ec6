"""Rooms with `captured` at 640 x 480, beside the same job with other libraries and NumPy noise.

A peer has one single-threaded process a core, whose start-up is not counted. It is handed each
head's mesh and camera, draws it with a body, clutter and walls as triangles, adds the Kinect v2's
noise by distance and slant, and saves both PNGs at Pillow's fastest level.
"""

import argparse
import io
import multiprocessing
import os
import tarfile
import tempfile
import time
from unittest import mock

import numpy as np
import trimesh
from PIL import Image

from benchmarks import timing
from benchmarks.peers import ONE_THREAD, Moderngl
from depthgen import Recipe, load_model, usable_cores
from depthgen.synthesis.sampler import Sampler

WIDTH, HEIGHT, VIEWS, PROPS = 640, 480, 12, 12
NEAR_MM, FAR_MM = 100.0, 8000.0


def moderngl_peer(triangles, count, lens):
    import moderngl

    gl = moderngl.create_context(standalone=True, backend="egl")
    gl.enable(moderngl.DEPTH_TEST)
    size = WIDTH, HEIGHT
    target = gl.framebuffer(gl.renderbuffer(size, 1, dtype="f4"), gl.depth_renderbuffer(size))
    program = gl.program(vertex_shader=Moderngl.VERTEX, fragment_shader=Moderngl.FRAGMENT)
    buffer = gl.buffer(reserve=12 * count, dynamic=True)
    mesh = gl.vertex_array(program, [(buffer, "3f", "position")], gl.buffer(triangles))
    span = FAR_MM - NEAR_MM
    to_clip = np.diag([2 * lens[0] / WIDTH, 2 * lens[1] / HEIGHT, (FAR_MM + NEAR_MM) / span, 0])
    to_clip[2, 3], to_clip[3, 2] = -2 * FAR_MM * NEAR_MM / span, 1
    program["to_clip"].write(to_clip.T.astype("f4").tobytes())
    target.use()

    def draw(vertices):
        buffer.write(vertices)
        target.clear()
        mesh.render()
        return np.frombuffer(target.read(components=1, dtype="f4"), "f4").reshape(HEIGHT, WIDTH)

    return draw


def open3d_peer(triangles, count, lens):
    import open3d

    tensor, rays = open3d.core.Tensor.from_numpy, np.zeros((HEIGHT, WIDTH, 6), "f4")
    v, u = np.indices((HEIGHT, WIDTH))
    rays[..., 3], rays[..., 4], rays[..., 5] = (u - lens[2]) / lens[0], (v - lens[3]) / lens[1], 1
    triangles = triangles.astype(np.uint32)

    def draw(vertices):
        scene = open3d.t.geometry.RaycastingScene(nthreads=1)
        scene.add_triangles(tensor(vertices), tensor(triangles))
        return scene.cast_rays(tensor(rays), nthreads=1)["t_hit"].numpy()

    return draw


def noisy(mm, focal_px, random):
    z, (down, across) = mm * 0.001, np.gradient(mm)
    angle = np.arctan(np.sqrt(down * down + across * across) * focal_px / mm)
    slant = np.minimum(angle, 1.4) / (np.pi / 2 - np.minimum(angle, 1.4))
    sigma = 1.5 - 0.5 * z + 0.3 * z * z + 0.1 * z * np.sqrt(z) * slant * slant
    read = np.rint(mm + sigma * random.standard_normal(mm.shape, "f4"))
    return read * ((angle < 1.4) & (mm < 4500))


def work(peer, seconds):
    model, random = load_model("builtin"), np.random.default_rng(0)
    sampler = Sampler(Recipe(scene="room", outputs="captured", size=(WIDTH, HEIGHT)), model)
    shots = sampler.shots(np.column_stack([np.arange(64), np.ones(64, int)]), np.arange(VIEWS))
    heads, lens = model.mesh.vertices(shots.weights), shots.cameras.lenses[0, 0]
    ball, walls = trimesh.creation.icosphere(2), trimesh.creation.box((5000, 3000, 7000))
    head = trimesh.Trimesh(heads[0], model.mesh.triangles, process=False)
    scene = trimesh.util.concatenate([head, *[ball] * PROPS, walls])
    draw = peer(scene.faces.astype("i4"), len(scene.vertices), lens)
    start = time.perf_counter()
    with tempfile.TemporaryFile() as file, tarfile.open(fileobj=file, mode="w") as archive:
        for done, (face, view) in enumerate(np.ndindex(64, VIEWS), 1):
            pose = shots.cameras.world_to_camera[face, view].astype("f4")
            centres = pose[:, 3] + random.uniform((-500, 100, 200), (500, 700, 900), (PROPS, 1, 3))
            props = ball.vertices * random.uniform(40, 200, (PROPS, 1, 3)) + centres
            parts = heads[face] @ pose[:, :3].T + pose[:, 3], *props, walls.vertices
            mm = draw(np.concatenate(parts, dtype="f4"))
            for suffix, image in (
                ("depth.png", mm),
                ("captured.png", noisy(mm, float(lens[0]), random)),
            ):
                steps = Image.fromarray((image * 10 + 0.5).astype(np.uint16))
                steps.save(picture := io.BytesIO(), "PNG", compress_level=1)
                member = tarfile.TarInfo(f"{done}.{suffix}")
                member.size = picture.tell()
                archive.addfile(member, io.BytesIO(picture.getvalue()))
            if time.perf_counter() > start + seconds:
                break
    return done / (time.perf_counter() - start)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ids", type=int, default=64)
    parser.add_argument("--peers", nargs="*", default=["open3d", "moderngl"])
    parser.add_argument("--peer-seconds", type=float, default=10)
    options, cores = parser.parse_args(), usable_cores()
    keys = "--scene=room", "--outputs=captured", f"--size={WIDTH}x{HEIGHT}", "--expr=4"
    with tempfile.TemporaryDirectory() as folder:
        took = timing.command("depthgen", "render", *keys, f"--ids={options.ids}", "--out", folder)
    own = options.ids * 4 * VIEWS / took.seconds
    print(f"depthgen: {own:.0f} rooms a second, in {took.peak_bytes / 1e9:.2f} GB")
    for name in options.peers:
        task = {"open3d": open3d_peer, "moderngl": moderngl_peer}[name], options.peer_seconds
        with (
            mock.patch.dict(os.environ, dict.fromkeys(ONE_THREAD, "1"), LP_NUM_THREADS="0"),
            multiprocessing.get_context("spawn").Pool(cores) as pool,
        ):
            rate = sum(pool.starmap(work, [task] * cores))
        print(f"{name}: {rate:.1f} rooms a second; depthgen leads by {own / rate:.1f}x")


if __name__ == "__main__":
    main()
