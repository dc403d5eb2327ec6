import tarfile
import zlib

import numpy as np
import pytest

from depthgen import Recipe, render_dataset
from depthgen.codec.compress import compress


def check(images, pixel_bytes=2):
    streams = compress(images, pixel_bytes)
    for image, stream in zip(images, streams, strict=True):
        inflater = zlib.decompressobj(-15)
        assert inflater.decompress(stream) == image.tobytes()
        assert inflater.eof
        assert not inflater.unused_data
    return streams


@pytest.mark.parametrize("seed", range(10))
def test_zlib_reads_any_mixture_of_noise_repeats_and_zeros(seed):
    rng = np.random.default_rng(seed)
    for _ in range(60):
        shape = rng.integers(1, 5), rng.integers(1, 12), int(2 ** rng.uniform(0, 11))
        images = rng.integers(0, rng.choice([1, 2, 5, 256]), shape, np.uint8)
        for row in images.reshape(-1, shape[2]):
            left, right = np.sort(rng.integers(0, shape[2] + 1, 2))
            row[: left * rng.integers(2)] = row[right:] = 0
        check(images, int(rng.integers(2, 4)))


def test_a_repeat_at_each_distance_up_to_the_window_and_past_it():
    rng = np.random.default_rng(0)
    for distance in *range(1, 70), *range(4090, 4102), 32768, 40000:
        check(np.resize(rng.integers(1, 256, distance, np.uint8), (1, 1, 2 * distance + 40)))


def test_noise_fits_beside_images_that_made_its_codes_the_longest():
    images = np.ones((300, 16, 65), np.uint8)
    images[-1] = np.random.default_rng(0).integers(2, 256, images.shape[1:])
    assert len(check(images)[-1]) > images[0].size


def test_faces_come_out_about_as_small_as_zlibs_fastest_level(head, tmp_path):
    render_dataset(Recipe(ids=4, expr=2), tmp_path, head)
    with tarfile.open(tmp_path / "000000.tar") as shard:
        streams = [shard.extractfile(m).read()[41:-16] for m in shard if m.name.endswith(".png")]
    theirs = sum(len(zlib.compress(zlib.decompress(stream), 1)) for stream in streams)
    assert sum(map(len, streams)) < 1.1 * theirs
