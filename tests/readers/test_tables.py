"""Probe tables in delimited text and DataFrames."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tilingqc as tq

TABLE_TEXT = "chr\tstart\tA\tB\nchr1\t10\t1.5\t2.25\nchr1\t45\t-3\tNA\nchrX\t7\t4e2\t6\n"
EXPECTED_VALUES = [[1.5, -3, 400], [2.25, np.nan, 6]]


@pytest.fixture
def read_text(tmp_path):
    def write_and_read_table(text, encoding="utf-8", **options):
        (tmp_path / "table.txt").write_bytes(text.encode(encoding))
        return tq.read(tmp_path / "table.txt", **options)

    return write_and_read_table


@given(
    delimiter=st.sampled_from("\t,; "),
    has_decimal_comma=st.booleans(),
    title=st.sampled_from(["", "My experiment, day 2\n\n", "# made by hand\n"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    has_blank_lines=st.booleans(),
)
def test_values_are_independent_of_delimiter_title_and_encoding(
    read_text, delimiter, has_decimal_comma, title, newline, encoding, has_blank_lines
):
    text = TABLE_TEXT.replace(".", ",") if has_decimal_comma and delimiter != "," else TABLE_TEXT
    text = text.replace("\nchrX", "\n\n\t\t\t\nchrX") + "\n" if has_blank_lines else text
    title = "" if delimiter == " " else title
    batch = read_text((title + text.replace("\t", delimiter)).replace("\n", newline), encoding)
    assert batch.names == ["A", "B"]
    np.testing.assert_array_equal(batch.values, EXPECTED_VALUES)
    assert batch.probes.to_numpy().tolist() == [["chr1", 10], ["chr1", 45], ["chrX", 7]]


def test_array_names_are_verbatim(read_text):
    names = ["001", "1", "1e3", "NA", "1-A", "1 A", "Müller", "a.b", "</script>", "=1+1"]
    rows = ["\t".join([f"p{index}", *["2.5"] * len(names)]) for index in range(3)]
    assert read_text("\n".join(["\t".join(["probe", *names]), *rows]), "cp1252").names == names


def test_numeric_annotation_columns_are_not_arrays(read_text):
    header = "n,seqnames,Start,end,GC,logicalRow,ControlType,A,Control"
    rows = [
        f"{index},1,{index}00,{index}25,0.4,{index % 2},0,7.{index},8.{index}"
        for index in range(1, 9)
    ]
    text = "\n".join([header, *rows])
    assert read_text(text).names == ["A", "Control"]
    assert read_text(text, columns=["GC", "A"]).names == ["GC", "A"]


def test_header_without_row_name_field_is_aligned(read_text):
    batch = read_text('"A" "B"\n"p1" 1.5 2\n"p2" 3 4\n')
    assert batch.to_frame().to_dict("list") == {"probe": ["p1", "p2"], "A": [1.5, 3], "B": [2, 4]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TABLE_TEXT.replace("-3", "lost"), "row 3, column A: 'lost' is not a number"),
        (TABLE_TEXT.replace("\tB", "\tA"), "columns 3 and 4 are both called A"),
        (TABLE_TEXT[:-3], "3 fields in row 4"),
        (TABLE_TEXT.replace("45", "-45"), "-45 is not a genomic position"),
        ("chr\tstart\tA\n", "no rows"),
        (TABLE_TEXT.replace("chrX", "# comment\nchrX").replace("4e2", "x"), "row 5, column A"),
        ("", "table.txt"),
    ],
)
def test_invalid_table_raises_with_location(read_text, text, message):
    with pytest.raises(tq.InputError, match=message):
        read_text(text)


def test_from_frame_applies_table_rules():
    frame = pd.DataFrame(
        {"Chr": [1, 1], "pos": [5, 9], "A": [1.5, None], 7: [3, 4]}, index=["p", "q"]
    )
    batch = tq.Batch.from_frame(frame)
    assert batch.names == ["A", "7"]
    np.testing.assert_array_equal(batch.values, [[1.5, np.nan], [3, 4]])
    assert batch.probes.to_numpy().tolist() == [["p", "1", 5], ["q", "1", 9]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('p,A\na,"1,234.5"\nb,"12,000"\n', [1234.5, 12_000]),
        ("p;A\na;1.234,5\nb;12.000\n", [1234.5, 12_000]),
        ("p;A\na;7,123\nb;8,456\n", [7.123, 8.456]),
        ("p\tA\na\t7.123\nb\t8\n", [7.123, 8]),
        ("p\tA\na\t1 234,5\nb\t−2,5E-1\n", [1234.5, -0.25]),
    ],
)
def test_localized_numbers_are_parsed(read_text, text, expected):
    assert read_text(text).values[0].tolist() == expected


@pytest.mark.parametrize("text", ["p\tA\na\t7,123\nb\t8,456\n", "p;A\na;1.234\nb;567\n"])
def test_ambiguous_decimal_mark_raises(read_text, text):
    with pytest.raises(tq.InputError, match=r"row 2, column A: .* could be a decimal"):
        read_text(text)


def test_unit_and_total_rows_are_dropped(read_text):
    text = TABLE_TEXT.replace("B\n", "B\n\t(bp)\t(log2)\t(log2)\n") + "Total\t62\t398.5\t8.25\n"
    np.testing.assert_array_equal(read_text(text).values, EXPECTED_VALUES)


def test_row_numbers_of_filtered_frame_are_not_an_array():
    frame = pd.DataFrame({"probe": list("pqrs"), "A": [1.5, 2.5, 3.5, 4.5]})
    batch = tq.read(frame.iloc[[3, 0, 1]])
    assert batch.to_frame().to_dict("list") == {"probe": list("spq"), "A": [4.5, 1.5, 2.5]}


def test_evenly_spaced_positions_in_frame_index_are_kept():
    frame = pd.DataFrame({"position": [10, 20, 30], "A": [1.5, 2.5, 3.5]}).set_index("position")
    assert tq.read(frame).probes["position"].tolist() == [10, 20, 30]


@pytest.mark.parametrize("name", ["crème brûlée", "São Paulo"])
def test_cp1252_header_is_decoded(read_text, name):
    assert read_text(f"probe,{name}\np,1.5\n", "cp1252").names == [name]
