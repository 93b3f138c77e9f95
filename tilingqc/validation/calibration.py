"""How often the default verdicts flag clean batches, and miss faulty arrays."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tilingqc import simulate
from tilingqc.batch import Batch
from tilingqc.exceptions import InputError
from tilingqc.pipeline import compute_metrics, evaluate_checks
from tilingqc.results import get_flagging_checks
from tilingqc.settings import Settings
from tilingqc.stages import StageCache
from tilingqc.validation import reference_methods
from tilingqc.validation.parallel import run_trials

PROBE_COUNT = 12_000
KINDS = ("tiling", "expression")
NOISE_FACTORS = {"tiling": 1.5, "expression": 2.0}
BRIGHTNESS_FACTORS = {"bright": 8, "dim": 4}
MIN_LINEAR_MEDIAN = 30
# fault: the keys of the checks that name it correctly
EXPECTED_CAUSES = {
    "noise": {"noise"},
    "two noisy": {"noise"},
    "blemish": {"spatial"},
    "bright": {"brightness"},
    "dim": {"brightness"},
    "duplicate": {"copies"},
    "swap": {"swap"},
    "gradient": {"spatial"},
    "saturated": {"raw_range"},
    "gc": {"gc_bias"},
    "mixture": {"swap"},
}
LABEL_FAULTS = ("swap", "mixture")
FAULTS_NEEDING_SIX_ARRAYS = ("two noisy", *LABEL_FAULTS)
DESIGNS = ("alike", "weakly correlated", "groups", "unlabelled groups")


class Trial(NamedTuple):
    kind: str
    arrays: int
    fault: str
    seed: int


def select_design(trial: Trial) -> str:
    """Rotate by seed through the designs that the trial's size and fault allow."""
    if trial.fault in LABEL_FAULTS:
        return "groups"
    if trial.arrays >= 4:
        designs: Sequence[str] = DESIGNS
    elif trial.fault == "clean":
        # Without labels, the single array of a second group is indistinguishable from a bad one.
        designs = DESIGNS[:3]
    else:
        designs = DESIGNS[:2]
    return designs[trial.seed % len(designs)]


def simulate_trial(trial: Trial) -> tuple[Batch, list[int]]:
    """Return the trial's batch, and the indices of the arrays that have its fault."""
    rng = np.random.default_rng([trial.seed, trial.arrays, KINDS.index(trial.kind)])
    design, seed = select_design(trial), int(rng.integers(2**62))
    fault_count = {"clean": 0, "two noisy": 2}.get(trial.fault, 1)
    faulty_indices = rng.choice(trial.arrays, fault_count, replace=False).tolist()
    noise = np.ones(trial.arrays)
    if trial.fault in ("noise", "two noisy"):
        noise[faulty_indices] = NOISE_FACTORS[trial.kind]
    is_weak, has_groups = design == "weakly correlated", "groups" in design
    if trial.kind == "tiling":
        batch = simulate.tiling(
            trial.arrays,
            PROBE_COUNT,
            seed=seed,
            noise=noise,
            correlation=0.4 if is_weak else 0.9,
            difference=0.8 if has_groups else 0,
        )
    else:
        batch = simulate.expression(
            trial.arrays,
            PROBE_COUNT,
            seed=seed,
            noise=noise,
            groups=2 if has_groups else 1,
            noise_sd=1.5 if is_weak else 0.25,
        )
    batch = replace(batch, group="sample" if design == "groups" else None)
    if trial.fault in ("clean", "noise", "two noisy"):
        return batch, faulty_indices
    return inject_documented_fault(batch, trial.fault, faulty_indices[0], rng)


def inject_documented_fault(
    batch: Batch, fault: str, array_index: int, rng: np.random.Generator
) -> tuple[Batch, list[int]]:
    """Inject `fault` at the size in the manual. Returns the batch and the affected arrays."""
    is_partner = np.arange(len(batch.names)) != array_index
    if fault in LABEL_FAULTS:
        if batch.sheet is None or not batch.group or batch.sheet[batch.group].nunique() < 2:
            raise InputError(f"The fault {fault} requires two groups.")
        groups = batch.sheet[batch.group].to_numpy()
        is_partner = groups != groups[array_index]
    partner_index = int(rng.choice(np.flatnonzero(is_partner)))
    size = None
    if fault == "noise":
        size = NOISE_FACTORS["tiling" if batch.has_positions else "expression"]
    elif fault in BRIGHTNESS_FACTORS:
        # The factor is relative to the batch's median array, not to this array's own level.
        medians, level = np.nanmedian(batch.values, axis=1), 1
        if medians.min() > MIN_LINEAR_MEDIAN:
            level = medians[array_index] / np.median(np.delete(medians, array_index))
        size = BRIGHTNESS_FACTORS[fault] * (1 / level if fault == "bright" else level)
    faulty_batch = simulate.inject(
        batch,
        fault,
        batch.names[array_index],
        size=size,
        other=batch.names[partner_index],
        seed=int(rng.integers(2**62)),
    )
    if fault in ("swap", "duplicate"):
        return faulty_batch, [array_index, partner_index]
    return faulty_batch, [array_index]


def score_batch(batch: Batch, fault: str, faulty_indices: list[int]) -> dict[str, Any]:
    """Record whether each method flags every faulty array or, in a clean batch, any array."""
    settings, cache = Settings(), StageCache()
    metrics = compute_metrics(batch, settings, None, cache)
    results = evaluate_checks(metrics, settings, cache).values()
    flagging_keys = [
        [check.key for check in get_flagging_checks(results, index)]
        for index in range(metrics.array_count)
    ]
    masks = {
        "tilingqc": np.array([bool(keys) for keys in flagging_keys]),
        "NUSE > 1.05": reference_methods.apply_nuse_rule(metrics),
        "fence": reference_methods.apply_fence_rule(metrics),
    }
    row: dict[str, Any] = dict.fromkeys([*masks, "cause named"], np.nan)
    for method, is_flagged in masks.items():
        if is_flagged is not None:
            row[method] = float(
                is_flagged[faulty_indices].all() if faulty_indices else is_flagged.any()
            )
    if faulty_indices:
        leading_keys = {next(iter(flagging_keys[index]), "") for index in faulty_indices}
        row["cause named"] = float(leading_keys <= EXPECTED_CAUSES[fault])
    other_keys = {
        key
        for index, keys in enumerate(flagging_keys)
        if index not in faulty_indices
        for key in keys
    }
    return row | {"others flagged": float(bool(other_keys)), "by": " ".join(sorted(other_keys))}


def run_trial(trial: Trial) -> dict[str, Any]:
    batch, faulty_indices = simulate_trial(trial)
    scores = score_batch(batch, trial.fault, faulty_indices)
    return trial._asdict() | {"design": select_design(trial)} | scores


def run_simulated_study(
    array_counts: Sequence[int],
    clean_count: int,
    faulty_count: int,
    first_seed: int,
    worker_count: int | None = None,
) -> pd.DataFrame:
    """Score `clean_count` clean batches and `faulty_count` with each fault, per kind and size."""
    trials = [
        Trial(kind, array_count, fault, first_seed + offset)
        for kind, array_count, fault in product(KINDS, array_counts, ["clean", *EXPECTED_CAUSES])
        if array_count >= 6 or fault not in FAULTS_NEEDING_SIX_ARRAYS
        for offset in range(clean_count if fault == "clean" else faulty_count)
    ]
    return run_trials(run_trial, trials, worker_count)


def run_injection_study(batch: Batch, seed: int = 0, max_arrays: int = 12) -> pd.DataFrame:
    """Inject each fault that `batch` allows into up to `max_arrays` unflagged arrays, in turn."""
    settings, cache, rng = Settings(), StageCache(), np.random.default_rng(seed)
    metrics = compute_metrics(batch, settings, None, cache)
    results = evaluate_checks(metrics, settings, cache).values()
    unflagged = [i for i in range(metrics.array_count) if not get_flagging_checks(results, i)]
    faults = [fault for fault in EXPECTED_CAUSES if fault != "two noisy"]
    if not metrics.raw.scale.has_intensities:
        faults = [fault for fault in faults if fault not in BRIGHTNESS_FACTORS]
    rows = []
    for fault, array_index in product(faults, rng.permutation(unflagged)[:max_arrays].tolist()):
        try:
            faulty_batch, faulty_indices = inject_documented_fault(batch, fault, array_index, rng)
        except InputError:  # The batch lacks the coordinates, sequences or groups for this fault.
            continue
        rows.append({"fault": fault} | score_batch(faulty_batch, fault, faulty_indices))
    return pd.DataFrame(rows)
