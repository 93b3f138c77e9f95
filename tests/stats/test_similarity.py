import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import median_abs_deviation

from tilingqc import stats

SEEDS = st.integers(0, 999)


@given(seed=SEEDS, sources=st.lists(st.integers(0, 4), min_size=3, max_size=9))
def test_shifted_and_jittered_copies_map_to_their_first_occurrence(seed, sources):
    rng = np.random.default_rng(seed)
    hybridizations = rng.normal(9, 2, 2000) + rng.normal(0, 0.1, (5, 2000))
    offsets = rng.normal(size=(len(sources), 1))
    values = hybridizations[sources] + offsets + rng.normal(0, 0.005, (len(sources), 2000))
    indices = stats.find_original_indices(values.astype(np.float32), np.corrcoef(values))
    assert indices.tolist() == [sources.index(source) for source in sources]


@given(seed=SEEDS, run_count=st.integers(2, 4), has_signal=st.booleans())
def test_baseline_distances_match_a_direct_computation_on_the_values(seed, run_count, has_signal):
    rng = np.random.default_rng(seed)
    run_labels = np.repeat(np.arange(run_count), 3)
    baseline_count = len(run_labels)
    signal = rng.normal(0, 2 if has_signal else 0, 500)
    values = signal + rng.normal(size=(baseline_count + 2, 500))
    correlations = np.corrcoef(values)
    expected = []
    for index, row in enumerate(values):
        own_run = run_labels[index] if index < baseline_count else None
        candidates = np.flatnonzero(run_labels != own_run)
        neighbors = candidates[np.argsort(-correlations[index, candidates])][
            : max(2, run_count - 1)
        ]
        reference = values[neighbors].mean(axis=0)
        if has_signal:
            expected.append(np.tan(np.arccos(np.corrcoef(row, reference)[0, 1])))
        else:
            expected.append(np.std(row - reference, ddof=1))
    np.testing.assert_allclose(
        stats.compute_baseline_distances(np.cov(values), run_labels), expected
    )


@given(seed=SEEDS, z_threshold=st.floats(0.5, 3))
def test_baseline_comparison_matches_scipy_robust_z_scores_of_logs(seed, z_threshold):
    rng = np.random.default_rng(seed)
    values, baseline = rng.lognormal(size=20), rng.lognormal(size=11)
    expected_ratios = values / np.median(baseline)
    z_scores = np.log(expected_ratios) / median_abs_deviation(np.log(baseline), scale="normal")
    with_invalid = np.append(baseline, [0, np.nan, np.inf])
    ratios, is_outlier = stats.compare_to_baseline(values, with_invalid, z_threshold)
    np.testing.assert_allclose(ratios, expected_ratios)
    np.testing.assert_array_equal(is_outlier, z_scores >= z_threshold)
