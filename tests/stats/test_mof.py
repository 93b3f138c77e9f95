import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import median_abs_deviation

from tilingqc.stats import mof


@st.composite
def draw_log_values(draw):
    """Draw correlated arrays of 300 probes, of which the first has a MAD of 0."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    array_count, missing_fraction = draw(st.integers(3, 20)), draw(st.sampled_from([0, 0.2]))
    errors = rng.standard_t(3, (array_count, 300)) / 3
    values = (9 + rng.normal(size=300) + errors).astype(np.float32)
    values[1:][rng.random((array_count - 1, 300)) < missing_fraction] = np.nan
    values[:, 0] = 9
    return values


@given(values=draw_log_values())
def test_pairwise_and_mean_correlations_match_pandas(values):
    expected = pd.DataFrame(values.T, dtype=float).corr()
    correlations = mof.compute_pairwise_correlations(values)
    np.testing.assert_allclose(correlations, expected, atol=2e-5)
    expected_means = (expected.sum() - 1) / (len(values) - 1)
    means = mof.compute_mean_correlations(correlations)
    np.testing.assert_allclose(means, expected_means, atol=2e-5)


@given(values=draw_log_values(), z_threshold=st.sampled_from([2, 3]))
def test_outlier_percents_match_scipy_resistant_z_scores(values, z_threshold):
    robust_sds = median_abs_deviation(values, scale="normal", nan_policy="omit")
    deviations = np.abs(values - np.nanmedian(values, axis=0))
    is_outlier = (deviations > z_threshold * robust_sds) & (robust_sds > 0)
    expected = 100 * is_outlier.sum(axis=1) / np.isfinite(values).sum(axis=1)
    percents = mof.compute_outlier_percents(
        values, mof.compute_resistant_scale(values), z_threshold
    )
    np.testing.assert_allclose(percents, expected)


@given(st.lists(st.sampled_from([-1.0, 0.0, 2.5, 7.0, np.inf, np.nan]), min_size=1))
def test_ranks_match_pandas_with_ties_and_nan(scores):
    expected = pd.Series(scores).rank(method="first", ascending=False)
    np.testing.assert_array_equal(mof.compute_ranks(np.array(scores)), expected)


def test_joint_ranks_follow_the_worse_rank_and_then_the_better():
    joint_ranks = mof.compute_joint_ranks(np.array([1, 2, 3, 4.0]), np.array([4, 2, 1, 3.0]))
    assert joint_ranks.tolist() == [3, 1, 2, 4]
