"""Depth by ray casting with Embree, which shares no code or method with the renderers."""

import numpy as np
from embreex import mesh_construction, rtcore_scene


def cast(vertices, triangles, size, intrinsics, world_to_camera):
    fx, fy, cx, cy = intrinsics
    corners = (vertices @ world_to_camera[:, :3].T + world_to_camera[:, 3])[triangles]
    outward = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    scene = rtcore_scene.EmbreeScene(robust=True)
    mesh_construction.TriangleMesh(
        scene, corners[(outward * corners[:, 0]).sum(1) < 0].astype("f4")
    )
    v, u = np.indices((size, size)).reshape(2, -1)
    rays = np.stack([(u - cx) / fx, (v - cy) / fy, np.ones(len(u))], 1).astype("f4")
    hits = scene.run(np.zeros_like(rays), rays, output=1)
    return np.where(hits["primID"] >= 0, hits["tfar"], 0).reshape(size, size)


def compare(depth_mm, reference_mm, within_mm):
    """The share of pixels covered in both that agree, and of all that differ in outline."""
    both = (depth_mm > 0) & (reference_mm > 0)
    agree = np.abs(depth_mm - reference_mm)[both] <= within_mm
    return agree.mean(), ((depth_mm > 0) != (reference_mm > 0)).mean()
