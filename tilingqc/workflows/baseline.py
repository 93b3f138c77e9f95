"""Create a baseline from the accepted arrays of archived runs."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tilingqc.archive import baselines, decisions
from tilingqc.archive.runs import Run
from tilingqc.archive.storage import require_writable
from tilingqc.baseline import Baseline
from tilingqc.batch import Batch
from tilingqc.exceptions import InputError
from tilingqc.fingerprint import compute_layout_hash
from tilingqc.metrics.baseline import compute_canonical_logs, sample_baseline_probes
from tilingqc.pipeline import compute_base_metrics
from tilingqc.progress import ProgressCallback, ignore_progress, use_progress_callback
from tilingqc.readers.formats import parquet
from tilingqc.settings import Settings
from tilingqc.stages import StageCache, get_if_available
from tilingqc.workflows.request import ReadRequest

MIN_BASELINE_ARRAYS = 4
PER_ARRAY_FIELDS = ("values", "run_indices", "relative_noise", "raw_medians")


def create_baseline(
    name: str, runs: Sequence[Run], archive: Path, progress: ProgressCallback = ignore_progress
) -> Path:
    """Read the inputs of `runs` again, and store their accepted arrays as the baseline `name`.

    Returns
    -------
    The baseline's directory in `archive`.
    """
    require_writable(archive)
    if baselines.get_baseline_directory(archive, name).exists():
        raise InputError(
            f"There is a baseline called {name} already, and runs may rely on it. "
            "Choose another name."
        )
    _check_run_inputs(runs)
    baseline, members = None, {}
    for run in runs:
        batch = ReadRequest.from_run(run).read(progress)
        accepted_names = set(decisions.list_accepted_arrays(run))
        try:
            with use_progress_callback(progress):
                baseline, members[run.key] = build_baseline(
                    name, batch, run.settings, accepted_names, baseline
                )
        except InputError as error:
            if baseline is None:
                raise
            raise InputError(f"{run.key} cannot be combined with {runs[0].key}. {error}") from None
    array_count = len(baseline.run_indices) if baseline else 0
    if baseline is None or array_count < MIN_BASELINE_ARRAYS:
        raise InputError(
            f"A baseline needs {MIN_BASELINE_ARRAYS} accepted arrays; got {array_count}. Add runs."
        )
    progress("Storing the baseline", 0)
    return baselines.store_baseline(archive, baseline, members)


def _check_run_inputs(runs: Sequence[Run]) -> None:
    """Reject changed inputs, and repeated ones, which would understate the baseline's spread."""
    seen_checksums = set()
    for run in runs:
        if changes := run.find_changed_inputs():
            raise InputError(f"{changes[0]} A baseline needs the inputs of {run.key} as they were.")
        checksums = tuple(file["sha256"] for file in run.record["inputs"])
        checksums = checksums or (run.record["files"][parquet.FILE_NAME],)
        if checksums in seen_checksums:
            raise InputError(
                f"{run.key} has the same inputs as another of these runs. Name only one of them."
            )
        seen_checksums.add(checksums)


def build_baseline(
    name: str,
    batch: Batch,
    settings: Settings,
    accepted_names: Collection[str],
    existing_baseline: Baseline | None = None,
) -> tuple[Baseline, list[str]]:
    """Build a baseline from the usable arrays in `accepted_names`, or extend `existing_baseline`.

    Returns
    -------
    The baseline, and the names of the arrays that were added.
    """
    metrics = compute_base_metrics(batch, settings, existing_baseline, StageCache())
    raw, names = metrics.raw, np.array(metrics.array_names, object)
    is_added = raw.is_usable & np.array([array in accepted_names for array in names])
    if existing_baseline is None:
        probe_indices, window_sizes = sample_baseline_probes(raw, get_if_available(metrics.windows))
        run_index = 0
    else:
        probe_indices = existing_baseline.probe_indices
        window_sizes = existing_baseline.window_sizes
        run_index = existing_baseline.run_indices.max(initial=-1) + 1
    baseline = Baseline(
        name,
        compute_layout_hash(batch.probes),
        metrics.binding_settings,
        probe_indices,
        window_sizes,
        values=compute_canonical_logs(raw, probe_indices)[is_added],
        run_indices=np.full(is_added.sum(), run_index),
        relative_noise=metrics.relative_noise[is_added],
        raw_medians=raw.levels["median"].to_numpy()[is_added],
    )
    if existing_baseline is not None:
        combined: dict[str, Any] = {
            field: np.concatenate([getattr(existing_baseline, field), getattr(baseline, field)])
            for field in PER_ARRAY_FIELDS
        }
        baseline = replace(baseline, **combined)
    return baseline, names[is_added].tolist()
