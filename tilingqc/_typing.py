"""Type aliases for the NumPy arrays and paths that pass between modules."""

import os
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
Float32Array = NDArray[np.float32]
"""Bulk values, usually of shape (array_count, probe_count)."""
BoolArray = NDArray[np.bool_]
IndexArray = NDArray[np.int64]
LabelArray = NDArray[np.int64]
"""An integer group label for each array. A negative label means no group."""

PathLike = str | os.PathLike[str]
Paths = PathLike | Sequence[PathLike]
