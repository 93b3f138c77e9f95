"""The outlier rules of affyPLM and arrayQualityMetrics, implemented from their definitions."""

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import pdist, squareform

from tilingqc._typing import BoolArray
from tilingqc.metrics.records import Metrics
from tilingqc.metrics.window_fits import compute_fit_quantiles
from tilingqc.stages import Unavailable, require

MAX_MEDIAN_NUSE = 1.05
MAX_PROBES = 5000


def apply_nuse_rule(metrics: Metrics) -> BoolArray | None:
    """Flag a median NUSE above 1.05. Returns None without windows or probe sets."""
    if isinstance(metrics.fits, Unavailable):
        return None
    quantiles = compute_fit_quantiles(require(metrics.windows), metrics.fits)
    return (quantiles["nuse_full"]["median"] > MAX_MEDIAN_NUSE).to_numpy()


def exceeds_tukey_fence(statistic: NDArray[np.floating]) -> BoolArray:
    """Return whether each value is above the upper hinge by over 1.5 times the hinge spread."""
    ordered, half_count = np.sort(statistic), (len(statistic) + 1) // 2
    lower_hinge, upper_hinge = np.median(ordered[:half_count]), np.median(ordered[-half_count:])
    return statistic > upper_hinge + 1.5 * (upper_hinge - lower_hinge)


def apply_fence_rule(metrics: Metrics) -> BoolArray:
    """Flag an array that exceeds the fence on either of arrayQualityMetrics' relative statistics.

    They are the summed mean absolute distance from the other arrays, here after normalization,
    and the Kolmogorov–Smirnov distance of the raw log values from those of all arrays pooled.
    """
    stride = 1 + len(metrics.batch.probes) // MAX_PROBES
    values = metrics.preprocessed.values[:, ::stride]
    distances = squareform(pdist(values[:, np.isfinite(values).all(axis=0)], "cityblock"))
    logs = metrics.raw.compute_log_values(slice(None, None, stride))
    logs = np.sort(logs[:, np.isfinite(logs).all(axis=0)], axis=1)
    grid = np.quantile(logs, np.linspace(0, 1, 200))
    cdfs = np.array([np.searchsorted(row, grid, "right") for row in logs]) / logs.shape[1]
    ks_distances = np.abs(cdfs - cdfs.mean(axis=0)).max(axis=1)
    return exceeds_tukey_fence(distances.sum(axis=1)) | exceeds_tukey_fence(ks_distances)
