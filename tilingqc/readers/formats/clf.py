"""Affymetrix CEL layout files (CLF): the cell coordinates of each probe id."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tilingqc.readers.formats.pgf import get_header_values
from tilingqc.readers.input_file import InputFile
from tilingqc.readers.records import MAX_CELLS, Layout
from tilingqc.tables.delimited import parse_vendor_table
from tilingqc.tables.table import MAX_COORDINATE


def matches_format(source: InputFile) -> bool:
    headers = "".join(get_header_values(source, "header0")).split("\t")
    return {"probe_id", "x", "y"} <= set(headers)


def read_file(source: InputFile) -> Layout:
    """Read the listed cells. The result has none if ids are sequential and not all are listed."""
    try:
        column_count = int(get_header_values(source, "cols")[0])
        row_count = int(get_header_values(source, "rows")[0])
    except (IndexError, ValueError):
        raise source.make_corruption_error("its header does not give the chip size") from None
    if min(column_count, row_count) <= 0 or column_count * row_count > MAX_CELLS:
        raise source.make_corruption_error(
            f"its header declares {column_count:,} × {row_count:,} cells"
        )
    text = source.read_text()
    cells = pd.DataFrame(columns=["id", "x", "y"])
    if text.count("\n") >= column_count * row_count or not get_header_values(source, "sequential"):
        table = parse_vendor_table(
            source, text.replace("#%header0=", "", 1), r"[\w\t]*probe_id", "probe_id|x|y"
        )
        cells = pd.DataFrame(
            {
                "id": table.parse_integers("probe_id"),
                "x": table.parse_integers("x"),
                "y": table.parse_integers("y"),
            }
        )
    chip_types = tuple(get_header_values(source, "chip_type"))
    return Layout(source, "clf", cells, chip_types, grid_size=(column_count, row_count))


def merge_layouts(pgf_layout: Layout, clf_layout: Layout) -> Layout:
    """Replace the probe ids of a PGF with the cell coordinates from its CLF."""
    assert clf_layout.grid_size is not None
    probe_ids = pgf_layout.probes["id"].to_numpy()
    if len(clf_layout.probes):
        cells = clf_layout.probes.drop_duplicates("id").set_index("id")
        cells = cells.reindex(probe_ids).fillna(-1)
        x = cells["x"].to_numpy()
        y = cells["y"].to_numpy()
    else:
        first_id_text = get_header_values(clf_layout.source, "sequential")[0].strip()
        first_id = int(first_id_text[:9]) if first_id_text.isdecimal() else 1
        y, x = np.divmod(probe_ids - first_id, clf_layout.grid_size[0])
    probes = pgf_layout.probes.drop(columns="id").assign(
        x=x.clip(-1, MAX_COORDINATE).astype(np.int32), y=y.clip(-1, MAX_COORDINATE).astype(np.int32)
    )
    return replace(
        pgf_layout, probes=probes, grid_size=clf_layout.grid_size, companion=clf_layout.source
    )
