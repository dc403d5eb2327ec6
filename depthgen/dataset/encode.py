"""Renders shots, and turns them into tar records."""

from collections.abc import Iterator
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np

from depthgen.arrays import Float32Array, UInt16Array, UInt32Array
from depthgen.codec import jpeg, png, tar
from depthgen.dataset import sample
from depthgen.dataset.sampling import Sampler, Shots
from depthgen.depth import normals
from depthgen.errors import DepthgenError
from depthgen.render.renderer import Renderer
from depthgen.render.shading import shade

_PIXELS_IN_CACHE = 16 * 128 * 128
# Fixed decimals keep the bytes the same in every Python, and the file within one tar block.
_ROW = b"[%.8f,%.8f,%.8f,%.5f]"
_FACTS = (
    b'{"identity":%d,"expression":%d,"view":%d,"yaw_deg":%.4f,"pitch_deg":%.4f,"roll_deg":%.4f,'
    b'"intrinsics":[%a,%a,%a,%a],"world_to_camera":[' + b",".join([_ROW] * 3) + b"],"
    b'"nose":[%.3f,%.3f,%.3f]'
)
_LANDMARKS = b',"landmarks":[' + b",".join([b"[%.2f,%.2f]"] * 5) + b"]"


class Record(NamedTuple):
    members: bytes  # a stretch of a tar
    content_digest: bytes


def render_records(sampler: Sampler, shots: Shots, renderer: Renderer) -> list[Record]:
    """N faces from V views to N * V records."""
    if sampler.albedo:
        return encode(sampler, shots, *renderer.render_spots(shots.weights, shots.cameras))
    return encode(sampler, shots, renderer.render(shots.weights, shots.cameras))


def encode(
    sampler: Sampler, shots: Shots, depth: UInt16Array, spots: UInt32Array | None = None
) -> list[Record]:
    numbers = shots.numbers.reshape(-1, 3).tolist()
    _refuse_blank(depth, numbers)
    lens = np.tile(shots.cameras.intrinsics, (len(numbers), 1))
    columns = [shots.angles_deg, lens, shots.cameras.world_to_camera, shots.nose]
    if spots is not None:
        columns.append(sampler.landmarks(shots))
    template = _FACTS + _LANDMARKS * (spots is not None) + b"}"
    # Adding zero turns -0.0 into 0.0.
    facts = (np.hstack([column.reshape(len(numbers), -1) for column in columns]) + 0.0).tolist()

    records: list[Record] = []
    for lossless, others in _images(sampler, shots, depth, spots):
        files = {name: png.encode(images) for name, images in lossless.items()} | others
        suffixes = [f".{name}".encode() for name in (*files, sample.LABEL, sample.FACTS)]
        for pixels, pictures in zip(
            zip(*lossless.values(), strict=True), zip(*files.values(), strict=True), strict=True
        ):
            number, fact = numbers[len(records)], facts[len(records)]
            key, label = sample.KEY % tuple(number), b"%d" % number[0]
            contents = (*pictures, label, template % (*number, *fact))
            members = tar.record(key, zip(suffixes, contents, strict=True))
            records.append(Record(members, sample.content_digest(key, label, pixels)))
    return records


def _images(
    sampler: Sampler, shots: Shots, depth: UInt16Array, spots: UInt32Array | None
) -> Iterator[tuple[dict[str, Any], dict[str, list[bytes]]]]:
    """The lossless images and the other files by suffix, for a few samples at a time."""
    outputs, (faces, views, size, _) = sampler.recipe.outputs, depth.shape
    depth, step = depth.reshape(-1, size, size), max(_PIXELS_IN_CACHE // size**2, 4)
    face = np.repeat(np.arange(faces, dtype=np.int32), views)
    if spots is not None:
        spots, (albedo, lights) = spots.reshape(depth.shape), sampler.colours(shots)
    if "coefficients" in outputs:
        saved = list(map(_npy, sampler.coefficients(shots.numbers[:, 0, :2])))
    for part in (slice(first, first + step) for first in range(0, len(depth), step)):
        lossless: dict[str, Any] = {sample.DEPTH: depth[part]}
        others = {}
        if sampler.recipe.images > 1:
            lens = np.tile(np.array(shots.cameras.intrinsics, np.float32), (len(depth[part]), 1))
            unit = normals.normals(sample.to_mm(depth[part]), lens)
        if "normal" in outputs:
            lossless[sample.NORMAL] = normals.to_bytes(unit)
        if spots is not None:
            triangles = sampler.model.mesh.triangles
            others[sample.RGB] = jpeg.encode(
                shade(spots[part], unit, triangles, albedo, face[part], lights[part])
            )
        if "coefficients" in outputs:
            others[sample.COEFFICIENTS] = [saved[number] for number in face[part]]
        yield lossless, others


def _npy(values: Float32Array) -> bytes:
    np.save(file := BytesIO(), values)
    return file.getvalue()


def _refuse_blank(depth: UInt16Array, numbers: list[list[int]]) -> None:
    images = depth.reshape(len(numbers), *depth.shape[-2:])
    unsure = np.flatnonzero(~images[:, images.shape[1] // 2].any(1))  # the middle row mostly tells
    if blank := [numbers[place] for place in unsure if not images[place].any()]:
        identity, expression, view = blank[0]
        raise DepthgenError(
            f"Identity {identity}, expression {expression}, view {view} came out blank, so its"
            " shard was not written. Check the model with `depthgen info` and the renderer with"
            " `depthgen doctor`."
        )
