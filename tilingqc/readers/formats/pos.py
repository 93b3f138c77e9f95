"""NimbleGen position files (POS): the genomic position of each probe."""

import pandas as pd

from tilingqc.readers.input_file import InputFile
from tilingqc.readers.records import Layout
from tilingqc.tables.annotation import build_position_columns
from tilingqc.tables.delimited import parse_vendor_table

REQUIRED_COLUMNS = {"PROBE_ID", "SEQ_ID", "CHROMOSOME", "POSITION"}
OPTIONAL_COLUMNS = {"COUNT", "LENGTH", "GC", "STRAND", "PROBE_TM"}


def matches_format(source: InputFile) -> bool:
    # A probe table may have the required columns too, but it also has array columns.
    headers = set(source.header_text.partition("\n")[0].split())
    return REQUIRED_COLUMNS <= headers <= REQUIRED_COLUMNS | OPTIONAL_COLUMNS


def read_file(source: InputFile) -> Layout:
    table = parse_vendor_table(source, source.read_text(), "", "|".join(REQUIRED_COLUMNS))
    positions = table.parse_numbers(["POSITION"], expect_integers=True)[0]
    probes = {"probe": table.get_text("PROBE_ID").to_pandas()}
    probes |= build_position_columns(table.get_text("CHROMOSOME"), positions)
    return Layout(source, "pos", pd.DataFrame(probes))
