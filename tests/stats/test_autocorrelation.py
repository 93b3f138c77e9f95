import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from tilingqc.stats import compute_autocorrelations

PROBE_COUNT = 100_000


@given(coefficient=st.floats(0, 0.8), missing_fraction=st.floats(0, 0.4), seed=st.integers(0, 99))
def test_ar1_autocorrelation_is_a_power_of_the_coefficient(coefficient, missing_fraction, seed):
    rng = np.random.default_rng(seed)
    innovations = rng.normal(size=(2, PROBE_COUNT))
    series = 5 + lfilter([1], [1, -coefficient], innovations).astype(np.float32)
    series[rng.random(series.shape) < missing_fraction] = np.nan
    pair_masks = {lag: rng.random(PROBE_COUNT - lag) < 0.8 for lag in (1, 3)}
    expected = np.array([[coefficient, coefficient**3]] * 2)
    assert compute_autocorrelations(series, pair_masks) == pytest.approx(expected, abs=0.04)
