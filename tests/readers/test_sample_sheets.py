"""Joining sample sheets from files and DataFrames to arrays."""

import numpy as np
import pandas as pd
import pytest

import tilingqc as tq


@pytest.fixture
def read_with_sheet(tmp_path):
    def write_and_read_files(sheet, names=("a", "b", "c"), **options):
        (tmp_path / "t.csv").write_text(
            "probe," + ",".join(names) + "\np" + ",1.5" * len(names) + "\n", "utf-8"
        )
        (tmp_path / "sheet.csv").write_text(sheet, "utf-8")
        return tq.read(tmp_path / "t.csv", samples=tmp_path / "sheet.csv", **options)

    return write_and_read_files


@pytest.mark.parametrize("key", ["id", "FileName"])
@pytest.mark.parametrize("name_format", ["{}", "{}.CEL", "C:\\scans\\{}.cel.gz"])
def test_rows_join_by_name_and_unmatched_are_listed(read_with_sheet, key, name_format):
    rows = [
        f"{group},{name_format.format(name)}"
        for name, group in [("z", "x"), ("c", "ER+"), ("a", "ER")]
    ]
    batch = read_with_sheet("\n".join([f"Tissue,{key}", *rows]), group="tissue")
    assert batch.sheet["Tissue"].tolist() == ["ER", "", "ER+"]
    assert batch.group == "Tissue"
    assert f"without a row: b. Rows without an array: {name_format.format('z')}." in batch.notes[-1]


def test_composed_and_decomposed_accents_match(read_with_sheet):
    batch = read_with_sheet(
        "id,g\nr\xe91,r\xe9nal\nb,re\u0301nal\n", names=("re\u03011", "b"), group="g"
    )
    assert batch.sheet["g"].tolist() == ["r\xe9nal", "r\xe9nal"]


def test_replicated_labels_may_differ_only_in_case(read_with_sheet):
    batch = read_with_sheet("id,g\na,Aa\nb,aa\nc,Aa\nd,aa\n", names="abcd", group="g")
    assert batch.sheet["g"].tolist() == ["Aa", "aa", "Aa", "aa"]


def test_exact_name_match_takes_precedence(read_with_sheet):
    batch = read_with_sheet("id,g\n1,x\nA,y\n001,z\na,w\n", names=("001", "1", "a", "A"))
    assert batch.sheet["g"].tolist() == ["z", "x", "w", "y"]


@pytest.mark.parametrize(
    ("sheet", "group", "message"),
    [
        ("id,g\nq,1\nr,2\n", None, "No column of sheet.csv names the arrays"),
        ("id,g\na,1\na,2\nb,1\n", None, "rows that disagree about a"),
        ("id,tissue\na,1\nb,2\n", "tisue", "Did you mean tissue"),
        ("id,g\na,liver\nb,Liver\nc,liver\n", "g", "both 'liver' and 'Liver'"),
        ("id,g\na,liver.\nb,liver\nc,liver\n", "g", "both 'liver' and 'liver.'"),
        ("", None, "sheet.csv is empty"),
    ],
)
def test_invalid_sheet_raises_with_cause(read_with_sheet, sheet, group, message):
    with pytest.raises(tq.InputError, match=message):
        read_with_sheet(sheet, group=group)


SHEET_TEXT = """id,tissue,lot,RIN,date,treated
c,liver,251911812798,7.1,2020-01-02,True
a,,,9.25,,False
b,lung,12,,2021-03-04,True
"""


@pytest.fixture
def sheet_frame():
    """SHEET_TEXT with categorical, numeric, date and boolean columns."""
    return pd.DataFrame(
        {
            "id": ["c", "a", "b"],
            "tissue": pd.Categorical(["liver", None, "lung"]),
            "lot": [251911812798, np.nan, 12],
            "RIN": np.array([7.1, 9.25, np.nan], np.float32),
            "date": pd.to_datetime(["2020-01-02", None, "2021-03-04"]),
            "treated": [True, False, True],
        }
    )


@pytest.mark.parametrize(
    "transform",
    [
        pytest.param(lambda frame: frame, id="column"),
        pytest.param(lambda frame: frame.set_index("id"), id="index"),
        pytest.param(lambda frame: frame.set_index("id", drop=False), id="index and column"),
        pytest.param(lambda frame: frame.set_index(["id", "tissue"]), id="multi-index"),
        pytest.param(lambda frame: frame.sort_values("id"), id="sorted"),
    ],
)
def test_sheet_frame_equals_sheet_file(read_with_sheet, tmp_path, sheet_frame, transform):
    expected = read_with_sheet(SHEET_TEXT, group="tissue")
    batch = tq.read(tmp_path / "t.csv", samples=transform(sheet_frame), group="tissue")
    pd.testing.assert_frame_equal(batch.sheet, expected.sheet)
    assert batch.group == "tissue"
    assert batch.origin is None
    assert expected.origin is not None


@pytest.mark.parametrize("names", [["b", "a"], [102, 101]])
def test_unnamed_index_of_sheet_frame_names_arrays(names):
    frame = pd.DataFrame({names[1]: [1.5, 2], names[0]: [3.5, 4]})
    samples = pd.DataFrame({"tissue": ["lung", "liver"]}, index=names)
    batch = tq.Batch.from_frame(frame, samples=samples, group="tissue")
    assert batch.sheet["tissue"].tolist() == ["liver", "lung"]


def test_row_numbers_of_sheet_frame_do_not_name_arrays():
    frame = pd.DataFrame(np.full((2, 3), 1.5), columns=["1", "2", "3"])
    with pytest.raises(tq.InputError, match="No column of the sample sheet DataFrame"):
        tq.read(frame, samples=pd.DataFrame({"tissue": ["lung", "liver", "lung"]}))


def test_table_frame_is_joined_to_sheet_file(tmp_path):
    (tmp_path / "sheet.csv").write_text(SHEET_TEXT)
    frame = pd.DataFrame({"b": [1.5], "c": [2.5]})
    batch = tq.read(frame, samples=tmp_path / "sheet.csv", group="tissue")
    assert batch.sheet["tissue"].tolist() == ["lung", "liver"]
    assert batch.origin is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"samples": {"a": "lung"}}, "must be a path or a DataFrame; got dict"),
        ({"samples": "absent.csv"}, "absent.csv cannot be read"),
        ({"samples": pd.DataFrame()}, "No column of the sample sheet DataFrame"),
        ({"group": "tissue"}, "needs a sample sheet"),
        ({"layout": "chip.cdf"}, "do not apply to a DataFrame"),
    ],
)
def test_invalid_argument_with_frame_raises(options, message):
    with pytest.raises(tq.InputError, match=message):
        tq.read(pd.DataFrame({"a": [1.5]}), **options)
