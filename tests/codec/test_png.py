import io

import numpy as np
import pytest
from PIL import Image

from depthgen.codec import png


@pytest.mark.parametrize("seed", range(12))
def test_pillow_and_decode_read_what_encode_writes(seed):
    rng = np.random.default_rng(seed)
    dtype, channels = [(np.uint16, ()), (np.uint8, (3,))][seed % 2]
    images = rng.integers(
        0, np.iinfo(dtype).max + 1, (3, *rng.integers(1, 200, 2), *channels), dtype
    )
    images[1] *= rng.random(images[1].shape) < 0.1
    images[2] = 2
    for image, file in zip(images, png.encode(images).contents(), strict=True):
        Image.open(io.BytesIO(file)).verify()
        assert (np.array(Image.open(io.BytesIO(file))) == image).all()
        png.decode(file, decoded := np.empty_like(image))
        assert (decoded == image).all()


def test_decode_never_returns_wrong_pixels():
    rng = np.random.default_rng(0)
    image = rng.integers(0, 50, (16, 16), np.uint16)
    (file,), refused = png.encode(image[None]).contents(), 0
    for bit in rng.integers(0, 8 * len(file), 500):
        damaged = bytearray(file)
        damaged[bit // 8] ^= 1 << bit % 8
        try:
            png.decode(bytes(damaged), decoded := np.empty_like(image))
            assert (decoded == image).all()
        except ValueError:
            refused += 1
    assert refused > 400
