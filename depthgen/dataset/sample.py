"""One sample, and its members in a shard. docs/format.md is the specification."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple, NotRequired

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from depthgen._runtime.settings import explain
from depthgen.codec import jpeg, png, tar
from depthgen.errors import DamagedShardError, DepthgenError
from depthgen.sensing.frames import NO_NOSE, Colour, Depth, Frames
from depthgen.synthesis.images import to_mm
from depthgen.synthesis.recipe import MAX_IDENTITIES, MAX_SIZE, Recipe
from depthgen.types import Float32Array, Float64Array, Int64Array, UInt8Array, UInt16Array

KEY = b"%08d_%03d_%03d"
LABEL, METADATA = "cls", "json"
_NPY_HEADER = 128  # bytes, for any array of few dimensions


class Member(NamedTuple):
    """How one output is stored."""

    suffix: str
    dtype: type
    channels: tuple[int, ...] = ()


# By output.
MEMBERS = {
    "depth": Member("depth.png", np.uint16),
    "normal": Member("normal.png", np.uint8, (3,)),
    "rgb": Member("rgb.jpg", np.uint8, (3,)),
    "coefficients": Member("coefficients.npy", np.float32),
    "landmarks": Member("landmarks.npy", np.float32, (68, 4)),
    "parts": Member("parts.png", np.uint8),
    "pncc": Member("pncc.png", np.uint8, (3,)),
    "captured": Member("captured.png", np.uint16),
}
UNHASHED = ("rgb", "coefficients")  # JPEG is lossy, and the coefficients follow from the key


@dataclass(frozen=True, eq=False)
class Sample:
    key: str
    identity: int  # -1 where there is no face; its angles, pose and points are then NaN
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
    landmarks_3d: Float32Array | None = None  # (68, 4) u, v, depth in mm, and 1 if visible
    box: Float64Array | None = None  # left, top, right and bottom of those
    parts: UInt8Array | None = None  # (H, W) numbers that the manifest names
    pncc: UInt8Array | None = None  # (H, W, 3)
    captured: UInt16Array | None = None  # (H, W) as `depth` is
    content: str = "face"  # in a room also `nobody` or `photograph`

    def output(self, name: str) -> Any:
        return getattr(self, _field(name))

    @property
    def captured_mm(self) -> Float32Array | None:
        return None if self.captured is None else to_mm(self.captured)

    @property
    def depth_mm(self) -> Float32Array:
        return to_mm(self.depth)

    def _repr_png_(self) -> bytes:
        """A notebook shows the sample as a picture."""
        from depthgen.dataset.pictures import sample_picture, to_png

        return to_png(sample_picture(self))


def _field(output: str) -> str:
    return "landmarks_3d" if output == "landmarks" else output


def content_digest(key: bytes, label: bytes, images: Iterable[Any]) -> bytes:
    """A shard's `content_sha256` is the hash of these, in the tar's order."""
    digest = hashlib.sha256(b"%s %s\n" % (key, label))
    for image in images:
        digest.update(image)
    return digest.digest()


_Whole = Annotated[int, Field(ge=0, le=MAX_IDENTITIES)]
_Real = Annotated[float, Field(ge=-1e6, le=1e6)]
_Positive = Annotated[float, Field(ge=1e-3, le=1e6)]
_Row = tuple[_Real, _Real, _Real, _Real]
_Pixel = tuple[_Real, _Real]


class Metadata(TypedDict):
    identity: Annotated[int, Field(ge=-1, le=MAX_IDENTITIES)]
    expression: _Whole
    view: _Whole
    yaw_deg: _Real | None
    pitch_deg: _Real | None
    roll_deg: _Real | None
    intrinsics: tuple[_Positive, _Positive, _Real, _Real]
    world_to_camera: tuple[_Row, _Row, _Row] | None
    nose: tuple[_Real, _Real, _Positive] | None
    landmarks: NotRequired[tuple[_Pixel, _Pixel, _Pixel, _Pixel, _Pixel] | None]
    box: NotRequired[_Row | None]
    content: NotRequired[Literal["face", "nobody", "photograph"]]


# What `Frames` hold for a sample with no face. A `Sample` has NaN in the same shapes.
_NO_FACE: dict[str, Any] = {
    "nose": NO_NOSE,
    "world_to_camera": np.eye(3, 4),
    "landmarks": NO_NOSE[0] + np.eye(5, 2),
    "box": np.zeros(4),
}


_PARSER = TypeAdapter(Metadata).validator


def parse_metadata(file: memoryview) -> Metadata:
    try:
        return _PARSER.validate_json(bytes(file))
    except ValidationError as error:
        raise ValueError(explain(error)) from None


class Archive:
    """A tar of samples in memory, which are decoded on demand. Errors name `store` and `name`."""

    def __init__(
        self, data: bytes | memoryview, recipe: Recipe, count: int, store: object, name: str
    ) -> None:
        self._view, self._recipe = memoryview(data), recipe
        self._store, self._name = store, name
        with self._naming_the_shard():
            self._places = tar.index(data, count * (len(recipe.outputs) + 2)).reshape(count, -1, 3)
            self._columns = {name: n for n, name in enumerate(tar.suffixes(data, self._places))}

    def __len__(self) -> int:
        return len(self._places)

    @property
    def bounds(self) -> Int64Array:
        """(N + 1,) where each sample starts in the tar, and where the last one ends."""
        return np.append(self._places[:, 0, 0], self._places[-1, -1, 2])

    def sample(self, place: int) -> Sample:
        with self._naming_the_shard():
            rows = self._places[place, None]
            name = self._view[rows[0, 0, 0] : rows[0, 0, 1]]
            key = str(name, "utf-8").partition(".")[0]
            fields: dict[str, Any] = {
                name: np.multiply(_NO_FACE.get(name, 0), np.nan)
                if value is None
                else np.array(value)
                if isinstance(value, tuple)
                else value
                for name, value in parse_metadata(*self._files(rows, METADATA)).items()
            }
            for output in self._recipe.outputs:
                fields[_field(output)] = self._decode(rows, output)[0]
        return Sample(key, **fields)

    def frames(self, places: Iterable[int], colour: bool = False) -> tuple[Frames, Int64Array]:
        """Some samples as frames, and their (N, 3) identities, expressions and views."""
        if colour and "rgb" not in self._recipe.outputs:
            raise DepthgenError("This dataset has no colour. Render one with --outputs depth,rgb.")
        with self._naming_the_shard():
            rows = self._places[list(places)]
            metadata: list[Any] = list(map(parse_metadata, self._files(rows, METADATA)))

            def column(name: str) -> Float32Array:
                return np.array([one[name] or _NO_FACE[name] for one in metadata], np.float32)

            mm, pose = to_mm(self._decode(rows, "depth")), column("world_to_camera")
            frames = Frames(
                Depth(mm, column("intrinsics"), column("nose"), pose[..., :3]),
                Colour(self._decode(rows, "rgb"), column("landmarks")) if colour else None,
            )
        return frames, np.array([(m["identity"], m["expression"], m["view"]) for m in metadata])

    def _files(self, rows: Int64Array, suffix: str) -> list[memoryview]:
        spans = rows[:, self._columns[suffix], ::2].tolist()
        return [self._view[header + tar.BLOCK : end] for header, end in spans]

    def _decode(self, rows: Int64Array, output: str) -> Any:
        """One output of several samples, stacked."""
        member = MEMBERS[output]
        files = self._files(rows, member.suffix)
        if member.suffix.endswith(".npy"):
            values = np.array([np.frombuffer(file[_NPY_HEADER:], "<f4") for file in files])
            return values.reshape(len(files), *member.channels or [-1])
        images: Any = np.empty((len(files), *self._recipe.shape, *member.channels), member.dtype)
        for file, image in zip(files, images, strict=True):
            (png if member.suffix.endswith(".png") else jpeg).decode(file, image)
        return images

    @contextmanager
    def _naming_the_shard(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, LookupError, TypeError) as error:
            problem = f"cannot be decoded ({error})"
            raise DamagedShardError(self._store, self._name, problem) from error


def decode_depth(key: str, data: bytes) -> Float32Array | None:
    """A handler for `WebDataset(...).decode(decode_depth, ...)`: depth and `captured` in mm.

    Put it first: webdataset's own image decoders clip 16-bit depth to a silhouette.
    """
    if not key.endswith((MEMBERS["depth"].suffix, MEMBERS["captured"].suffix)):
        return None
    width, height = (min(int.from_bytes(data[at : at + 4]), MAX_SIZE) for at in (16, 20))
    png.decode(data, steps := np.empty((height, width), np.uint16))
    return to_mm(steps)
