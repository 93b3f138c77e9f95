"""The outlier filter's statistics on 500 arrays of 55,000 probes, 2% missing, all in range."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import measure_best_time, print_comparison, run_r_script
from tilingqc import simulate
from tilingqc.batch import Batch
from tilingqc.metrics import correlation, preprocessing


def compute_indices(batch: Batch) -> list[np.ndarray]:
    """Run the pipeline's stages from the raw values to the two indices."""
    selection = preprocessing.select_arrays(batch)
    raw = preprocessing.compute_raw_levels(selection, preprocessing.detect_scale(selection))
    filtered = correlation.filter_probes(raw, correlation.FilterOptions(0, 1e9, "quantile"))
    indices = correlation.compute_mof_indices(
        correlation.compute_resistant_scale(filtered, raw),
        filtered,
        correlation.compute_correlations(filtered, raw),
        z_threshold=3,
    )
    return [indices.mean_correlations, indices.outlier_percents]


def run_benchmark(scratch_directory: Path, carroll_path: Path | None) -> None:
    batch = simulate.expression(500, 55_000)
    is_missing = np.random.default_rng(0).random(batch.values.shape) < 0.02
    batch = replace(batch, values=np.where(is_missing, np.nan, batch.values))

    batch.values.astype(float).tofile(scratch_directory / "values.bin")
    (r_seconds,) = run_r_script("mof.R", scratch_directory, len(batch.names))
    expected = np.fromfile(scratch_directory / "indices.bin").reshape(2, -1)
    errors = np.abs(expected - compute_indices(batch)).max(axis=1)
    assert (errors < [1e-4, 0.05]).all(), f"The indices differ from R's by {errors}"
    note = f"r within {errors[0]:.0e}, percent within {errors[1]:.2f}"
    seconds = measure_best_time(3, lambda: compute_indices(batch))
    print_comparison("Outlier filter, 500 × 55,000", seconds, r_seconds, "s", note)
