"""Run many small simulation trials on all cores."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import pandas as pd
from rich.progress import track

from tilingqc.process_pool import run_in_processes

Trial = Callable[[Any], dict[str, Any]]

CASES_PER_TASK = 10


def run_trials(trial: Trial, cases: Sequence[Any], workers: int | None) -> pd.DataFrame:
    """Run `trial` on each case in worker processes, which suit small batches better than threads.

    Parameters
    ----------
    trial
        A picklable function that maps a case to a row.
    cases
        The argument of each call.
    workers
        The number of processes, or None for one per core.

    Returns
    -------
    One row per case, in the order of `cases`.
    """
    starts = range(0, len(cases), CASES_PER_TASK)
    chunks = [cases[start : start + CASES_PER_TASK] for start in starts]
    rows_by_chunk = {}
    with closing(run_in_processes(partial(_run_chunk, trial), chunks, workers)) as completed:
        for index, future in track(completed, "Simulating", len(chunks), transient=True):
            rows_by_chunk[index] = future.result()
    return pd.DataFrame([row for index in range(len(chunks)) for row in rows_by_chunk[index]])


def _run_chunk(trial: Trial, cases: Sequence[Any]) -> list[dict[str, Any]]:
    return [trial(case) for case in cases]
