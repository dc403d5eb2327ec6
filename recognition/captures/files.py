"""Reads one picture or scan, and the record that every reader of real captures makes of them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

import depthgen
from depthgen import Depth, DepthgenError, NoFaceError, RawDepth
from depthgen.types import Float32Array, UInt8Array
from recognition.captures.camera import StatedCamera

_SCANS_KEPT = 1024


class RawColour(NamedTuple):
    rgb: UInt8Array  # (H, W, 3)
    landmarks: Float32Array | None = None  # (5, 2); if not known they are detected


@dataclass(frozen=True, eq=False)
class Record:
    """One capture. Its files are read only when `depth` or `colour` is called."""

    where: str  # for messages: a row or a file
    identity: str
    roles: tuple[str, ...]
    subset: str = "all"
    is_neutral: bool = False
    depth: Callable[[], RawDepth | Depth] | None = None  # a `Depth` if it has no metric scale
    colour: Callable[[], RawColour] | None = None
    camera: StatedCamera | None = None  # if its depth is a frame that a user described

    @contextmanager
    def naming_errors(self) -> Iterator[None]:
        try:
            yield
        except (DepthgenError, OSError) as error:
            kind = NoFaceError if isinstance(error, NoFaceError) else DepthgenError
            said = str(error).rstrip(".")
            raise kind(
                f"{said}." if said.startswith(self.where) else f"{self.where}: {said}."
            ) from error


def is_visible(path: Path) -> bool:
    return not path.name.startswith(".") and path.name != "__MACOSX"


def listed(folder: Path, suffixes: tuple[str, ...] | None = None) -> list[Path]:
    """The files in a folder with these suffixes, or with none given, its folders."""
    found = filter(is_visible, sorted(folder.iterdir()))
    return [p for p in found if (p.suffix.lower() in suffixes if suffixes else p.is_dir())]


def read_colour(path: Path, landmarks: Float32Array | None = None) -> RawColour:
    picture = depthgen.read_picture(path)
    if picture.mode.startswith(("I", "F")):
        raise DepthgenError(f"{path} looks like depth, not colour: it has 16 or more bits a pixel")
    return RawColour(np.asarray(picture.convert("RGB")), landmarks)


def is_scan(path: Path) -> bool:
    return path.suffix.lower() in depthgen.SCAN_SUFFIXES


def read_depth(
    path: Path, camera: StatedCamera, nose: tuple[float, float] | None = None
) -> RawDepth:
    """A depth frame, a mesh or a point cloud."""
    if is_scan(path):
        return _read_scan(path, camera.unit_mm, path.exists() and path.stat().st_ctime_ns)
    mm = depthgen.read_depth(path, camera.unit, camera.size)
    lens = camera.lens((mm.shape[1], mm.shape[0]))
    return RawDepth(mm, lens[0], nose, lens)


def read_unscaled_depth(path: Path, focal_px: float) -> RawDepth | Depth:
    """Millimetres if the picture has 16 bits, and otherwise grey levels with no scale."""
    if depthgen.holds_depth(path):
        return read_depth(path, StatedCamera(fx=focal_px))
    grey = np.asarray(depthgen.read_picture(path).convert("L"), np.float32)
    height, width = grey.shape
    middle = grey[height // 3 : height - height // 3, width // 3 : width - width // 3]
    if not grey.any():
        raise DepthgenError("its depth has no readings")
    # The middle of a cropped face is its nearest part, which tells whether near is bright.
    is_near_bright = middle.any() and np.median(middle[middle > 0]) > np.median(grey[grey > 0])
    levels = np.where(grey > 0, 256 - grey, 0) if is_near_bright else grey
    centre = np.array([[(width - 1) / 2, (height - 1) / 2]])
    return Depth(levels[None], np.c_[1, 1, centre], np.c_[centre, 1], is_metric=False)


@lru_cache(_SCANS_KEPT)
def _read_scan(path: Path, unit_mm: float | None, changed_at: int) -> RawDepth:
    """Searching a scan is slow, and training reads each many times."""
    vertices, triangles = depthgen.read_scan(path)
    try:
        return depthgen.view_scan(vertices, triangles, unit_mm)
    except DepthgenError as error:
        raise DepthgenError(f"{path}: {error}") from None
