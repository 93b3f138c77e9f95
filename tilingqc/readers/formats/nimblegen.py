"""NimbleGen pair and xys files, which hold one channel each."""

import re
from typing import Any

import pandas as pd
from pyarrow import compute

from tilingqc.readers.input_file import InputFile
from tilingqc.readers.records import SpotScan, parse_scan_date
from tilingqc.tables.annotation import extract_position_columns
from tilingqc.tables.delimited import parse_vendor_table
from tilingqc.tables.names import strip_suffixes
from tilingqc.tables.table import RawTable

HEADER_PATTERN = r"X\tY\tSIGNAL\tCOUNT|IMAGE_ID\t[^\r\n]*\tPM\b"
COLUMN_PATTERN = "X|Y|SIGNAL|PM|SEQ_ID|PROBE_ID|POSITION|GENE_EXPR_OPTION"
CONTROL_CONTAINER_PATTERN = "RANDOM|CONTROL|_CODE|EMPTY"
GENOMIC_SEQUENCE_PATTERN = r"^(?P<chrom>(?i:chr)[\w.]+)(?::\d+-\d+)?$"
DATE_PATTERN = r"([A-Z][a-z]{2}) +(\d+) .*(\d{4})"


def matches_format(source: InputFile) -> bool:
    return bool(re.match(rf"(#[^\n]*\n)*({HEADER_PATTERN})", source.header_text))


def read_file(source: InputFile) -> SpotScan:
    table = parse_vendor_table(source, source.read_text(), HEADER_PATTERN, COLUMN_PATTERN)
    metadata = dict(re.findall(r"(\w+)=([^\t\r\n]*)", source.header_text.partition("\n")[0]))
    is_pair_file = "PM" in table
    signal_column = "PM" if is_pair_file else "SIGNAL"
    spots = {"x": table.parse_integers("X"), "y": table.parse_integers("Y")}
    if is_pair_file:
        spots |= parse_spot_annotation(table, "GENE_EXPR_OPTION")
    channel_match = re.search(r"_(532|635)(_pair|_norm)?$", strip_suffixes(source.name))
    channel = channel_match[1] if channel_match else ""
    return SpotScan(
        source=source,
        vendor="NimbleGen",
        chip_type=metadata.get("designname", "").strip(),
        scan_date=parse_scan_date(metadata.get("date", ""), DATE_PATTERN, "%b-%d-%Y"),
        spots=pd.DataFrame(spots),
        signals={channel: table.parse_numbers([signal_column])[0]},
        signal_column=signal_column,
    )


def parse_spot_annotation(table: RawTable, container_column: str) -> dict[str, Any]:
    """Parse the columns common to pair and ndf files. `SEQ_ID` is a region or a probe set."""
    sequence_ids = table.get_text("SEQ_ID")
    is_control = compute.match_substring_regex(
        table.get_text(container_column), CONTROL_CONTAINER_PATTERN
    )
    positions = table.parse_numbers(["POSITION"], expect_integers=True)[0]
    annotation = {"probe": table.get_text("PROBE_ID").to_pandas(), "control": is_control.to_numpy()}
    position_columns = extract_position_columns(sequence_ids, GENOMIC_SEQUENCE_PATTERN, positions)
    if position_columns:
        return annotation | position_columns
    probe_sets = compute.if_else(is_control, None, sequence_ids).dictionary_encode()
    return annotation | {"probe_set": probe_sets.to_pandas()}
