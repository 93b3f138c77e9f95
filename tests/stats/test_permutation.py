import numpy as np
import pytest
from scipy.stats import chisquare, ks_2samp

from tests import oracles
from tilingqc import stats

PROBES_PER_WINDOW = 12


@pytest.fixture(params=["array", "probe"])
def scheme(request):
    return request.param


def simulate_values(seed, noise_sds, window_count=60):
    errors = np.random.default_rng(seed).normal(
        size=(len(noise_sds), window_count * PROBES_PER_WINDOW)
    )
    return (errors * np.array(noise_sds)[:, None]).astype(np.float32)


def run_permutation_test(scheme, values, permutation_count, seed=0):
    window_count = values.shape[1] // PROBES_PER_WINDOW
    windows = stats.Windows.from_sizes(np.full(window_count, PROBES_PER_WINDOW))
    if scheme == "probe":
        return stats.run_refitting_test(values, windows, permutation_count, seed)
    nuse = stats.fit_windows(values, windows).nuse
    return stats.run_relabeling_test(nuse, permutation_count, seed)


def test_null_distribution_matches_refitting_fitted_values_plus_permuted_residuals(scheme):
    values = simulate_values(1, [1, 1, 1, 2], window_count=3)
    windows = np.split(values.T.astype(float), 3)
    window_residuals = [oracles.fit_huber_model(window).residuals for window in windows]
    rng, expected = np.random.default_rng(0), []
    for _ in range(250):
        nuse = []
        for window, residuals in zip(windows, window_residuals, strict=True):
            if scheme == "probe":
                permuted = rng.permuted(residuals, axis=1)
            else:
                permuted = residuals[:, rng.permutation(4)]
            nuse.append(oracles.compute_nuse(window - residuals + permuted))
        expected.append(np.median(nuse, axis=0)[3] - 1)
    null = run_permutation_test(scheme, values, 2000).null[:, 3]
    assert ks_2samp(null.round(4), np.round(expected, 4), method="asymp").pvalue > 0.01


def test_noisy_array_has_the_minimum_p_value(scheme):
    result = run_permutation_test(scheme, simulate_values(2, [1, 1, 1, 1, 1, 2]), 199)
    assert result.p_value[5] == result.p_two_sided[5] == result.p_familywise[5] == 1 / 200
    assert (result.p_familywise[:5] > 0.5).all()


def test_false_positive_rate_is_near_alpha(scheme):
    results = [
        run_permutation_test(scheme, simulate_values(seed, [1] * 6), 99, seed)
        for seed in range(200)
    ]
    assert 0.025 < np.mean([result.p_value <= 0.05 for result in results]) < 0.075
    assert np.mean([result.p_familywise.min() <= 0.05 for result in results]) < 0.1


def test_null_distribution_depends_on_the_seed_but_not_the_thread_count(scheme, monkeypatch):
    values = simulate_values(3, [1] * 5)
    nulls = {}
    for thread_count in (1, 3):
        monkeypatch.setattr("tilingqc.stats.parallel._thread_count", thread_count)
        nulls[thread_count] = run_permutation_test(scheme, values, 100).null
    np.testing.assert_array_equal(nulls[1], nulls[3])
    assert not np.array_equal(nulls[1], run_permutation_test(scheme, values, 100, seed=1).null)


def test_all_nan_array_has_a_nan_p_value(scheme):
    values = simulate_values(4, [1, 1, 1, 1, 3])
    values[0] = np.nan
    result = run_permutation_test(scheme, values, 99)
    assert np.isnan(result.p_value[0])
    assert result.p_familywise[4] == 0.01


def test_permutations_are_uniformly_distributed():
    null = stats.run_relabeling_test(np.array([[1], [2], [3], [4]], np.float32), 24_000, 0).null
    _, counts = np.unique(null, axis=0, return_counts=True)
    assert len(counts) == 24
    assert chisquare(counts).pvalue > 0.01
