"""One sample, and its members in a shard. docs/format.md is the specification."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from depthgen.arrays import Float32Array, Float64Array, UInt8Array, UInt16Array
from depthgen.codec import jpeg, png
from depthgen.dataset.facts import parse_facts
from depthgen.render.renderer import STEPS_PER_MM

COEFFICIENTS = "coefficients.npy"
_NPY_HEADER = 128  # bytes, for any one-dimensional array
KEY = b"%08d_%03d_%03d"
DEPTH, NORMAL, RGB, LABEL, FACTS = "depth.png", "normal.png", "rgb.jpg", "cls", "json"


@dataclass(frozen=True, eq=False)
class Sample:
    key: str
    identity: int
    expression: int
    view: int
    yaw_deg: float
    pitch_deg: float
    roll_deg: float
    intrinsics: Float64Array  # fx, fy, cx, cy
    world_to_camera: Float64Array  # (3, 4)
    nose: Float64Array  # u, v, depth in mm
    depth: UInt16Array  # (H, W) as stored, in steps of 0.1 mm; 0 is nothing
    normal: UInt8Array | None = None  # (H, W, 3) as stored
    rgb: UInt8Array | None = None  # (H, W, 3)
    landmarks: Float64Array | None = None  # (5, 2) u, v; with `rgb`
    coefficients: Float32Array | None = None  # the model's, for identity and then expression

    @property
    def depth_mm(self) -> Float32Array:
        return to_mm(self.depth)


def to_mm(depth: UInt16Array) -> Float32Array:
    return np.divide(depth, np.float32(STEPS_PER_MM), dtype=np.float32)


def decode(key: str, members: Mapping[str, memoryview], size: int) -> Sample:
    fields: dict[str, Any] = {
        name: np.array(value) if isinstance(value, tuple) else value
        for name, value in parse_facts(members[FACTS]).items()
    }
    png.decode(members[DEPTH], depth := np.empty((size, size), np.uint16))
    if NORMAL in members:
        fields["normal"] = np.empty((size, size, 3), np.uint8)
        png.decode(members[NORMAL], fields["normal"])
    if RGB in members:
        fields["rgb"] = np.empty((size, size, 3), np.uint8)
        jpeg.decode(members[RGB], fields["rgb"])
    if COEFFICIENTS in members:
        fields["coefficients"] = np.frombuffer(bytes(members[COEFFICIENTS][_NPY_HEADER:]), "<f4")
    return Sample(key, depth=depth, **fields)


def content_digest(key: bytes, label: bytes, images: Iterable[UInt16Array | UInt8Array]) -> bytes:
    """A shard's `content_sha256` is the hash of these, in the tar's order."""
    digest = hashlib.sha256(b"%s %s\n" % (key, label))
    for image in images:
        digest.update(image.data)
    return digest.digest()
