import numpy as np
import pytest
from scipy import stats

from depthgen import portable
from depthgen.portable import Streams


def test_elementary_functions_match_numpy():
    rng = np.random.default_rng(0)
    angles, positive = rng.uniform(-1000, 1000, 5000), np.exp(rng.uniform(-40, 40, 5000))
    assert np.allclose(portable.sin_deg(angles), np.sin(np.radians(angles)), 0, 1e-14)
    assert np.allclose(portable.cos_deg(angles), np.cos(np.radians(angles)), 0, 1e-14)
    assert np.allclose(portable.log(positive), np.log(positive), 1e-14, 1e-14)


def test_bits_are_splitmix64():
    # The generator's published first outputs for the state 1234567.
    assert Streams(np.array([1234567], np.uint64)).bits(2).tolist() == [
        [6457827717110365317, 3203168211198807973]
    ]


def test_draws_follow_their_distributions_and_neighbouring_streams_are_unrelated():
    streams = Streams.seeded(3).child("test", np.arange(4000))
    normal = streams.normal(25)
    assert stats.kstest(streams.uniform(25).ravel(), "uniform").pvalue > 0.01
    assert stats.kstest(normal.ravel(), "norm").pvalue > 0.01
    assert np.abs(np.corrcoef(np.hstack([normal[1:], normal[:-1]]).T) - np.eye(50)).max() < 0.07


@pytest.mark.parametrize("count", [1, 2, 3, 16, 17, 1000, 4097])
def test_permute_is_a_shuffle_with_an_inverse(count):
    streams, places = Streams.seeded(count), np.arange(count)
    shuffled = streams.permute(places, count)
    assert sorted(shuffled) == list(places)
    assert (streams.permute(shuffled, count, inverse=True) == places).all()
    assert count < 1000 or abs(np.corrcoef(shuffled, places)[0, 1]) < 0.1
