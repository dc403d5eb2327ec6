"""Turns rendered samples into their files, and those into a tar."""

from collections.abc import Iterable, Sequence
from functools import cache
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np

from depthgen.codec import jpeg, png, tar, text
from depthgen.codec.files import Files
from depthgen.dataset import sample
from depthgen.synthesis.images import Images
from depthgen.synthesis.sampler import Sampler, Shots
from depthgen.synthesis.views import CONTENTS, FACE
from depthgen.types import Int64Array


class Encoded(NamedTuple):
    """A few samples."""

    rows: slice  # of their batch
    keys: Files
    members: dict[str, Files]  # by suffix
    sizes: Int64Array  # in a tar
    digests: list[bytes]


def encode(
    sampler: Sampler, shots: Shots, developed: Iterable[tuple[slice, Images]]
) -> list[Encoded]:
    """N faces from V views, as N * V samples."""
    outputs, numbers = sampler.recipe.outputs, shots.numbers.reshape(-1, 3)
    keys = text.fill(sample.KEY, [numbers])
    labels = text.fill(b"%d", [np.where(shots.contents.ravel() == FACE, numbers[:, 0], -1)])
    names = list(zip(keys.contents(), labels.contents(), strict=True))
    hashed = [name for name in outputs if name not in sample.UNHASHED]
    parts, boxes = [], []
    for rows, made in developed:
        pixels = zip(names[rows], zip(*(made[name] for name in hashed), strict=True), strict=True)
        digests = [sample.content_digest(*name, arrays) for name, arrays in pixels]
        members = {sample.MEMBERS[name].suffix: _files(name, made[name]) for name in outputs}
        parts.append((rows, members, digests))
        boxes += [made["box"]] if "box" in made else []
    metadata = _metadata(sampler, shots, boxes)
    for rows, members, _ in parts:
        members |= {sample.LABEL: labels.some(rows), sample.METADATA: metadata.some(rows)}
    return [Encoded(rows, keys.some(rows), files, tar.sizes(files), d) for rows, files, d in parts]


def pack(parts: Sequence[tuple[Int64Array, Encoded]]) -> tuple[memoryview, Int64Array, bytes]:
    """A tar with each sample at its given place, its (N + 1,) bounds, and the digests in order."""
    order = np.argsort(np.concatenate([places for places, _ in parts]))
    bounds = np.cumsum(np.r_[0, np.concatenate([part.sizes for _, part in parts])[order]])
    data = np.empty(bounds[-1] + len(tar.END), np.uint8)
    data[bounds[-1] :] = 0
    for places, part in parts:
        tar.place(part.keys, part.members, bounds[places], data)
    digests = [digest for _, part in parts for digest in part.digests]
    return data.data.toreadonly(), bounds, b"".join(map(digests.__getitem__, order.tolist()))


def _metadata(sampler: Sampler, shots: Shots, boxes: list[Any]) -> Files:
    recipe, contents = sampler.recipe, shots.contents.ravel()
    numbers, lenses = shots.numbers.reshape(-1, 3), shots.cameras.lenses.reshape(-1, 4)
    columns = [numbers, shots.angles_deg, lenses, shots.cameras.world_to_camera, shots.nose]
    columns += [sampler.landmarks(shots)] if "rgb" in recipe.outputs else []
    columns += [np.concatenate(boxes)] if boxes else []
    with_face, without = _templates("rgb" in recipe.outputs, bool(boxes), recipe.scene == "room")
    files = text.fill(with_face, [column.reshape(len(numbers), -1) for column in columns])
    if (contents == FACE).all():
        return files
    texts = files.contents()
    for row in np.flatnonzero(contents != FACE):
        known = *numbers[row, 1:].tolist(), *lenses[row].tolist()
        texts[row] = without % (*known, CONTENTS[contents[row]].encode())
    return Files.joined(texts)


@cache
def _templates(has_colour: bool, has_box: bool, is_room: bool) -> tuple[bytes, bytes]:
    """The JSON of a sample with a face, and of one without, which has the same keys.

    Fixed decimals keep the bytes the same in every Python, and a plain file within one tar block.
    """
    fields = {
        **dict.fromkeys(["identity", "expression", "view"], "%d"),
        **dict.fromkeys(["yaw_deg", "pitch_deg", "roll_deg"], "%.4f"),
        "intrinsics": "[%a,%a,%a,%a]",
        "world_to_camera": f"[{','.join(['[%.8f,%.8f,%.8f,%.5f]'] * 3)}]",
        "nose": "[%.3f,%.3f,%.3f]",
        **({"landmarks": f"[{','.join(['[%.2f,%.2f]'] * 5)}]"} if has_colour else {}),
        **({"box": "[%.2f,%.2f,%.2f,%.2f]"} if has_box else {}),
        **({"content": '"face"'} if is_room else {}),
    }
    empty = dict.fromkeys(fields, "null") | {"identity": "-1", "content": '"%s"'}
    empty |= {key: fields[key] for key in ("expression", "view", "intrinsics")}
    with_face, without = (
        ",".join(f'"{key}":{text}' for key, text in one.items()) for one in (fields, empty)
    )
    return f"{{{with_face}}}".encode(), f"{{{without}}}".encode()


def _files(output: str, arrays: Any) -> Files:
    suffix = sample.MEMBERS[output].suffix
    if not suffix.endswith(".npy"):
        return png.encode(arrays) if suffix.endswith(".png") else Files.joined(jpeg.encode(arrays))
    np.save(first := BytesIO(), arrays[0])
    header = first.getvalue()[: -arrays[0].nbytes]
    return Files.joined([header + array.tobytes() for array in arrays])
