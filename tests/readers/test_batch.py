"""The methods of `Batch`."""

import doctest

import numpy as np
import pandas as pd
import pytest

import tilingqc as tq
from tests.readers import vendor_files
from tilingqc import batch as batch_module
from tilingqc.readers import loading


@pytest.fixture
def batch(write_files):
    """Probes P0 to P2 on two channels. The last spot of the second channel is flagged."""
    return tq.read(write_files({"s.txt": vendor_files.build_agilent([1, 2, 3], [4, 5, 6])}))


@pytest.mark.parametrize(
    "rows",
    [
        [0, 2],
        np.array([0, 2]),
        pd.Series([0, 2]),
        [True, False, True],
        np.array([True, False, True]),
        pd.Series([True, False, True]),
        pd.Series([True, False, True], index=["P0", "P1", "P2"]),
        pd.Series([True, None, True], dtype="boolean"),
        pd.Series([True, np.nan, True], dtype=object),
    ],
)
def test_take_probes_selects_by_mask_or_indices(batch, rows):
    subset = batch.take_probes(rows)
    assert subset.values.tolist() == [[1, 3], [4, 6]]
    assert subset.probes["probe"].to_dict() == {0: "P0", 1: "P2"}
    assert subset.bad_spots.tolist() == [[False, False], [False, True]]
    assert subset.origin is None


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.array([True, False]), "mask of length 2 for 3 probes"),
        (pd.Series([True] * 4), "mask of length 4 for 3 probes"),
        (pd.Series([True, False, False], index=[2, 0, 1]), "not in the order of `probes`"),
        (np.zeros(3, bool), "selects 0 of 3 probes"),
        ([], "selects 0 of 3 probes"),
        ([0, 3], "index 3 for 3 probes"),
        (["P0"], "boolean mask or integer indices"),
        (np.ones((2, 3), bool), "one-dimensional"),
    ],
)
def test_take_probes_with_invalid_selection_raises(batch, rows, message):
    with pytest.raises(tq.InputError, match=message):
        batch.take_probes(rows)


def test_html_repr_shows_size_and_escaped_sheet():
    samples = pd.DataFrame({"array": ["<b>A"], "tissue": ["liver"]})
    batch = tq.read(pd.DataFrame({"<b>A": [1.5, 2.5]}), samples=samples, group="tissue")
    html = batch._repr_html_()
    assert "Batch of 1 array and 2 probes" in html
    assert "<td>&lt;b&gt;A</td>" in html
    assert "<td>liver</td>" in html
    assert "<b>A" not in html


@pytest.mark.parametrize("module", [batch_module, loading])
def test_docstring_examples_pass(module):
    results = doctest.testmod(module)
    assert results.attempted > 0
    assert results.failed == 0
