"""A batch of more than 2**31 values. It needs 13 GB of memory and 10 GB of disk, so it is opt-in."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import tilingqc as tq
from benchmarks.harness import print_timing
from tilingqc import simulate

ARRAY_COUNT = 545
PROBE_COUNT = 4_200_000


def simulate_memory_mapped_batch(path: Path) -> tq.Batch:
    """Return a batch whose values are stored in `path`. Its last array has twice the noise."""
    rng = np.random.default_rng(0)
    template_batch = simulate.tiling(1, PROBE_COUNT)
    values = np.memmap(path, np.float32, "w+", shape=(ARRAY_COUNT, PROBE_COUNT))
    for index, row in enumerate(values):
        noise_sd = 0.6 if index == ARRAY_COUNT - 1 else 0.3
        noise = rng.standard_normal(PROBE_COUNT, np.float32) * noise_sd
        row[:] = template_batch.values[0] * np.exp2(noise)
    arrays = pd.DataFrame({"array": [f"A{index + 1}" for index in range(ARRAY_COUNT)]})
    return replace(template_batch, values=values, arrays=arrays, sheet=None)


def run_benchmark(temporary_directory: Path, carroll_path: Path | None) -> None:
    """Print this module's row of the result table."""
    batch = simulate_memory_mapped_batch(temporary_directory / "values")
    start_time = time.perf_counter()
    result = tq.assess(batch)
    seconds = time.perf_counter() - start_time
    assert result.flagged["array"].tolist() == [f"A{ARRAY_COUNT}"], result
    noise_ratio = result.flagged["noise_ratio"].item()
    note = f"the last has twice the noise, and is found at {noise_ratio:.2f}"
    print_timing(f"`assess`, {ARRAY_COUNT} × {PROBE_COUNT:,}", seconds, note)
