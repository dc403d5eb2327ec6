"""Reads a camera's pictures and depth frames."""

import logging
import math
import sys
import threading
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from depthgen.errors import DepthgenError
from depthgen.sensing.sensors import MAX_SIDE
from depthgen.types import Float32Array

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".webp")
_MAX_PIXELS = 80_000_000
_MAX_METRES = 15  # no frame in millimetres is this near, and no face in metres this far
_NO_READING = 65535
_ONE_AT_A_TIME = threading.Lock()
_FLIPS = {2: (1,), 3: (0, 1), 4: (0,), 6: (1,), 7: (0, 1), 8: (0,)}  # by TIFF orientation


def read_picture(path: Path) -> Image.Image:
    """Turned the right way up."""
    try:
        # Named formats only: Pillow hands some others to outside programs.
        with Image.open(path, formats=["PNG", "JPEG", "BMP", "TIFF", "PPM", "WEBP"]) as picture:
            if picture.width * picture.height > _MAX_PIXELS:
                raise DepthgenError(f"{path} has over {_MAX_PIXELS:,} pixels")
            return ImageOps.exif_transpose(picture)
    except FileNotFoundError:
        raise DepthgenError(f"{path} is missing") from None
    except (OSError, ValueError, SyntaxError, MemoryError, Image.DecompressionBombError) as error:
        raise DepthgenError(f"{path} is damaged or not a picture ({error!r})") from error


def _sized(shape: tuple[int, ...]) -> None:
    """Before any pixel is decoded."""
    if max(shape, default=0) > MAX_SIDE or math.prod(shape) > 4 * MAX_SIDE**2:
        raise DepthgenError(f"is over {MAX_SIDE} pixels wide or high, or holds many frames")


def _png_or_pgm(path: Path) -> Any:
    """Pillow would cut three channels down to 8 bits, and stretch a PGM's values."""
    import cv2

    with Image.open(path, formats=["PNG", "PPM"]) as picture:
        _sized(picture.size)
    values = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR)
    if values is None:
        raise ValueError("its pixels cannot be decoded")
    return values


def _tiff(path: Path) -> Any:
    import tifffile

    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    with tifffile.TiffFile(path) as file:
        _sized(file.series[0].shape)
        page = file.pages.first
        _sized(page.chunks)
        values = np.squeeze(file.asarray(maxworkers=1))
        if values.ndim == 3 and len(values) <= 4:
            values = np.moveaxis(values, 0, -1)
        orientation = page.tags.valueof("Orientation", 1)
    return np.flip(
        values.swapaxes(0, 1) if orientation > 4 else values, _FLIPS.get(orientation, ())
    )


def _exr(path: Path) -> Any:
    import OpenEXR

    for part in OpenEXR.File(str(path), header_only=True).parts:
        low, high = (corner.astype(int) for corner in part.header["dataWindow"])
        _sized((*(high - low + 1), len(part.header["channels"]) // 4))
    with _ONE_AT_A_TIME, redirect_stdout(sys.stderr):  # its warnings would spoil a command's JSON
        channels = OpenEXR.File(str(path), separate_channels=True).channels()
    named = [name for name in channels if {"z", "depth"} & set(name.lower().split("."))]
    return np.dstack([channels[n].pixels for n in named[:1] or channels if n.upper() != "A"])


_READERS: dict[str, Callable[[Path], Any]] = {
    ".png": _png_or_pgm,
    ".pgm": _png_or_pgm,
    ".tif": _tiff,
    ".tiff": _tiff,
    ".exr": _exr,
    ".npy": lambda path: np.lib.format.open_memmap(path, "r"),
}
DEPTH_SUFFIXES = (*_READERS, ".raw")


def _values(path: Path) -> Any:
    """Equal channels count as one."""
    if not path.is_file():
        raise DepthgenError(f"{path} is missing")
    try:
        values = np.squeeze(_READERS[path.suffix.lower()](path))
        _sized(values.shape)
    except DepthgenError as error:
        raise DepthgenError(f"{path} {error}") from None
    except Exception as error:  # each library passes on whatever its parser raises
        raise DepthgenError(f"{path} is damaged, or not what its name says ({error!r})") from error
    if values.ndim == 3 and values.shape[2] in (3, 4) and values.dtype.kind in "uif":
        first = values[..., 0]
        if all(np.array_equal(first, values[..., n], equal_nan=True) for n in (1, 2)):
            return first
    return values


def holds_depth(path: Path) -> bool:
    """Whether a file has one channel of more than 8 bits. A damaged one may well have."""
    suffix = path.suffix.lower()
    if suffix not in PICTURE_SUFFIXES or suffix not in DEPTH_SUFFIXES:
        return suffix in DEPTH_SUFFIXES
    try:
        if suffix == ".png":  # its header mostly tells
            with path.open("rb") as file:
                header = file.read(26)
            if header[12:16] == b"IHDR" and header[24:] not in (b"\x10\x02", b"\x10\x06"):
                return header[24:25] == b"\x10"
        values = _values(path)
    except (DepthgenError, OSError):
        return not _is_photograph(path)
    return bool(values.ndim == 2 and values.itemsize > 1)


def _is_photograph(path: Path) -> bool:
    try:
        return not read_picture(path).mode.startswith(("I", "F"))
    except DepthgenError:
        return False


def read_depth(
    path: Path, unit_mm: float = 1.0, size: tuple[int, int] | None = None
) -> Float32Array:
    """(H, W) millimetres, with 0 for no reading. A `.raw` file needs its width and height."""
    if path.suffix.lower() == ".raw":
        return as_depth(_raw(path, unit_mm, size), unit_mm, str(path))
    if path.suffix.lower() in PICTURE_SUFFIXES and not holds_depth(path):
        read_picture(path)  # it may be missing or damaged
        raise DepthgenError(
            f"{path} is a colour or an 8-bit picture, which cannot hold depth in millimetres"
        )
    if path.suffix.lower() not in _READERS:
        raise DepthgenError(f"{path} is no depth frame: those end in {', '.join(DEPTH_SUFFIXES)}")
    return as_depth(_values(path), unit_mm, str(path))


def _raw(path: Path, unit_mm: float, size: tuple[int, int] | None) -> Any:
    """Little-endian: 16-bit integers or 32-bit floats, or in metres, 16-bit floats."""
    if size is None:
        raise DepthgenError(
            f"{path} has no header to give its size, so name its camera with --sensor"
        )
    if not path.is_file():
        raise DepthgenError(f"{path} is missing")
    each, rest = divmod(path.stat().st_size, size[0] * size[1])
    if rest or each not in (2, 4):
        raise DepthgenError(
            f"{path} has {path.stat().st_size:,} bytes, which is not one frame of {size[0]} x"
            f" {size[1]} at 2 or 4 bytes a pixel"
        )
    kind = "<f4" if each == 4 else "<f2" if unit_mm == 1000 else "<u2"
    return np.fromfile(path, kind).reshape(size[::-1])


def as_depth(values: np.ndarray, unit_mm: float, name: str) -> Float32Array:
    """Small floats can only be metres, and whole numbers never are."""
    if values.ndim != 2 or values.dtype.kind not in "uif" or not values.size:
        raise DepthgenError(f"{name} is {values.shape} of {values.dtype}, and not one depth frame")
    if max(values.shape) > MAX_SIDE:
        raise DepthgenError(f"{name} is over {MAX_SIDE} pixels wide or high")
    with np.errstate(over="ignore", invalid="ignore"):
        floats = values.astype(np.float32)
    floats = np.where(
        (floats > 0) & (floats < 1e9) & (floats != _NO_READING), floats, np.float32(0)
    )
    some = floats[::3, ::3]
    if values.dtype.kind == "f" and some.any() and np.percentile(some[some > 0], 2) < _MAX_METRES:
        unit_mm = 1000 if unit_mm <= 1 else unit_mm
    elif unit_mm == 1000:
        unit_mm = 1
    return floats * np.float32(unit_mm)
