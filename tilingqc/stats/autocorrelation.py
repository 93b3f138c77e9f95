"""The autocorrelation of each array along the genome."""

from collections.abc import Mapping

import numpy as np

from tilingqc._typing import BoolArray, Float32Array, FloatArray
from tilingqc.stats._jit import compile_kernel
from tilingqc.stats.parallel import map_parallel


def compute_autocorrelations(
    matrix: Float32Array, pair_masks: Mapping[int, BoolArray]
) -> FloatArray:
    """Compute each row's autocovariance at each lag, divided by the row's variance.

    Parameters
    ----------
    matrix
        Values of shape (array_count, probe_count), in genomic order. NaN is ignored.
    pair_masks
        For each lag, a mask of shape (probe_count - lag,). Element `i` selects the pair of probes
        `i` and `i + lag`.

    Returns
    -------
    Autocorrelations of shape (array_count, lag_count). 0 for a lag without a valid pair.
    """
    all_probes = np.ones(matrix.shape[1], bool)

    def compute_row_autocorrelations(row: Float32Array) -> list[float]:
        is_valid = ~np.isnan(row)
        centered = row - np.float32(row.sum(where=is_valid, dtype=float) / max(is_valid.sum(), 1))
        variance = max(_compute_mean_product(centered, centered, all_probes), 1e-30)
        return [
            _compute_mean_product(centered[lag:], centered, mask) / variance
            for lag, mask in pair_masks.items()
        ]

    return np.array(map_parallel(compute_row_autocorrelations, list(matrix)))


@compile_kernel
def _compute_mean_product(left: Float32Array, right: Float32Array, mask: BoolArray) -> float:
    """Return the mean of `left * right` over the indices that `mask` selects, ignoring NaN."""
    total, pair_count = 0.0, 0
    for index in range(len(mask)):
        product = left[index] * right[index]
        is_valid = mask[index] & (not np.isnan(product))
        total += product if is_valid else 0.0
        pair_count += is_valid
    return total / max(pair_count, 1)
