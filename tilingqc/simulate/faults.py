"""Injection of faults into a simulated or real batch."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from tilingqc._typing import FloatArray
from tilingqc.batch import Batch
from tilingqc.exceptions import InputError
from tilingqc.formatting import suggest_choice
from tilingqc.metrics.preprocessing import detect_scale, select_arrays

BLEMISH_AREA_FRACTION = 0.04


@dataclass(frozen=True)
class _FaultContext:
    """The inputs of a function that computes the faulty array's log2 values."""

    batch: Batch
    log_values: FloatArray
    """A writable copy of the whole batch."""
    array_index: int
    other_index: int
    size: float
    rng: np.random.Generator

    @property
    def array_values(self) -> FloatArray:
        return self.log_values[self.array_index]

    @property
    def other_values(self) -> FloatArray:
        return self.log_values[self.other_index]

    def get_probe_column(self, name: str) -> FloatArray:
        if name not in self.batch.probes:
            raise InputError(
                f"This fault requires the column {name!r} in batch.probes. "
                "Read the batch with a layout that has it, or choose another fault."
            )
        return self.batch.probes[name].to_numpy(float)

    def compute_unit_coordinates(self) -> tuple[FloatArray, FloatArray]:
        """Return each probe's x and y on the chip, scaled to [0, 1]."""
        x, y = self.get_probe_column("x"), self.get_probe_column("y")
        return (x - x.min()) / np.ptp(x), (y - y.min()) / np.ptp(y)


def _add_noise(context: _FaultContext) -> FloatArray:
    values = context.array_values
    with np.errstate(invalid="ignore"):
        differences = np.delete(context.log_values, context.array_index, axis=0) - values
    differences = np.where(np.isfinite(differences), differences, np.nan)
    # The existing noise variance is half that of the difference from the most similar array.
    existing_variance = np.nanvar(differences, axis=1).min() / 2
    added_sd = np.sqrt(existing_variance * (context.size**2 - 1))
    return values + context.rng.normal(0, added_sd, len(values))


def _add_blemish(context: _FaultContext) -> FloatArray:
    x, y = context.compute_unit_coordinates()
    radius = np.sqrt(BLEMISH_AREA_FRACTION / np.pi)
    center_x, center_y = context.rng.uniform(radius, 1 - radius, 2)
    is_inside = np.hypot(x - center_x, y - center_y) < radius
    return context.array_values + np.where(is_inside, context.size, 0)


def _add_gradient(context: _FaultContext) -> FloatArray:
    x, _ = context.compute_unit_coordinates()
    return context.array_values + context.size * (x - 0.5)


def _decrease_brightness(context: _FaultContext) -> FloatArray:
    return context.array_values - np.log2(context.size)


def _increase_brightness(context: _FaultContext) -> FloatArray:
    return context.array_values + np.log2(context.size)


def _saturate_spots(context: _FaultContext) -> FloatArray:
    return np.minimum(context.array_values, np.nanquantile(context.array_values, 1 - context.size))


def _add_gc_bias(context: _FaultContext) -> FloatArray:
    gc_fractions = context.get_probe_column("gc")
    gc_range = np.ptp(np.nanquantile(gc_fractions, [0.05, 0.95]))
    scaled_gc = np.nan_to_num((gc_fractions - np.nanmean(gc_fractions)) / gc_range)
    return context.array_values + context.size * scaled_gc


def _swap_arrays(context: _FaultContext) -> FloatArray:
    """Overwrite the other array in `context.log_values`, and return its previous values."""
    other_values = context.other_values.copy()
    context.log_values[context.other_index] = context.array_values
    return other_values


def _mix_arrays(context: _FaultContext) -> FloatArray:
    fraction = context.size
    return np.log2((1 - fraction) * 2**context.array_values + fraction * 2**context.other_values)


def _duplicate_array(context: _FaultContext) -> FloatArray:
    return context.other_values + context.rng.normal(0, context.size, len(context.other_values))


@dataclass(frozen=True)
class Fault:
    """A type of fault that `inject` accepts."""

    compute_log_values: Callable[[_FaultContext], FloatArray]
    default_size: float
    requires_other: bool = False


FAULTS = {
    "noise": Fault(_add_noise, default_size=2),
    "blemish": Fault(_add_blemish, default_size=0.6),
    "gradient": Fault(_add_gradient, default_size=1.2),
    "dim": Fault(_decrease_brightness, default_size=4),
    "bright": Fault(_increase_brightness, default_size=8),
    "saturated": Fault(_saturate_spots, default_size=0.05),
    "gc": Fault(_add_gc_bias, default_size=1),
    "swap": Fault(_swap_arrays, default_size=1, requires_other=True),
    "mixture": Fault(_mix_arrays, default_size=0.5, requires_other=True),
    "duplicate": Fault(_duplicate_array, default_size=0.005, requires_other=True),
}


def inject(
    batch: Batch,
    fault: str,
    array: str,
    *,
    size: float | None = None,
    other: str | None = None,
    seed: int = 0,
) -> Batch:
    """Return a copy of a batch in which one array has a fault.

    Parameters
    ----------
    batch
        A simulated or real batch, of linear or log2 values. It is not modified.
    fault
        The type of fault:

        =========  =======  =================================================================
        `fault`    Default  Meaning of `size`
        =========  =======  =================================================================
        noise      2        The multiplier of the noise standard deviation, at least 1
        blemish    0.6      The log2 shift in a random disk that covers 4% of the chip
        gradient   1.2      The log2 difference between the chip's left and right edges
        dim        4        The divisor of the intensities
        bright     8        The multiplier of the intensities
        saturated  0.05     The fraction of the spots that are clipped to a common maximum
        gc         1        The log2 difference between the 5th and 95th percentile of GC
        swap       none     Unused: `array` and `other` exchange their values
        mixture    0.5      The fraction of `other` in the linear intensities
        duplicate  0.005    The log2 standard deviation of the jitter on a copy of `other`
        =========  =======  =================================================================
    array
        The name of the array to modify.
    size
        The magnitude of the fault. See the table for its meaning and default.
    other
        The name of the second array. Required for `swap`, `mixture` and `duplicate`.
    seed
        The random seed for `noise`, `blemish` and `duplicate`.

    Returns
    -------
    The modified copy, on the same scale as `batch`.

    Raises
    ------
    InputError
        If `fault` or an array name is unknown, if `other` is required and missing, or if the probes
        lack the chip coordinates (`blemish`, `gradient`) or the GC content (`gc`).

    Examples
    --------
    >>> from tilingqc import simulate
    >>> clean = simulate.tiling(arrays=6, seed=1)
    >>> blemished = simulate.inject(clean, "blemish", "IP_2")
    >>> mixed = simulate.inject(clean, "mixture", "IP_1", other="INP_1", size=0.3)
    >>> (mixed.values != clean.values).any(axis=1).tolist()
    [True, False, False, False, False, False]
    """
    if fault not in FAULTS:
        raise InputError(f"Unknown fault={fault!r}. {suggest_choice(fault, FAULTS)}")
    definition = FAULTS[fault]
    if definition.requires_other and other is None:
        raise InputError(f"fault={fault!r} requires a second array. Pass its name as `other`.")
    linear = detect_scale(select_arrays(batch)).is_linear
    log_values = batch.values.astype(float)
    if linear:
        with np.errstate(divide="ignore"):
            log_values = np.log2(log_values.clip(0))
    indices = batch.get_array_indices([array, other or array])
    context = _FaultContext(
        batch=batch,
        log_values=log_values,
        array_index=indices[0],
        other_index=indices[1],
        size=definition.default_size if size is None else size,
        rng=np.random.default_rng(seed),
    )
    log_values[context.array_index] = definition.compute_log_values(context)
    values = np.array(batch.values)
    values[indices] = 2 ** log_values[indices] if linear else log_values[indices]
    return replace(batch, values=values)
