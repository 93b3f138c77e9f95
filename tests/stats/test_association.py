import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import orth
from scipy.stats import contingency

from tests import oracles
from tilingqc import stats

SEEDS = st.integers(0, 999)


@given(seed=SEEDS, level_count=st.integers(2, 4))
def test_permanova_r_squared_matches_the_sums_of_squares(seed, level_count):
    labels = np.arange(24) % level_count
    points = np.random.default_rng(seed).normal(size=(24, 5)) + labels[:, None]
    group_means = np.array([points[labels == label].mean(axis=0) for label in range(level_count)])
    within_squares = ((points - group_means[labels]) ** 2).sum()
    total_squares = ((points - points.mean(axis=0)) ** 2).sum()
    r_squared, _ = stats.run_permanova(points @ points.T, np.eye(level_count)[labels], 0)
    np.testing.assert_allclose(r_squared, 1 - within_squares / total_squares, atol=1e-4)


def test_permanova_false_positive_rate_is_near_alpha():
    rng, design = np.random.default_rng(0), np.eye(3)[np.arange(15) % 3]
    p_values = [
        stats.run_permanova(np.corrcoef(rng.normal(size=(15, 40))), design, seed)[1]
        for seed in range(300)
    ]
    assert 0.02 < np.mean(np.array(p_values) <= 0.05) < 0.08


@given(seed=SEEDS, level_count=st.integers(2, 4))
def test_cramers_v_matches_scipy(seed, level_count):
    first, second = np.arange(24) % level_count, np.random.default_rng(seed).permutation(24) % 3
    strength, _ = stats.compute_cramers_v(np.eye(level_count)[first], np.eye(3)[second], 0)
    expected = contingency.association(contingency.crosstab(first, second).count)
    np.testing.assert_allclose(strength, expected, atol=2e-3)


@given(st.lists(st.integers(0, 4), min_size=2, max_size=20))
def test_basis_of_a_factor_spans_the_same_space_as_scipy_orth(labels):
    design = np.eye(5)[labels]
    basis = stats.compute_orthonormal_basis(design)
    expected = orth(design - design.mean(axis=0), rcond=1e-9)
    assert basis.shape[1] == len(set(labels)) - 1
    np.testing.assert_allclose(basis @ basis.T, expected @ expected.T, atol=1e-9)


@given(st.lists(st.one_of(st.floats(0, 1), st.just(0.01)), min_size=1).map(np.array))
def test_holm_adjustment_matches_the_oracle(p_values):
    np.testing.assert_allclose(stats.adjust_holm(p_values), oracles.adjust_holm(p_values))
