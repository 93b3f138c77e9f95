"""Unoptimized float64 reference implementations of the statistics, written from their definitions.

A `window` has the shape (probe_count, array_count), with NaN where a value is missing.
"""

from typing import NamedTuple

import numpy as np
from scipy.stats import rankdata


class HuberFit(NamedTuple):
    weights: np.ndarray
    residuals: np.ndarray
    standard_errors: np.ndarray
    """Of the array effects, unscaled."""


def fit_huber_model(window):
    """Fit `array + probe` by iteratively reweighted least squares on an explicit design matrix."""
    probe_count, array_count = window.shape
    is_valid = np.isfinite(window)
    probe_indices, array_indices = np.nonzero(is_valid)
    sum_contrasts = np.vstack([np.eye(probe_count - 1), -np.ones(probe_count - 1)])
    design = np.hstack([np.eye(array_count)[array_indices], sum_contrasts[probe_indices]])
    response = window[is_valid]

    def compute_residuals(weights):
        root_weights = np.sqrt(weights)
        coefficients = np.linalg.lstsq(design * root_weights[:, None], response * root_weights)[0]
        return response - design @ coefficients

    weights = np.ones(len(response))
    residuals = compute_residuals(weights)
    for _ in range(20):
        scale = np.median(np.abs(residuals)) / 0.6745
        if scale < 1e-10:
            break
        weights = np.minimum(1, 1.345 * scale / np.maximum(np.abs(residuals), 1e-300))
        previous_residuals, residuals = residuals, compute_residuals(weights)
        change = np.linalg.norm(previous_residuals - residuals)
        if change / np.linalg.norm(previous_residuals) < 1e-4:
            break
    weight_matrix, residual_matrix = np.zeros(window.shape), np.full(window.shape, np.nan)
    weight_matrix[is_valid], residual_matrix[is_valid] = weights, residuals
    covariance = np.linalg.inv(design.T @ (design * weights[:, None]))
    return HuberFit(weight_matrix, residual_matrix, np.sqrt(np.diag(covariance)[:array_count]))


def compute_nuse(window):
    standard_errors = fit_huber_model(window).weights.sum(axis=0) ** -0.5
    return standard_errors / np.median(standard_errors)


def compute_full_nuse(window):
    standard_errors = fit_huber_model(window).standard_errors
    return standard_errors / np.median(standard_errors)


def compute_rle(window):
    residuals = np.column_stack([window, np.nanmedian(window, axis=1)])
    effects, previous_sum = np.zeros(residuals.shape[1]), 0
    for _ in range(10):
        residuals -= np.nanmedian(residuals, axis=1, keepdims=True)
        column_medians = np.nanmedian(residuals, axis=0)
        residuals -= column_medians
        effects += column_medians
        absolute_sum = np.nansum(np.abs(residuals))
        if absolute_sum == 0 or abs(1 - previous_sum / absolute_sum) < 0.01:
            break
        previous_sum = absolute_sum
    return effects[:-1] - effects[-1]


def normalize_quantiles(values):
    """Return a quantile-normalized copy of `values`, of shape (array_count, probe_count)."""
    probabilities = np.linspace(0, 1, values.shape[1])
    target = np.nanquantile(values, probabilities, axis=1).mean(axis=1)
    normalized = np.full(values.shape, np.nan)
    for array_index, row in enumerate(values):
        is_valid = np.isfinite(row)
        relative_ranks = (rankdata(row[is_valid]) - 1) / (is_valid.sum() - 1)
        normalized[array_index, is_valid] = np.interp(relative_ranks, probabilities, target)
    return normalized


def compute_deviation_ratios(values):
    """Return each row's RMS distance from the median of the others, over the median distance."""
    distances = [
        np.sqrt(np.mean((row - np.median(np.delete(values, index, axis=0), axis=0)) ** 2))
        for index, row in enumerate(values)
    ]
    return np.array(distances) / np.median(distances)


def adjust_holm(p_values):
    """Return, for each test, the smallest alpha at which Holm's procedure rejects it."""
    return [
        min(1, max(lower * (p_values >= lower).sum() for lower in p_values[p_values <= p_value]))
        for p_value in p_values
    ]
