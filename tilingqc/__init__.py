"""Microarray quality control: which arrays of a batch to redo, and why."""

import lazy_loader

# The names in `__init__.pyi` are imported on first use, so `tilingqc --help` does not load pandas.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
