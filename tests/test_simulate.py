"""The simulator's docstring examples, default fault sizes and error messages."""

import doctest
from dataclasses import replace

import numpy as np
import pytest

from tilingqc import InputError, simulate


@pytest.fixture(scope="module")
def clean_batch():
    return simulate.tiling(4, 10_000)


def compute_log_shifts(batch, fault):
    """Return the change in the log2 values of IP_1 under `fault` at its default size."""
    faulty = simulate.inject(batch, fault, "IP_1", other="INP_1")
    return np.log2(faulty.values[0]) - np.log2(batch.values[0])


@pytest.mark.parametrize("name", simulate.__all__)
def test_docstring_example_prints_its_documented_output(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = doctest.DocTestFinder().find(getattr(simulate, name), globs={})
    result = doctest.DocTestRunner().run(example)
    assert result.attempted > 0
    assert result.failed == 0


@pytest.mark.parametrize(
    ("fault", "compute_summary", "expected"),
    [
        ("dim", np.mean, -2),
        ("bright", np.mean, 3),
        ("gradient", np.ptp, 1.2),
        ("blemish", np.max, 0.6),
        ("blemish", lambda shifts: np.mean(shifts > 0.3), 0.04),
        ("saturated", lambda shifts: np.mean(shifts < -1e-5), 0.05),
        ("gc", lambda shifts: np.ptp(np.quantile(shifts, [0.05, 0.95])), 1),
    ],
)
def test_default_fault_has_the_documented_size(clean_batch, fault, compute_summary, expected):
    summary = compute_summary(compute_log_shifts(clean_batch, fault))
    assert summary == pytest.approx(expected, rel=0.03)


def test_default_noise_fault_doubles_the_noise_sd():
    batch = simulate.expression(4, 10_000, noise_sd=0.2)
    faulty = simulate.inject(batch, "noise", "S01")
    added_sd = np.log2(faulty.values[0] / batch.values[0]).std()
    assert np.hypot(0.2, added_sd) == pytest.approx(0.4, rel=0.1)


def test_default_two_array_faults_combine_the_values_as_documented(clean_batch):
    swapped, mixed, duplicated = [
        simulate.inject(clean_batch, fault, "IP_1", other="INP_1").values
        for fault in ("swap", "mixture", "duplicate")
    ]
    values = clean_batch.values
    np.testing.assert_allclose(swapped, values[[2, 1, 0, 3]], rtol=1e-6)
    np.testing.assert_allclose(mixed[0], (values[0] + values[2]) / 2, rtol=1e-6)
    assert np.log2(duplicated[0] / values[2]).std() == pytest.approx(0.005, rel=0.03)


@pytest.mark.parametrize(
    ("fault", "message"),
    [("blemmish", "Unknown fault='blemmish'.*blemish"), ("swap", "`other`"), ("gc", "column 'gc'")],
)
def test_invalid_fault_arguments_raise_input_error(clean_batch, fault, message):
    batch = replace(clean_batch, probes=clean_batch.probes.drop(columns="gc"))
    with pytest.raises(InputError, match=message):
        simulate.inject(batch, fault, "IP_1")


def test_unknown_array_in_noise_raises_input_error():
    with pytest.raises(InputError, match=r"noise names the array 'IP_9'.*IP_1 to INP_3"):
        simulate.tiling(6, 100, noise={"IP_9": 2})
