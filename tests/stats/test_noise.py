import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilingqc import stats


def simulate_values(noise_sds, correlation, seed=0, probe_count=40_000):
    """Simulate arrays that have the given `correlation` if their noise SD is 1."""
    rng = np.random.default_rng(seed)
    errors = rng.normal(size=(len(noise_sds), probe_count)) * np.array(noise_sds)[:, None]
    signal = np.sqrt(correlation / (1 - correlation)) * rng.normal(size=probe_count)
    return (signal + errors).astype(np.float32)


def compute_ratios(values):
    ratios = stats.estimate_noise(values).noise_to_signal
    return ratios / np.median(ratios[1:])


@given(seed=st.integers(0, 999), array_count=st.integers(3, 9))
def test_window_centered_covariance_matches_numpy(seed, array_count):
    values = simulate_values(np.linspace(1, 1.5, array_count), 0.8, seed, probe_count=600)
    windows = values.reshape(array_count, 30, 20).astype(float)
    centered = (windows - windows.mean(axis=2, keepdims=True)).reshape(array_count, -1)
    covariance = stats.compute_covariance(values, stats.Windows.from_sizes(np.full(30, 20)))
    np.testing.assert_allclose(covariance, np.cov(centered, bias=True), rtol=1e-9)
    np.testing.assert_allclose(stats.convert_to_correlation(covariance), np.corrcoef(centered))


@given(seed=st.integers(0, 999), array_count=st.integers(4, 12))
def test_simulated_noise_sds_are_recovered_up_to_a_common_factor(seed, array_count):
    noise_sds = np.random.default_rng(seed).uniform(1, 2, array_count)
    estimate = stats.estimate_noise(simulate_values(noise_sds, 0.9, seed, probe_count=16_000))
    factors = estimate.noise_sd / noise_sds
    np.testing.assert_allclose(factors / np.median(factors), 1, atol=0.15)
    assert np.median(factors) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("array_count", [3, 6, 60])
@pytest.mark.parametrize("correlation", [0.4, 0.97])
def test_quantile_normalization_preserves_the_noise_ratio(array_count, correlation):
    values = simulate_values([1.5] + [1] * (array_count - 1), correlation)
    stats.quantile_normalize(values)
    assert compute_ratios(values)[0] == pytest.approx(1.5, abs=0.06)


def test_signal_that_a_minority_shares_is_not_noise():
    values = simulate_values([1] * 12, 0.9)
    values[:3] += 3 * np.random.default_rng(1).normal(size=values.shape[1])
    np.testing.assert_allclose(stats.estimate_noise(values).noise_sd[:3], 1, atol=0.15)


def test_window_effects_are_not_noise():
    values = simulate_values([1] * 6, 0.9, probe_count=8000)
    values[0] += np.repeat(np.random.default_rng(1).normal(0, 3, 400), 20)
    noise_sds = stats.estimate_noise(values, np.full(400, 20)).noise_sd
    np.testing.assert_allclose(noise_sds / noise_sds[1:].mean(), 1, atol=0.06)


def test_independent_arrays_have_no_signal():
    assert not stats.estimate_noise(simulate_values([2, 1, 1, 1], 0)).signal_sd.any()


@pytest.mark.parametrize("array_count", [3, 4, 12])
def test_uncorrelated_array_has_infinite_ratio_and_does_not_bias_the_others(array_count):
    values = simulate_values([1] * array_count, 0.9)
    np.random.default_rng(1).shuffle(values[0])
    ratios = compute_ratios(values)
    assert np.isinf(ratios[0])
    assert (ratios[1:] < 1.2).all()


def test_missing_lowest_values_do_not_increase_the_noise_ratio():
    values = simulate_values([1] * 6, 0.97)
    values[0, values[0] < np.quantile(values[0], 0.2)] = np.nan
    np.testing.assert_allclose(compute_ratios(values), 1, atol=0.05)
