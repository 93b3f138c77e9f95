"""Compare an array with a reference array: the probe-wise median of the unflagged arrays."""

import numpy as np

from tilingqc import stats
from tilingqc._typing import BoolArray, FloatArray
from tilingqc.metrics.correlation import FilteredProbes
from tilingqc.metrics.preprocessing import RawData
from tilingqc.metrics.replicates import ReplicateSets
from tilingqc.plot_data import ReferenceComparison, ReferenceComparisonPlot
from tilingqc.results import Verdict

MAX_SUSPECTS = 4
MAX_PROBES = 200_000
SCATTER_BIN_COUNT = 110
MIN_IMAGE_BINS, MAX_IMAGE_BINS = 8, 64
MIN_STRONG_INTENSITY = 2000
# If fewer probes reach `MIN_STRONG_INTENSITY`, the top `STRONG_FRACTION` count as strong.
MIN_STRONG_PROBES = 300
STRONG_FRACTION = 0.2
MIN_DISAGREEMENT_LOG2 = 1


def compare_suspects(
    correlations: FloatArray,
    raw: RawData,
    filtered: FilteredProbes,
    replicates: ReplicateSets,
    verdicts: tuple[Verdict, ...],
) -> ReferenceComparisonPlot:
    """Compare the worst flagged arrays or, if none is flagged, the least correlated array."""
    mean_correlations = stats.compute_mean_correlations(correlations)
    worst_first = sorted(
        np.flatnonzero(np.isfinite(mean_correlations)).tolist(),
        key=lambda index: (-verdicts[index].severity, mean_correlations[index]),
    )
    flagged_indices = [index for index in worst_first if verdicts[index].flagged]
    comparisons = [
        compare_with_reference(raw, filtered, replicates, verdicts, index)
        for index in flagged_indices[:MAX_SUSPECTS] or worst_first[:1]
    ]
    return ReferenceComparisonPlot(tuple(filter(None, comparisons)))


def compare_with_reference(
    raw: RawData,
    filtered: FilteredProbes,
    replicates: ReplicateSets,
    verdicts: tuple[Verdict, ...],
    array_index: int,
) -> ReferenceComparison | None:
    """Compare one array with its reference. Returns None if they share fewer than 2 probes."""
    stride = -(-len(filtered.probe_indices) // MAX_PROBES)
    matrix = filtered.values[:, ::stride]
    is_reference = _select_reference_arrays(replicates, verdicts, array_index)
    reference = stats.compute_column_medians(matrix[is_reference])
    is_known = np.isfinite(reference + matrix[array_index])
    reference, values = reference[is_known], matrix[array_index][is_known]
    if len(reference) < 2:
        return None
    low, high = np.quantile([reference, values], [0.0005, 0.9995]) + np.array([-0.1, 0.1])
    counts = np.histogram2d(values, reference, SCATTER_BIN_COUNT, [[low, high]] * 2)[0][::-1]

    is_strong = reference > np.log2(MIN_STRONG_INTENSITY)
    strong_probe_rule = f"above {MIN_STRONG_INTENSITY:,}"
    if is_strong.sum() < MIN_STRONG_PROBES or not raw.scale.has_intensities:
        is_strong = reference >= np.quantile(reference, 1 - STRONG_FRACTION)
        strong_probe_rule = f"top {STRONG_FRACTION:.0%}"
    disagrees = np.abs(values - reference)[is_strong] > MIN_DISAGREEMENT_LOG2
    image, probes = None, raw.selection.batch.probes
    if "x" in probes:
        image = stats.compute_binned_image(
            probes["x"].to_numpy(),
            probes["y"].to_numpy(),
            filtered.probe_indices[::stride][is_known][is_strong],
            disagrees,
            int(np.clip(np.sqrt(is_strong.sum()) / 1.4, MIN_IMAGE_BINS, MAX_IMAGE_BINS)),
        )
    return ReferenceComparison(
        array_index,
        value_range=(float(low), float(high)),
        log_density=np.log(np.where(counts > 0, counts, np.nan)),
        strong_probe_rule=strong_probe_rule,
        disagreement_fraction=float(disagrees.mean()),
        disagreement_image=image,
    )


def _select_reference_arrays(
    replicates: ReplicateSets, verdicts: tuple[Verdict, ...], array_index: int
) -> BoolArray:
    """Select the unflagged replicates; failing two of those, all unflagged or all other arrays."""
    labels = replicates.distinct.expand_values(replicates.labels)
    is_other = np.isfinite(labels) & (np.arange(len(labels)) != array_index)
    is_unflagged = is_other & ~np.array([verdict.flagged for verdict in verdicts])
    for mask in (is_unflagged & (labels == labels[array_index]), is_unflagged):
        if mask.sum() >= 2:
            return mask
    return is_other
