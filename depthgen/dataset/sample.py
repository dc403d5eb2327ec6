"""One sample, and its members in a shard. docs/format.md is the specification."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic_core import from_json

from depthgen.arrays import Float32Array, Float64Array, UInt8Array, UInt16Array
from depthgen.codec import jpeg, png
from depthgen.render.renderer import STEPS_PER_MM

COEFFICIENTS = "coefficients.npy"
_NPY_HEADER = 128  # bytes, for any one-dimensional array
KEY = b"%08d_%03d_%03d"
DEPTH, NORMAL, RGB, LABEL, FACTS = "depth.png", "normal.png", "rgb.jpg", "cls", "json"
_NUMBERS = ("identity", "expression", "view", "yaw_deg", "pitch_deg", "roll_deg")
_ARRAYS = ("intrinsics", "world_to_camera", "nose")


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
    facts, optional = from_json(bytes(members[FACTS])), dict[str, Any]()
    png.decode(members[DEPTH], depth := np.empty((size, size), np.uint16))
    if NORMAL in members:
        optional["normal"] = np.empty((size, size, 3), np.uint8)
        png.decode(members[NORMAL], optional["normal"])
    if RGB in members:
        optional["rgb"] = np.empty((size, size, 3), np.uint8)
        jpeg.decode(members[RGB], optional["rgb"])
        optional["landmarks"] = np.array(facts["landmarks"], np.float64)
    if COEFFICIENTS in members:
        optional["coefficients"] = np.frombuffer(bytes(members[COEFFICIENTS][_NPY_HEADER:]), "<f4")
    fields = {name: facts[name] for name in _NUMBERS}
    fields |= {name: np.array(facts[name], np.float64) for name in _ARRAYS}
    return Sample(key, depth=depth, **fields, **optional)


def content_digest(key: bytes, label: bytes, images: Iterable[UInt16Array | UInt8Array]) -> bytes:
    """A shard's `content_sha256` is the hash of these, in the tar's order."""
    digest = hashlib.sha256(b"%s %s\n" % (key, label))
    for image in images:
        digest.update(image.data)
    return digest.digest()
