import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from idadv.stats import rate_interval, wilson


@given(st.integers(1, 500), st.floats(0, 1))
def test_wilson_is_scipys(trials, share):
    successes = round(share * trials)
    assert wilson(successes, trials) == pytest.approx(
        tuple(binomtest(successes, trials).proportion_ci(method="wilson"))
    )


def test_views_that_fail_together_count_as_one_mesh():
    meshes = np.repeat(np.arange(25), 40)
    assert rate_interval(meshes < 10, meshes) == pytest.approx((0.2, 0.6), abs=0.041)
    assert rate_interval(meshes < 10) == pytest.approx((0.37, 0.43), abs=0.002)
