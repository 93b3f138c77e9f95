"""Against Bioconductor's values for public data."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import tilingqc as tq
from tests.support import get_flags

TILING = {
    "carroll_er": "tiling/carroll_er/er_chr21.tsv.gz",
    "cawley_p53": "tiling/cawley_p53/p53_chr22.tsv.gz",
    "starr_yeast": "tiling/starr_yeast",
}


def test_tiling_summaries_match_preprocesscore(data, reference):
    cases = pd.read_csv(reference / "tiling.tsv", sep="\t").groupby(
        ["dataset", "window", "normalize"]
    )
    assert len(cases) == 5
    columns = ["nuse_median", "nuse_iqr", "nuse_full_median", "rle_median", "rle_iqr"]
    for (dataset, window, normalize), expected in cases:
        result = tq.assess(tq.read(data / TILING[dataset]), window=window, normalize=normalize)
        actual = result.arrays.set_index("array").loc[expected["array"]]
        np.testing.assert_allclose(actual[columns], expected[columns], rtol=0, atol=1e-4)
        assert len(result.windows) == expected["windows"].sum()


def test_carroll_er_windows_match_preprocesscore(carroll, reference):
    expected = pd.read_csv(reference / "carroll_er_windows.tsv", sep="\t")
    actual = tq.assess(carroll, window=1000, normalize="none").windows
    keys, statistics = ["chrom", "start", "probes", "array"], ["nuse", "nuse_full", "rle"]
    assert actual[keys].to_numpy().tolist() == expected[keys].to_numpy().tolist()
    np.testing.assert_allclose(actual[statistics], expected[statistics], rtol=0, atol=1e-4)


def test_cel_values_match_bioconductor(data, reference):
    for expected in pd.read_csv(reference / "cel.tsv", sep="\t").itertuples():
        batch = tq.read(data / expected.file)
        assert batch.chip_type == expected.chip_type
        assert (batch.probes[["x", "y"]].max() + 1).tolist() == [expected.columns, expected.rows]
        assert batch.values.sum(dtype=float) == pytest.approx(expected.sum, rel=1e-7)
        assert batch.values[0, 1000] == pytest.approx(expected.cell_1000, rel=1e-7)


@pytest.mark.parametrize("settings", [{}, {"scheme": "probe"}, {"window": 500}, {"window": 2000}])
def test_carroll_er_flags_only_the_published_outlier(carroll, settings):
    result = tq.assess(carroll, **settings)
    assert get_flags(result) == {"C.3": "fail"}
    assert result.flagged["p_value"].item() == 1 / 1001


def test_mof_indices_match_r(data, reference):
    files = {"bladder": "bladder/bladder", "ccl4_DMSO_channel": "ccl4/ccl4_DMSO_channel"}
    for dataset, expected in pd.read_csv(reference / "mof.tsv", sep="\t").groupby("dataset"):
        result = tq.assess(tq.read(data / f"expression/{files[dataset]}.tsv.gz"))
        assert f"the {expected['probes'].iloc[0]:,} probes" in result.steps[-1]
        for column, tolerance in [("mean_correlation", 1e-4), ("outlier_percent", 0.05)]:
            np.testing.assert_allclose(
                result.arrays[column], expected[column], rtol=0, atol=tolerance
            )


@pytest.mark.parametrize("layout", ["text_Test3.CDF", "xda_Test3.CDF"])
def test_probe_set_nuse_matches_preprocesscore(data, layout):
    """The expected values are printed by nuse_on_probe_sets.R."""
    directory = data / "formats/affymetrix"
    result = tq.assess(tq.read(sorted(directory.glob("Test??.CEL")), layout=directory / layout))
    assert (result.probe_count, len(result.windows)) == (6354, 4 * 345)
    actual = result.arrays[["nuse_median", "nuse_iqr", "nuse_full_median"]]
    actual = actual.assign(mean=result.windows.groupby("array")["nuse"].mean().to_numpy())
    expected = [
        [0.974921, 0.974225, 1.033814, 1.039311],
        [0.02322, 0.024586, 0.042585, 0.049438],
        [0.971555, 0.970992, 1.038199, 1.043965],
        [0.971114, 0.970701, 1.043883, 1.049797],
    ]
    np.testing.assert_allclose(actual.T, expected, rtol=0, atol=1e-4)
    assert get_flags(result) == {"TestA1": "review", "TestA2": "review"}


@pytest.mark.parametrize(
    ("sheet", "group"),
    [(False, None), (True, None), (True, "cancer"), (True, "outcome"), (True, "batch")],
)
def test_bladder_flags_at_most_three_arrays_for_any_grouping(data, sheet, group):
    directory = data / "expression/bladder"
    samples = directory / "bladder_samples.tsv" if sheet else None
    result = tq.assess(tq.read(directory / "bladder.tsv.gz", samples=samples, group=group))
    assert len(result.flagged) <= 3
    # A separate implementation of the label statistic also places these three under another label.
    mislabeled = result.arrays["array"][result.arrays["cause"] == "swap"]
    assert set(mislabeled) <= {"GSM71024.CEL", "GSM71066.CEL", "GSM71077.CEL"}
    if sheet:
        tests = result.checks["samples"].table.set_index("Column")
        assert (tests.loc[["cancer", "batch"], "p"].astype(float) < 0.01).all()
        assert "cancer" in tests.loc["batch"].iloc[-1]
        assert "confounded" in result.checks["samples"].finding


def test_ccl4_arrays_separate_by_rna_integrity(data):
    directory = data / "expression/ccl4"
    batch = tq.read(directory / "ccl4_CCl4_channel.tsv.gz", samples=directory / "ccl4_samples.tsv")
    assert (
        tq.assess(batch).checks["samples"].finding.partition("go with ")[2].startswith("RIN.CCl4")
    )


def test_carroll_er_flags_are_unchanged_by_groups(carroll):
    grouped = replace(carroll, sheet=pd.DataFrame({"kind": ["IP"] * 3 + ["C"] * 3}), group="kind")
    assert get_flags(tq.assess(grouped)) == {"C.3": "fail"}


def test_cawley_p53_unlabeled_cluster_is_reported(data):
    finding = tq.assess(tq.read(data / TILING["cawley_p53"])).checks["correlation"].finding
    assert "is CON.1, CON.3 and CON.5." in finding
