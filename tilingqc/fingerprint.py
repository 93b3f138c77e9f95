"""Identify a probe layout by a hash, and order its probes independently of the file's row order."""

import hashlib

import numpy as np
import pandas as pd
from numpy.typing import NDArray

HASH_CHUNK_LENGTH = 1 << 18


def compute_canonical_order(probes: pd.DataFrame) -> NDArray[np.intp] | None:
    """Compute a probe order that does not depend on how the input table was sorted.

    Parameters
    ----------
    probes
        `Batch.probes`.

    Returns
    -------
    Row indices, or None if the order is fixed by the chip's layout or there is no sort key.
    """
    if "x" in probes and "probe" not in probes:
        return None
    sort_columns = [name for name in ("chrom", "position", "probe", "y", "x") if name in probes]
    if not sort_columns:
        return None
    return probes.sort_values(sort_columns, kind="stable").index.to_numpy()


def compute_layout_hash(probes: pd.DataFrame) -> str:
    """Hash the identity of the probes, in canonical order.

    Runs and baselines store the result, so it must never change for the same probes.

    Parameters
    ----------
    probes
        `Batch.probes`.

    Returns
    -------
    A hexadecimal SHA-256 digest.
    """
    digest = hashlib.sha256(str(len(probes)).encode())
    order = compute_canonical_order(probes)
    for name in ("probe", "chrom", "probe_set", "position", "x", "y"):
        if name not in probes:
            continue
        column = probes[name] if order is None else probes[name].iloc[order]
        if isinstance(column.dtype, pd.CategoricalDtype):
            digest.update("\n".join(column.cat.categories).encode())
            column = column.cat.codes
        if name == "probe":
            digest.update("\n".join(column.tolist()).encode())
            continue
        for start in range(0, len(column), HASH_CHUNK_LENGTH):
            digest.update(column.to_numpy()[start : start + HASH_CHUNK_LENGTH].astype("<u4").data)
    return digest.hexdigest()
