"""Detection of the region of a chip in which an array deviates most from the other arrays."""

from dataclasses import dataclass

import numpy as np

from tilingqc._typing import Float32Array, FloatArray, IndexArray, LabelArray
from tilingqc.stats.descriptive import compute_binned_totals, subtract_reference_profiles
from tilingqc.stats.medians import compute_column_medians

# A patch is a square with 1/6 of the chip's side, which is 3% of its area.
PATCHES_PER_SIDE = 6
MIN_PROBES_PER_PATCH = 25


@dataclass(frozen=True)
class Patches:
    """The spatial statistics of each array. The first axis of each field is the array."""

    residuals: FloatArray
    """The mean residual in each bin, of shape (array_count, height, width)."""
    shift: FloatArray
    """The signed mean residual of the most deviant patch. NaN if no patch has enough probes."""
    z: FloatArray
    """The absolute `shift` in standard errors."""
    center: FloatArray
    """That patch's center as (y, x) fractions of the chip, of shape (array_count, 2)."""
    gradient_fraction: FloatArray
    """The fraction of the variance of the patch means that a plane explains."""
    noise_ratio: FloatArray
    """The highest relative noise of a patch, divided by the 10th percentile over the patches."""


def find_patches(
    deviations: Float32Array,
    bin_indices: IndexArray,
    grid_shape: tuple[int, int],
    labels: LabelArray,
) -> Patches:
    """Slide a square patch over the chip, and find each array's most deviant position.

    Arrays are compared after averaging within a patch, so that a defect on one of three arrays does
    not bias the other two.

    Parameters
    ----------
    deviations
        Log2 values minus each probe's mean, of shape (array_count, probe_count).
    bin_indices, grid_shape
        Each probe's bin and the grid's (height, width), from `assign_grid_bins`.
    labels
        The replicate group of each array, for `subtract_reference_profiles`.

    Returns
    -------
    The residual image and the patch statistics of each array.
    """
    array_count = len(deviations)
    height, width = grid_shape
    totals = compute_binned_totals(deviations, bin_indices, height * width)
    sums, absolute_sums, counts = totals.reshape(3, array_count, height, width)
    patch_side = max(1, round(np.sqrt(height * width) / PATCHES_PER_SIDE))
    patch_shape = min(patch_side, height), min(patch_side, width)
    patch_counts = _compute_box_sums(counts, patch_shape)
    position_shape = patch_counts.shape[1:]
    # Ignore patches at the edge of the printed area, whose few probes give an unreliable mean.
    min_count = max(MIN_PROBES_PER_PATCH, 0.4 * np.median(patch_counts[patch_counts > 0]))
    patch_counts = np.where(patch_counts >= min_count, patch_counts, np.nan)
    patch_counts = patch_counts.reshape(array_count, -1)

    def compute_patch_means(bin_sums: FloatArray) -> FloatArray:
        return _compute_box_sums(bin_sums, patch_shape).reshape(array_count, -1) / patch_counts

    with np.errstate(all="ignore"):
        residuals = _compute_centered_residuals((sums / counts).reshape(array_count, -1), labels)
        shifts = _compute_centered_residuals(compute_patch_means(sums), labels)
        log_noise = np.log(compute_patch_means(absolute_sums) + 1e-9)
        log_noise = _compute_centered_residuals(log_noise, labels)
    # Deviations from the mean underestimate the SD of the residuals from the other arrays' median.
    sds = np.array([np.nanstd(row) for row in deviations]) * array_count / (array_count - 1)
    has_valid_patch = np.isfinite(shifts).any(axis=1)
    shifts = np.nan_to_num(shifts)
    array_indices, peak_positions = np.arange(array_count), np.abs(shifts).argmax(axis=1)
    peak_shifts = shifts[array_indices, peak_positions]
    peak_counts = patch_counts[array_indices, peak_positions]
    log_noise = np.sort(np.nan_to_num(log_noise), axis=1)
    noise_ratios = np.exp(log_noise[:, -1] - log_noise[:, log_noise.shape[1] // 10])

    centers = (np.indices(position_shape).reshape(2, -1).T + np.divide(patch_shape, 2)) / grid_shape
    plane_basis = np.linalg.qr(centers - centers.mean(axis=0))[0]
    explained_squares = ((shifts @ plane_basis) ** 2).sum(axis=1)
    total_squares = ((shifts - shifts.mean(axis=1, keepdims=True)) ** 2).sum(axis=1)
    return Patches(
        residuals=residuals.reshape(sums.shape),
        shift=np.where(has_valid_patch, peak_shifts, np.nan),
        z=np.abs(peak_shifts) * np.sqrt(peak_counts) / np.maximum(sds, 1e-9),
        center=centers[peak_positions],
        gradient_fraction=explained_squares / np.maximum(total_squares, 1e-30),
        noise_ratio=np.where(has_valid_patch, noise_ratios, np.nan),
    )


def _compute_box_sums(images: FloatArray, box_shape: tuple[int, int]) -> FloatArray:
    """Sum each image over a box at each position inside it, with a summed-area table."""
    table = np.pad(images.cumsum(axis=1).cumsum(axis=2), [(0, 0), (1, 0), (1, 0)])
    box_height, box_width = box_shape
    strip_sums = table[:, box_height:] - table[:, :-box_height]
    return strip_sums[:, :, box_width:] - strip_sums[:, :, :-box_width]


def _compute_centered_residuals(profiles: FloatArray, labels: LabelArray) -> FloatArray:
    """Subtract each row's reference profile, and then the median of its residuals."""
    residuals = subtract_reference_profiles(profiles, labels)
    return residuals - compute_column_medians(residuals.T)[:, None]
