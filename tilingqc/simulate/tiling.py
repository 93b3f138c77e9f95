"""Simulation of a ChIP-chip experiment on a tiling chip."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tilingqc._typing import FloatArray
from tilingqc.batch import Batch, make_chromosome_categorical
from tilingqc.exceptions import InputError

CHROMOSOMES = ["chr1", "chr2", "chr3"]
PROBE_LENGTH = 25
MAX_SCANNER_INTENSITY = 65535
# The log2 enrichment at the center of a binding site.
SITE_ENRICHMENT = 1.5
PROBES_PER_DOMAIN = 40

NoiseFactors = Mapping[str, float] | NDArray[np.floating] | None
"""Multipliers of the noise standard deviation: by array name, or one for each array."""


def tiling(
    arrays: int = 6,
    probes: int = 40_000,
    *,
    seed: int = 0,
    chip: int | None = None,
    noise: NoiseFactors = None,
    correlation: float = 0.9,
    difference: float = 0,
    spacing: int = 35,
) -> Batch:
    """Simulate a ChIP-chip batch of immunoprecipitated (IP) and input (INP) arrays.

    IP arrays are enriched at binding sites. Arrays differ up to twofold in brightness and by about
    5% in noise level. The noise is heavy-tailed, and correlated between adjacent probes.

    Parameters
    ----------
    arrays
        The number of arrays. The first half, rounded up, are named IP_1, IP_2, ..., and the rest
        INP_1, INP_2, ...
    probes
        The number of probes, divided equally among three chromosomes.
    seed
        The random seed. The same arguments give the same batch.
    chip
        A separate seed for the layout, the probe affinities and the binding sites. Batches with the
        same `chip` share them. By default they depend on `seed`.
    noise
        Multipliers of the noise standard deviation: a mapping from array names, in which the
        default is 1, or a NumPy array with one for each array.
    correlation
        The expected correlation between replicates, above 0 and at most 1.
    difference
        The log2 standard deviation of an additional IP effect in domains of 40 probes.
    spacing
        The typical distance between adjacent probes, in base pairs.

    Returns
    -------
    A batch of linear intensities. Its sample sheet has the group in the column `sample`.

    Raises
    ------
    InputError
        If `noise` names an array that the batch does not have.

    Examples
    --------
    >>> from tilingqc import simulate
    >>> batch = simulate.tiling(arrays=4, seed=1, noise={"INP_2": 1.8})
    >>> list(batch.names)
    ['IP_1', 'IP_2', 'INP_1', 'INP_2']
    """
    array_count, probe_count = arrays, probes
    rng, chip_rng = create_generators(seed, chip)
    layout = _simulate_layout(chip_rng, probe_count, spacing)
    ip_count = (array_count + 1) // 2
    input_count = array_count - ip_count
    groups = ["IP"] * ip_count + ["INP"] * input_count
    names = [f"IP_{index + 1}" for index in range(ip_count)]
    names += [f"INP_{index + 1}" for index in range(input_count)]
    array_table = pd.DataFrame({"array": names, "scan_date": "2024-03-05"})
    batch = Batch(np.empty((array_count, 0)), array_table, layout, "TQ_Sim_Tiling", linear=True)

    affinities = 6 * (layout["gc"].to_numpy() - 0.45) + chip_rng.normal(0, 0.8, probe_count)
    is_site_start = chip_rng.random(probe_count) < 1 / 1500
    binding_profile = np.convolve(is_site_start, np.hanning(25), "full")[:probe_count]
    mean_noise_sd = affinities.std() * np.sqrt(1 / correlation - 1)
    noise_sds = mean_noise_sd * np.exp(rng.normal(0, 0.05, array_count))
    noise_sds *= resolve_noise_factors(names, noise)
    if difference:
        domain_effects = chip_rng.normal(size=probe_count // PROBES_PER_DOMAIN + 1)
        probe_effects = np.repeat(domain_effects, PROBES_PER_DOMAIN)[:probe_count]
        binding_profile += difference / SITE_ENRICHMENT * probe_effects
    values = np.empty((array_count, probe_count), np.float32)
    for row, group, noise_sd in zip(values, groups, noise_sds, strict=True):
        log_signal = 9 + rng.uniform(-0.5, 0.5) + affinities
        if group == "IP":
            log_signal += SITE_ENRICHMENT * binding_profile
        errors = _draw_autocorrelated_noise(rng, probe_count)
        row[:] = quantize_intensities(log_signal + noise_sd * errors)
    return replace(batch, values=values, sheet=pd.DataFrame({"sample": groups}))


def create_generators(
    seed: int, chip_seed: int | None
) -> tuple[np.random.Generator, np.random.Generator]:
    """Return the generators for the arrays and for the chip, which are one without `chip_seed`."""
    rng = np.random.default_rng(seed)
    chip_rng = rng if chip_seed is None else np.random.default_rng([chip_seed, 0, 1])
    return rng, chip_rng


def resolve_noise_factors(array_names: list[str], noise: NoiseFactors) -> NDArray[np.floating]:
    """Return the noise multiplier of each of `array_names`."""
    if isinstance(noise, np.ndarray):
        return noise
    factors = noise or {}
    for name in factors:
        if name not in array_names:
            raise InputError(
                f"noise names the array {name!r}, which the simulated batch does not have. "
                f"Use a name from {array_names[0]} to {array_names[-1]}."
            )
    return np.array([factors.get(name, 1.0) for name in array_names])


def quantize_intensities(log_values: NDArray[np.floating]) -> NDArray[np.floating]:
    """Convert log2 values to the rounded 16-bit intensities that a scanner reports."""
    return np.clip(np.rint(np.exp2(log_values)), 1, MAX_SCANNER_INTENSITY)


def draw_heavy_tailed_noise(rng: np.random.Generator, probe_count: int) -> FloatArray:
    """Draw independent noise of variance 1, in which 5% of the values have 3 times the SD."""
    normal_noise = rng.normal(size=probe_count)
    return normal_noise * np.where(rng.random(probe_count) < 0.05, 3, 1) / np.sqrt(1.4)


def _draw_autocorrelated_noise(rng: np.random.Generator, probe_count: int) -> FloatArray:
    """Draw noise of variance 1, of which a third is from DNA fragments that span several probes."""
    weights = 0.85 ** np.arange(25)
    white_noise = rng.normal(size=probe_count + len(weights) - 1)
    fragment_noise = np.convolve(white_noise, weights / np.linalg.norm(weights), "valid")
    probe_noise = draw_heavy_tailed_noise(rng, probe_count)
    return np.sqrt(1 / 3) * fragment_noise + np.sqrt(2 / 3) * probe_noise


def _simulate_layout(rng: np.random.Generator, probe_count: int, spacing: int) -> pd.DataFrame:
    """Tile the chromosomes, with gaps for repeats, and assign random cells of a square chip."""
    distances = rng.integers(spacing - spacing // 8, spacing + spacing // 8 + 1, probe_count)
    is_after_gap = rng.random(probe_count) < 1 / 150
    distances += np.where(is_after_gap, rng.integers(200, 3000, probe_count), 0)
    chromosome_codes = np.arange(probe_count) * len(CHROMOSOMES) // probe_count
    offsets = np.cumsum(distances)
    chromosome_offsets = offsets[np.searchsorted(chromosome_codes, chromosome_codes)]
    chip_side = int(np.ceil(np.sqrt(probe_count)))
    cell_indices = rng.permutation(chip_side * chip_side)[:probe_count].astype(np.int32)
    y, x = np.divmod(cell_indices, np.int32(chip_side))
    gc_counts = rng.binomial(PROBE_LENGTH, 0.45, probe_count)
    return pd.DataFrame(
        {
            "chrom": make_chromosome_categorical(chromosome_codes, CHROMOSOMES),
            "position": offsets - chromosome_offsets + 10_000,
            "x": x,
            "y": y,
            "gc": (gc_counts / PROBE_LENGTH).astype(np.float32),
        }
    )
