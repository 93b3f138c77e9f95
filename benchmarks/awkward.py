"""Time the assessment, the charts, the readers and the commands on atypical inputs."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

import tilingqc as tq
from benchmarks.harness import measure_best_time, measure_command, print_timing
from tilingqc import charts, simulate


def generate_batches() -> Iterator[tuple[str, tq.Batch, dict[str, Any]]]:
    """Yield each case's name, batch and settings."""
    rng = np.random.default_rng(0)
    probe_count = 700_000
    batch = simulate.tiling(9, probe_count)
    sparse_values = np.where(rng.random(batch.values.shape) < 0.7, np.nan, batch.values)
    contigs = pd.Categorical((np.arange(probe_count) // 20).astype(str))
    yield "9 × 700,000", batch, {}
    yield "70% missing", replace(batch, values=sparse_values), {}
    yield "shuffled", batch.take_probes(rng.permutation(probe_count)), {}
    yield "35,000 contigs", replace(batch, probes=batch.probes.assign(chrom=contigs)), {}
    yield "windows of 100 bp", batch, {"window": 100, "min_probes": 3}
    yield "windows of 10 Mb", batch, {"window": 10_000_000}
    yield "every window tested", batch, {"test_windows": 0}
    yield "`probe` scheme", batch, {"scheme": "probe"}
    yield "300 × 100,000, tiling", simulate.tiling(300, 100_000), {}
    yield "500 × 55,000", simulate.expression(500, 55_000), {}
    yield "2,000 × 22,000", simulate.expression(2000, 22_000, groups=7), {}


def write_input_files(output_directory: Path) -> Iterator[tuple[str, Path]]:
    """Write one batch in several formats, and yield each format's name and path."""
    frame = simulate.expression(500, 55_000).to_frame().drop(columns=["x", "y", "gc"])
    frame.iloc[:, 1:] += np.float32(0.25)
    table_path = output_directory / "plain.csv"
    csv.write_csv(pa.table(frame), table_path)
    yield "one table", table_path

    decimal_comma_path = output_directory / "commas.csv"
    decimal_comma_path.write_text(table_path.read_text().replace(",", ";").replace(".", ","))
    yield "decimal commas", decimal_comma_path

    array_directory = output_directory / "arrays"
    array_directory.mkdir()
    for name in frame.columns[1:]:
        table = pa.table({"id": frame["probe"], "value": frame[name]})
        csv.write_csv(table, array_directory / f"{name}.csv")
    yield "a file an array", array_directory


def time_assessment(name: str, batch: tq.Batch, settings: dict[str, Any]) -> None:
    """Print the time to assess `batch`, and the time to build and serialize all of its charts."""
    start_time = time.perf_counter()
    result = tq.assess(batch, **settings)
    assessed_time = time.perf_counter()
    for key in result.checks:
        for chart in charts.build_charts(result, key):
            charts.serialize_chart(chart, result)
    chart_seconds = time.perf_counter() - assessed_time
    print_timing(f"`assess`, {name}", assessed_time - start_time, f"charts {chart_seconds:.1f} s")


def time_command(subcommand: str, *arguments: object) -> None:
    """Print the time and the peak memory of one `tilingqc` command."""
    seconds, peak_gigabytes, _ = measure_command(subcommand, *arguments, runs=1)
    print_timing(f"`tilingqc {subcommand}` on that table", seconds, f"{peak_gigabytes:.2f} GB")


def run_benchmark(temporary_directory: Path, carroll_path: Path | None) -> None:
    tq.assess(simulate.tiling(), scheme="probe")  # Exclude JIT compilation from the timings.
    for name, batch, settings in generate_batches():
        time_assessment(name, batch, settings)
    for name, path in write_input_files(temporary_directory):
        print_timing(
            f"`read`, 500 × 55,000, {name}", measure_best_time(1, lambda path=path: tq.read(path))
        )

    archive = temporary_directory / "qc"
    time_command("report", temporary_directory / "plain.csv", "--archive", archive)
    run_directory = next(archive.glob("*/*/run.json")).parent
    time_command("rerun", run_directory)
    time_command("baseline", "reference", run_directory)
    time_command("decide", run_directory, "S01", "--accept", "--why", "timing")
    time_command("keep", run_directory)
    time_command("verify", archive)
    time_command("index", archive)
