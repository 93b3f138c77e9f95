import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tilingqc.stats import clusters


def simulate_correlations(labels, noise_sds, seed=0):
    rng = np.random.default_rng(seed)
    signal = 3 * rng.normal(size=4000) + 1.5 * rng.normal(size=(max(labels) + 1, 4000))[labels]
    return np.corrcoef(signal + rng.normal(size=signal.shape) * np.array(noise_sds)[:, None])


@given(sizes=st.lists(st.integers(3, 9), min_size=1, max_size=6), seed=st.integers(0, 99))
def test_clusters_are_recovered_with_one_noisy_member(sizes, seed):
    expected = np.repeat(np.arange(len(sizes)), sizes)
    noise_sds = [2.5] + [1] * (len(expected) - 1)
    labels = clusters.find_clusters(simulate_correlations(expected, noise_sds, seed)).labels
    np.testing.assert_array_equal(labels == labels[:, None], expected == expected[:, None])


def test_a_group_below_the_minimum_relative_size_is_not_a_cluster():
    correlations = simulate_correlations([0] * 30 + [1] * 3, [1] * 33)
    assert clusters.find_clusters(correlations).labels.max() == 0


@given(seed=st.integers(0, 999), group_count=st.integers(2, 5))
def test_adjusted_distances_of_an_additive_tree_use_the_median_leaf_length(seed, group_count):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(3 * group_count) % group_count
    branch_lengths = rng.uniform(0.1, 0.4, group_count)[labels]
    leaf_lengths = rng.uniform(0.01, 0.5, len(labels))
    internal = np.where(labels == labels[:, None], 0, branch_lengths + branch_lengths[:, None])
    correlations = np.exp(-(internal + leaf_lengths + leaf_lengths[:, None]))
    np.fill_diagonal(correlations, 1)
    expected = internal + 2 * np.median(leaf_lengths)
    np.fill_diagonal(expected, 0)
    distances, _ = clusters.compute_noise_adjusted_distances(correlations)
    np.testing.assert_allclose(distances, expected, atol=1e-9)


@given(seed=st.integers(0, 999), array_count=st.integers(4, 15))
def test_principal_coordinates_match_the_svd_of_the_points(seed, array_count):
    points = np.random.default_rng(seed).normal(size=(array_count, 30))
    vectors, singular_values, _ = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    expected = (vectors * singular_values).T[:3]
    variances = singular_values**2
    scores, fractions = clusters.compute_principal_coordinates(points @ points.T, 3)
    np.testing.assert_allclose(scores.T @ scores, expected.T @ expected, atol=1e-8)
    np.testing.assert_allclose(np.abs(scores), np.abs(expected), atol=1e-8)
    np.testing.assert_allclose(fractions, variances[:3] / variances.sum())
    assert (scores.max(axis=1) >= -scores.min(axis=1)).all()
