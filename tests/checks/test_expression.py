from dataclasses import replace

import numpy as np
import pytest

import tilingqc as tq
from tests.support import get_flags, replace_array
from tilingqc import simulate


def add_noise(batch, name, sd):
    values = batch.values[batch.names.index(name)]
    return replace_array(
        batch, name, values * 2 ** np.random.default_rng(0).normal(0, sd, len(values))
    )


@pytest.mark.parametrize("seed", range(20))
def test_reference_study_flags_only_its_failures_and_maps_their_blocks(seed):
    batch, failures = simulate.reference_study(seed)
    result = tq.assess(batch)
    assert get_flags(result) == dict.fromkeys(failures, "fail")
    assert "2 clusters" in result.checks["correlation"].finding
    assert result.checks["samples"].table["Column"].iloc[0] == "lot"
    comparisons = result.checks["suspects"].plots[0].comparisons
    images = {item.array_index: item.disagreement_image for item in comparisons}
    for name, bad_blocks in failures.items():
        image = images[batch.names.index(name)]
        blocks = [b for rows in np.array_split(image, 4) for b in np.array_split(rows, 4, axis=1)]
        assert [k for k, block in enumerate(blocks) if np.nanmean(block) > 0.5] == bad_blocks


@pytest.mark.parametrize("group", [None, "sample"])
class TestTissues:
    def test_minority_tissue_passes(self, group):
        batch = replace(simulate.expression(13, groups=[10, 3], difference=3), group=group)
        assert tq.assess(batch).headline == "All 13 arrays pass"

    def test_noisy_array_is_flagged_despite_tissue_differences(self, group):
        batch = replace(simulate.expression(6, groups=2, difference=4), group=group)
        assert set(get_flags(tq.assess(add_noise(batch, "S05", 0.55)))) == {"S05"}


def test_differing_array_without_replicates_is_not_assessable():
    batch = replace(simulate.expression(7, groups=[6, 1], difference=3), group="sample")
    last = tq.assess(batch).arrays.iloc[-1]
    assert last["verdict"] == "not assessable"
    assert "no replicate" in last["reasons"]


@pytest.mark.parametrize("array_count", [3, 4, 5, 30])
def test_noisy_array_fails_at_any_batch_size(array_count):
    assert get_flags(tq.assess(add_noise(simulate.expression(array_count), "S02", 0.7))) == {
        "S02": "fail"
    }


def test_probe_filter_applies_intensity_range_controls_and_bad_spots():
    batch = simulate.expression(5, 3000)
    control = np.arange(3000) % 10 == 0
    bad = np.zeros(batch.values.shape, bool)
    bad[0, 1::7] = True
    values = np.where(bad, 60_000 * (np.arange(3000) % 2) + 1, batch.values)
    batch = replace(
        batch, probes=batch.probes.assign(control=control), bad_spots=bad, values=values
    )
    result = tq.assess(batch, min_intensity=100, max_intensity=5000, normalize="none")
    level = np.median(values, axis=0)
    kept = np.log2(np.where(bad, np.nan, values))[:, ~control & (level >= 100) & (level <= 5000)]
    table = np.ma.masked_invalid(kept)
    pairs = [np.corrcoef(np.ma.compress_cols(table[[0, k]]))[0, 1] for k in range(1, 5)]
    assert result.arrays["mean_correlation"][0] == pytest.approx(np.mean(pairs), abs=1e-5)


def test_probe_filter_keeps_all_probes_of_log_ratios():
    batch = simulate.expression(5, 1000)
    result = tq.assess(replace(batch, values=np.log2(batch.values) - 7, linear=None))
    assert "all probes were kept" in result.steps[-1]
    assert not result.checks["brightness"].ran


def test_mof_depth_sets_the_length_of_the_rankings():
    batch, failures = simulate.reference_study()
    rankings = tq.assess(batch, mof_depth=3).checks["outlier_filter"].table
    assert (
        set(rankings["Lowest correlation"]) == set(rankings["Most outlier spots"]) == set(failures)
    )


def test_association_of_flags_with_scan_date_is_reported():
    batch = simulate.expression(20)
    batch = replace(
        batch, arrays=batch.arrays.assign(scan_date=["2024-01-01"] * 4 + ["2024-02-01"] * 16)
    )
    for index, name in enumerate(batch.names[:4]):
        batch = replace_array(batch, name, batch.values[index] * 8)
    assert "The flags go with scan date" in tq.assess(batch).checks["samples"].finding


def test_tiling_batch_has_mof_ranks(noisy):
    assert tq.assess(noisy).arrays.set_index("mof_rank").loc[1, "array"] == "INP_3"


def test_similarly_named_groups_of_four_two_and_one_stay_separate():
    batch = simulate.expression(7, groups=[4, 2, 1], difference=3)
    batch = replace(
        batch, sheet=batch.sheet.replace({"A": "ER", "B": "ER+", "C": "er"}), group="sample"
    )
    arrays = tq.assess(batch).arrays
    assert arrays["verdict"].tolist() == ["pass"] * 6 + ["not assessable"]
    assert arrays["deviation_ratio"].notna().tolist() == [True] * 4 + [False] * 3
