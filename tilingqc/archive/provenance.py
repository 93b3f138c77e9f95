"""The provenance of a run: input file checksums, array fingerprints and package versions."""

import hashlib
import math
import platform
from importlib.metadata import version
from typing import Any

import numpy as np

from tilingqc.archive.storage import compute_file_hash
from tilingqc.batch import Batch

PACKAGES = ["tilingqc", "numpy", "scipy", "pandas", "numba", "altair", "papermill", "nbconvert"]
MAX_FINGERPRINT_VALUES = 4096


def get_package_versions() -> dict[str, str]:
    """Return the installed version of Python and of each of `PACKAGES`."""
    return {name: version(name) for name in PACKAGES} | {"python": platform.python_version()}


def describe_input_files(batch: Batch) -> list[dict[str, Any]]:
    """Return each file that `batch` was read from, with the keys of an `InputFileRecord`."""
    files = batch.origin.files if batch.origin else {}
    return [
        {"path": str(path), "bytes": size, "sha256": compute_file_hash(path)}
        for path, (size, _) in files.items()
    ]


def compute_fingerprints(batch: Batch) -> dict[str, str]:
    """Return a short checksum of evenly spaced values of each array, by array name."""
    stride = math.ceil(len(batch.probes) / MAX_FINGERPRINT_VALUES)
    sampled_values = batch.values[:, ::stride]
    with np.errstate(over="ignore"):
        rows = np.nan_to_num(sampled_values.astype("<f4"))
    return {
        name: hashlib.sha256(row.tobytes()).hexdigest()[:16]
        for name, row in zip(batch.names, rows, strict=True)
    }
