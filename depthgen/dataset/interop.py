"""For people who read the shards with the stock `webdataset` library."""

import numpy as np

from depthgen.arrays import Float32Array
from depthgen.codec import png
from depthgen.dataset.recipe import MOST_SIZE
from depthgen.dataset.sample import DEPTH, to_mm


def decode_depth(key: str, data: bytes) -> Float32Array | None:
    """A handler for `WebDataset(...).decode(decode_depth, ...)` that gives (H, W) depth in mm.

    Put it first: webdataset's own image decoders clip 16-bit depth to a silhouette.
    """
    if not key.endswith(DEPTH):
        return None
    size = min(int.from_bytes(data[16:20]), MOST_SIZE)  # the width, in the PNG's header
    png.decode(data, steps := np.empty((size, size), np.uint16))
    return to_mm(steps)
