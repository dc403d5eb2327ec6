"""Colour pictures."""

from io import BytesIO

import numpy as np
from PIL import Image

from depthgen.arrays import UInt8Array

_QUALITY = 92


def encode(images: UInt8Array) -> list[bytes]:
    """(N, H, W, 3) pictures to JPEG files. Colour keeps full resolution, to stay registered."""
    files = [BytesIO() for _ in images]
    for image, file in zip(images, files, strict=True):
        Image.fromarray(image).save(file, "JPEG", quality=_QUALITY, subsampling=0)
    return [file.getvalue() for file in files]


def decode(file: bytes | memoryview) -> UInt8Array:
    try:
        return np.asarray(Image.open(BytesIO(file), formats=["JPEG"]))
    except OSError as error:
        raise ValueError(f"damaged JPEG ({error})") from error
