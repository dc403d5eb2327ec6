"""The one type that carries images, rendered or real, to a network."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from depthgen._runtime.arrays import as_array, checked_array
from depthgen.errors import DepthgenError
from depthgen.sensing.sensors import DEFAULT_FOCAL_PX, MAX_SIDE
from depthgen.types import BoolArray, Float32Array, Float64Array, Int64Array, UInt8Array

NO_NOSE = (-1e5, -1e5, 1000.0)  # of a frame with no face: so far outside that any crop is empty
_MAX_VALUE = 1e6
_NO_READING = 65535


def _check_range(name: str, values: Float32Array, low: float = -_MAX_VALUE) -> None:
    if not ((values >= low) & (values <= _MAX_VALUE)).all():
        raise DepthgenError(f"{name} must be numbers from {low:g} to {_MAX_VALUE:g}.")


@dataclass(frozen=True, eq=False)
class Depth:
    mm: Float32Array  # (N, H, W); 0 is no reading
    intrinsics: Float32Array  # (N, 4) fx, fy, cx, cy
    nose: Float32Array  # (N, 3) u, v and depth of the nose tip
    head_to_camera: Float32Array | None = None  # (N, 3, 3) rotations, as rendered or as found
    is_metric: bool = True  # if not, the values only say what is farther
    # (N,) how often the picture must be turned anticlockwise for a face that was found to stand up.
    quarter_turns: Int64Array | None = None

    def __post_init__(self) -> None:
        count, *sides = checked_array(self, "mm", np.float32, ("N", "H", "W")).shape
        if not 1 <= min(sides) <= max(sides) <= MAX_SIDE:
            raise DepthgenError(f"Depth is {sides[1]} x {sides[0]}; a side may be 1 to {MAX_SIDE}.")
        _check_range("The intrinsics", checked_array(self, "intrinsics", np.float32, (count, 4)))
        _check_range("The noses", checked_array(self, "nose", np.float32, (count, 3)))
        _check_range("The focal lengths", self.intrinsics[:, :2], 1e-3)
        _check_range("The noses' depths", self.nose[:, 2], 1e-3)
        if self.head_to_camera is not None:
            _check_range("Poses", checked_array(self, "head_to_camera", np.float32, (count, 3, 3)))
        if self.quarter_turns is not None:
            checked_array(self, "quarter_turns", np.int64, (count,))

    @property
    def has_face(self) -> BoolArray:
        return self.nose[:, 0] != NO_NOSE[0]

    @property
    def turns(self) -> Int64Array:
        return (
            np.zeros(len(self.mm), np.int64) if self.quarter_turns is None else self.quarter_turns
        )

    @property
    def tips_mm(self) -> Float64Array:
        """(N, 3) the noses in the camera's frame."""
        lens, nose = self.intrinsics.astype(float), self.nose.astype(float)
        rays = np.column_stack([(nose[:, :2] - lens[:, 2:]) / lens[:, :2], np.ones(len(nose))])
        return rays * nose[:, 2:]

    @property
    def poses(self) -> Float64Array:
        """(N, 3, 4) from each head's frame, with its nose tip as the origin, to the camera's."""
        assert self.head_to_camera is not None
        return np.concatenate([self.head_to_camera, self.tips_mm[..., None]], 2)


@dataclass(frozen=True, eq=False)
class Colour:
    rgb: UInt8Array  # (N, H, W, 3)
    # (N, 5, 2) u, v: the subject's right eye, left eye, nose tip, right and left mouth corner.
    landmarks: Float32Array

    def __post_init__(self) -> None:
        count = len(checked_array(self, "rgb", np.uint8, ("N", "H", "W", 3)))
        _check_range("The landmarks", checked_array(self, "landmarks", np.float32, (count, 5, 2)))
        if count and not (self.rgb.size and np.ptp(self.landmarks, axis=1).any(1).all()):
            raise DepthgenError("A picture is empty, or its five landmarks are all one point.")


@dataclass(frozen=True, eq=False)
class Frames:
    """N captures of one size. A rendered pair is registered; a real one need not be."""

    depth: Depth | None = None
    colour: Colour | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.depth, Depth | None) and isinstance(self.colour, Colour | None)):
            raise DepthgenError("Frames hold a Depth and a Colour. See Frames.from_depth.")
        if self.depth and self.colour and len(self.depth.mm) != len(self.colour.rgb):
            raise DepthgenError(
                f"There are {len(self.depth.mm)} depth images and {len(self.colour.rgb)} pictures."
            )

    @classmethod
    def from_depth(
        cls,
        depth_mm: ArrayLike,
        focal_px: float = DEFAULT_FOCAL_PX,
        nose: ArrayLike | None = None,
        intrinsics: ArrayLike | None = None,
        name: str = "The frame",
    ) -> "Frames":
        """Frames from a camera's (H, W) or (N, H, W) depth, each with its nearest face found.

        0, NaN, infinity and 65535 are no reading. `intrinsics` are fx, fy, cx and cy; with only
        `focal_px`, the principal point is the middle. `nose` is each tip's pixel (u, v), if it is
        known. Errors use the `name`. A frame with nobody in it is none: see `Depth.has_face`.
        """
        from depthgen.sensing.locating import face_at, find_faces, main_face

        shape = ("H", "W") if np.ndim(depth_mm) == 2 else ("N", "H", "W")
        mm = as_array(depth_mm, "depth_mm", np.float32, shape)
        pixels = None if nose is None else as_array(nose, "nose", np.float64, (*mm.shape[:-2], 2))
        mm = mm[None] if mm.ndim == 2 else mm
        mm = np.where((mm > 0) & (mm < _NO_READING), mm, np.float32(0))
        if intrinsics is None:
            intrinsics = focal_px, focal_px, (mm.shape[2] - 1) / 2, (mm.shape[1] - 1) / 2
        lens, noses, heads = (
            np.repeat([value], len(mm), 0).astype(np.float32)
            for value in (as_array(intrinsics, "intrinsics", np.float32, (4,)), NO_NOSE, np.eye(3))
        )
        turns = np.zeros(len(mm), np.int64)
        Depth(mm, lens, noses)  # which checks them
        for number, image in enumerate(mm):
            try:
                if pixels is None:
                    face = main_face(find_faces(image, lens[number]))
                else:
                    u, v = pixels.reshape(-1, 2)[number].tolist()
                    face = face_at(image, lens[number], (u, v))
            except DepthgenError as error:
                which = f"{name} at {number}" if len(mm) > 1 else name
                raise DepthgenError(f"{which}: {error}.") from None
            if face:
                noses[number], heads[number] = face.nose, face.head_to_camera
                turns[number] = face.quarter_turns
        return cls(Depth(mm, lens, noses, heads, quarter_turns=turns))

    @classmethod
    def concatenate(cls, parts: "list[Frames]") -> "Frames":
        """Smaller images are padded with zeros on the right and below."""

        def join(arrays: list[Any]) -> Any:
            shape = np.max([array.shape for array in arrays], 0)
            padded = (
                np.pad(a, [(0, 0), *((0, n) for n in shape[1:] - a.shape[1:])]) for a in arrays
            )
            return np.concatenate(list(padded))

        def whole(pieces: list[Any]) -> Any:
            if not all(pieces):
                return None
            joined: dict[str, Any] = {}
            for name in vars(pieces[0]):
                arrays = [vars(one)[name] for one in pieces]
                if any(isinstance(array, np.ndarray) for array in arrays):
                    if name == "quarter_turns":
                        arrays = [one.turns for one in pieces]
                    joined[name] = None if any(a is None for a in arrays) else join(arrays)
            return replace(pieces[0], **joined)

        return cls(whole([one.depth for one in parts]), whole([one.colour for one in parts]))

    def __len__(self) -> int:
        return len(self.depth.mm) if self.depth else len(self.colour.rgb) if self.colour else 0

    def __getitem__(self, rows: int | slice | ArrayLike) -> "Frames":
        """Some of the frames. One number gives `Frames` of one."""
        chosen: Any = [rows] if isinstance(rows, int | np.integer) else rows

        def cut(part: Any) -> Any:
            arrays = {name: x for name, x in vars(part).items() if isinstance(x, np.ndarray)}
            return replace(part, **{name: x[chosen] for name, x in arrays.items()})

        return Frames(self.depth and cut(self.depth), self.colour and cut(self.colour))
