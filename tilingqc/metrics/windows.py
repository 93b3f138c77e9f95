"""Group the probes that are fitted together: genomic windows, or the layout's probe sets."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from tilingqc import stats
from tilingqc.assays import Assay
from tilingqc.batch import Batch
from tilingqc.exceptions import InputError, NotAssessableError
from tilingqc.formatting import format_base_pairs, format_count

PREFERRED_WINDOW_SIZE = 1000
ROUND_WINDOW_SIZES = (50, 100, 200, 500, 1000, 2000, 5000, 10_000, 20_000)
# The automatic window size aims for a median probe count in this range.
MIN_MEDIAN_PROBES, MAX_MEDIAN_PROBES = 16, 60
MIN_KEPT_FRACTION = 0.1


@dataclass(frozen=True)
class WindowOptions:
    size: int | Literal["auto"]
    min_probes: int


@dataclass(frozen=True, eq=False)
class ProbeWindows:
    """The windows that are fitted, and how they were built."""

    windows: stats.Windows
    size: int | None
    """In base pairs; None for probe sets."""
    probe_order: stats.Genome
    min_probes: int
    description: str

    @property
    def noun(self) -> str:
        return "probe set" if self.size is None else "window"


def sort_probes(batch: Batch, assay: Assay) -> stats.Genome:
    """Sort the probes by genomic position or by probe set, whichever `assay` groups them by."""
    probes = batch.probes
    if assay.grouping_column not in probes:
        raise NotAssessableError(
            "NUSE and RLE need probe sets or genomic positions; these have none."
        )
    if assay.has_genomic_windows:
        codes, positions = probes["chrom"].cat.codes.to_numpy(), probes["position"].to_numpy()
    else:
        # Each probe set acts as a chromosome with all of its probes at position 0.
        codes = probes[assay.grouping_column].cat.codes.to_numpy()
        positions = np.zeros(len(codes), np.int64)
    return stats.Genome.from_positions(codes, positions)


def build_windows(probe_order: stats.Genome, assay: Assay, options: WindowOptions) -> ProbeWindows:
    """Group the sorted probes into windows that hold at least `options.min_probes`.

    Raises
    ------
    InputError
        If no window of the requested size qualifies, and another size would work.
    NotAssessableError
        If no size works.
    """
    if assay.has_genomic_windows:
        size = _select_window_size(probe_order, options)
        source = "chosen from the probe spacing" if options.size == "auto" else "as set"
        description = (
            f"The genome was cut into windows of {format_base_pairs(size or 0)}, {source}."
        )
    else:
        size, description = None, "The layout's probe sets took the place of windows."
    all_windows = probe_order.make_windows(size or 1, 1)
    kept = all_windows[all_windows.sizes >= options.min_probes]
    if not kept:
        if size is None:
            raise NotAssessableError(
                f"No probe set holds {options.min_probes} probes. Lower min_probes to fit them."
            )
        raise _make_sparsity_error(probe_order, options)
    dropped_probe_count = int(all_windows.sizes.sum() - kept.sizes.sum())
    description += (
        f" {len(kept):,} were fitted, with a median of {np.median(kept.sizes):g} probes; "
        f"{len(all_windows) - len(kept):,} with fewer than {options.min_probes} were left out, "
        f"which is {format_count(dropped_probe_count, 'probe')}."
    )
    return ProbeWindows(kept, size, probe_order, options.min_probes, description)


def _select_window_size(genome: stats.Genome, options: WindowOptions) -> int:
    if options.size != "auto":
        return options.size
    if size := _find_automatic_size(genome, options.min_probes):
        return size
    raise _make_sparsity_error(genome, options)


def _find_automatic_size(genome: stats.Genome, min_probes: int) -> int | None:
    """Return the round size nearest to 1 kb whose median probe count is nearest to the target."""
    factors_off_target = {}
    for size in sorted(ROUND_WINDOW_SIZES, key=lambda s: abs(np.log(s / PREFERRED_WINDOW_SIZE))):
        windows = genome.make_windows(size, min_probes)
        if covers_most_probes(windows, genome):
            median = np.median(windows.sizes)
            factors_off_target[size] = max(
                MIN_MEDIAN_PROBES / median, median / MAX_MEDIAN_PROBES, 1
            )
            if factors_off_target[size] == 1:
                break
    return min(factors_off_target, key=factors_off_target.__getitem__, default=None)


def _make_sparsity_error(genome: stats.Genome, options: WindowOptions) -> Exception:
    spacing = f"Probes lie a median of {format_base_pairs(genome.compute_median_spacing())} apart"
    if options.size != "auto" and (size := _find_automatic_size(genome, options.min_probes)):
        return InputError(
            f"No window of {format_base_pairs(options.size)} holds {options.min_probes} probes. "
            f"{spacing}; a window of {size} works."
        )
    return NotAssessableError(
        f"The probes are too sparse for windows. {spacing}, and most would fall in no window of "
        f"{options.min_probes} probes, even at {format_base_pairs(ROUND_WINDOW_SIZES[-1])}."
    )


def require_coverage(probe_windows: ProbeWindows) -> None:
    """Raise `NotAssessableError` if the windows keep too few probes to represent the arrays."""
    genome, min_probes = probe_windows.probe_order, probe_windows.min_probes
    kept_count = probe_windows.windows.sizes.sum()
    if kept_count >= MIN_KEPT_FRACTION * len(genome.order):
        return
    subject, remedy = "The probe sets keep", "Lower min_probes."
    if probe_windows.size is not None:
        subject = f"window={probe_windows.size} keeps"
        if size := _find_automatic_size(genome, min_probes):
            remedy = f"Use window={size}."
    raise NotAssessableError(
        f"{subject} {kept_count:,} of {len(genome.order):,} probes (min_probes={min_probes}), "
        f"too few to judge the arrays. {remedy}"
    )


def covers_most_probes(windows: stats.Windows, genome: stats.Genome) -> bool:
    """Return whether `windows` hold more than half of the probes that have a position."""
    return bool(2 * windows.sizes.sum() > len(genome.order))


def build_window_table(probe_windows: ProbeWindows, batch: Batch) -> pd.DataFrame:
    """Return a row per window: `chrom` and `start`, or `probe_set`; and its count of `probes`."""
    size, windows = probe_windows.size, probe_windows.windows
    columns = ["probe_set"] if size is None else ["chrom", "position"]
    table = batch.probes[columns].iloc[windows.first_probe_indices].reset_index(drop=True)
    if size is not None:
        table["start"] = table.pop("position").astype(np.int64) // size * size
    return table.assign(probes=windows.sizes)
