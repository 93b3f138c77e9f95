"""Verdicts on public batches whose faults are known, and weights against limma's."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tilingqc as tq
from tests.support import get_flags


@pytest.fixture(scope="module")
def bladder(data):
    directory = data / "expression/bladder"
    return tq.read(directory / "bladder.tsv.gz", samples=directory / "bladder_samples.tsv")


@pytest.fixture(scope="module")
def ccl4(data):
    directory = data / "expression/ccl4"
    return tq.read(directory / "ccl4_CCl4_channel.tsv.gz", samples=directory / "ccl4_samples.tsv")


def set_groups(batch, groups):
    return replace(batch, sheet=pd.DataFrame({"group": groups}), group="group")


@pytest.mark.parametrize("degraded_count", [2, 3])
def test_degraded_minority_is_flagged_and_has_the_lowest_weights(ccl4, degraded_count):
    names, rin = np.array(ccl4.names), ccl4.sheet["RIN.CCl4"]
    intact, degraded = names[rin == "9.7"].tolist(), names[rin == "2.5"][:degraded_count].tolist()
    result = tq.assess(set_groups(ccl4, ["all"] * len(names)), columns=intact + degraded)
    assert set(get_flags(result)) == set(degraded)
    assert set(result.arrays.nsmallest(degraded_count, "weight")["array"]) == set(degraded)


def test_grouping_does_not_hide_a_noisy_protocol(data):
    frame = tq.read(data / "tiling/cawley_p53/p53_chr22.tsv.gz").to_frame()
    frame = frame.drop(columns=[name for name in frame if name.startswith("CON")])
    noisy_names = ["IP.4", "IP.5", "IP.6"]
    frame[noisy_names] += np.random.default_rng(0).normal(0, 0.3, (len(frame), 3))
    batch = set_groups(tq.Batch.from_frame(frame), list("aaabbb"))
    assert set(get_flags(tq.assess(batch))) == set(noisy_names)


@pytest.mark.parametrize("group", [None, "cancer"])
def test_exchanged_bladder_labels_are_both_named(bladder, group):
    names = ["GSM71020.CEL", "GSM71040.CEL"]
    indices, sheet = bladder.get_array_indices(names), bladder.sheet.copy()
    sheet.iloc[indices] = sheet.iloc[indices[::-1]].to_numpy()
    arrays = tq.assess(replace(bladder, sheet=sheet, group=group)).arrays.set_index("array")
    assert arrays.loc[names, "cause"].tolist() == ["swap", "swap"]


def test_four_normal_bladder_arrays_do_not_fail(bladder):
    names = [f"GSM710{number}.CEL" for number in (19, 22, 23, 24)]
    assert "fail" not in set(tq.assess(bladder, columns=names).arrays["verdict"])


@pytest.mark.parametrize("window", [50, 100, 200])
def test_carroll_er_is_not_assessable_with_windows_that_keep_few_probes(carroll, window):
    result = tq.assess(carroll, window=window)
    assert set(result.arrays["verdict"]) == {"not assessable"}
    assert "of 30,001 probes" in result.arrays["reasons"][0]


def test_two_genepix_slides_are_not_assessable(data):
    paths = [data / "formats/genepix" / name for name in ("21160_neu9.gpr", "21161_neu10.gpr")]
    assert set(tq.assess(tq.read(paths)).arrays["verdict"]) == {"not assessable"}


@pytest.mark.parametrize(
    ("name", "group"), [("bladder", "cancer"), ("ccl4", "Cy3"), ("ccl4", None)]
)
def test_weights_are_within_five_percent_of_limma(request, name, group):
    """array_weights.tsv is written by array_weights.R."""
    table = pd.read_csv(Path(__file__).with_name("array_weights.tsv"), sep="\t")
    expected = table[(table["batch"] == name) & (table["design"] == (group or "none"))]
    batch = replace(request.getfixturevalue(name), group=group)
    np.testing.assert_allclose(tq.assess(batch).arrays["weight"], expected["weight"], rtol=0.05)
