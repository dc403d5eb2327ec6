import numpy as np
import pytest

from depthgen.codec.text import fill


@pytest.mark.parametrize("seed", range(5))
def test_it_writes_what_pythons_own_formatting_does(seed):
    rng = np.random.default_rng(seed)
    real = rng.normal(size=(300, 3)) * 10.0 ** rng.integers(-10, 7, (300, 3))
    real[:4] = np.array([0, -0.0, 999.99999, -10])[:, None]
    whole = rng.integers(0, 10 ** rng.integers(1, 10, (300, 2))) - (1, 0)
    template = b'{"a":[%.3f,%.8f],"b":%a}%d_%03d'
    rows = np.column_stack([real[:, 0].round(3), real[:, 1].round(8), real[:, 2], whole]) + 0.0
    assert fill(template, [real, whole]).contents() == [template % tuple(r) for r in rows.tolist()]


@pytest.mark.parametrize("number", [np.nan, np.inf, 1e12])
def test_a_number_that_it_cannot_write_is_refused(number):
    with pytest.raises(ValueError, match="too large"):
        fill(b"%.8f", [np.array([number])])
