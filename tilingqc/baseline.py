"""A baseline: the accepted arrays of earlier runs, stored for a sample of their probes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tilingqc._typing import Float32Array, FloatArray, IndexArray


@dataclass(frozen=True, eq=False)
class Baseline:
    """Reference arrays with which later batches of the same layout are compared."""

    name: str
    layout_hash: str
    settings: dict[str, Any]
    """The resolved settings that `values` depends on."""
    probe_indices: IndexArray
    """The sampled probes, as indices into the layout's canonical order, grouped by window."""
    window_sizes: IndexArray
    """The probe count of each window. A layout without windows has one entry."""
    values: Float32Array
    """Log2 values before normalization, of shape (array_count, sampled_probe_count)."""
    run_indices: IndexArray
    """The index of the run that each array came from."""
    relative_noise: FloatArray
    """Each array's noise-to-signal ratio within its own run; NaN if that had too few arrays."""
    raw_medians: FloatArray
    """Each array's raw log2 median."""
    directory: Path | None = None
    """The directory that the baseline was loaded from."""
