"""Turns rendered depth into tar records."""

from typing import Any, NamedTuple

import numpy as np

from depthgen.arrays import UInt16Array
from depthgen.codec import png, tar
from depthgen.dataset import sample
from depthgen.dataset.recipe import Recipe
from depthgen.dataset.sampling import Shots
from depthgen.depth import normals
from depthgen.errors import DepthgenError

_PIXELS_IN_CACHE = 16 * 128 * 128
# Fixed decimals keep the bytes the same in every Python, and the file within one tar block.
_ROW = b"[%.8f,%.8f,%.8f,%.5f]"
_FACTS = (
    b'{"identity":%d,"expression":%d,"view":%d,"yaw_deg":%.4f,"pitch_deg":%.4f,"roll_deg":%.4f,'
    b'"intrinsics":[%a,%a,%a,%a],"world_to_camera":[' + b",".join([_ROW] * 3) + b"],"
    b'"nose":[%.3f,%.3f,%.3f]}'
)


class Record(NamedTuple):
    members: bytes  # a stretch of a tar
    content_digest: bytes


def encode(recipe: Recipe, shots: Shots, depth: UInt16Array) -> list[Record]:
    """(N, V, H, W) depth to N * V records."""
    depth = depth.reshape(-1, recipe.size, recipe.size)
    numbers = shots.numbers.reshape(-1, 3).tolist()
    lens = np.tile(shots.cameras.intrinsics, (len(depth), 1))
    columns = (shots.angles_deg, lens, shots.cameras.world_to_camera, shots.nose)
    facts = (np.hstack([column.reshape(len(depth), -1) for column in columns]) + 0.0).tolist()

    records: list[Record] = []
    step = max(_PIXELS_IN_CACHE // recipe.size**2, 1)
    for first in range(0, len(depth), step):
        part = slice(first, first + step)
        _refuse_blank(depth[part], numbers[part])
        images: dict[str, Any] = {sample.DEPTH: depth[part]}
        if "normal" in recipe.outputs:
            unit = normals.normals(sample.to_mm(depth[part]), lens[part].astype(np.float32))
            images[sample.NORMAL] = normals.to_bytes(unit)
        suffixes = [f".{name}".encode() for name in (*images, sample.LABEL, sample.FACTS)]
        pixels = zip(*images.values(), strict=True)
        files = zip(*map(png.encode, images.values()), strict=True)
        for number, fact, arrays, pngs in zip(
            numbers[part], facts[part], pixels, files, strict=True
        ):
            key, label = sample.KEY % tuple(number), b"%d" % number[0]
            contents = (*pngs, label, _FACTS % (*number, *fact))
            members = tar.record(key, zip(suffixes, contents, strict=True))
            records.append(Record(members, sample.content_digest(key, label, arrays)))
    return records


def _refuse_blank(depth: UInt16Array, numbers: list[list[int]]) -> None:
    farthest = depth.reshape(len(depth), -1).max(1)
    if not farthest.all():
        identity, expression, view = numbers[farthest.argmin()]
        raise DepthgenError(
            f"Identity {identity}, expression {expression}, view {view} came out blank, so its"
            " shard was not written. Check the model with `depthgen info` and the renderer with"
            " `depthgen doctor`."
        )
