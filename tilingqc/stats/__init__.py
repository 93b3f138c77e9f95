"""Statistics on NumPy arrays. Bulk matrices have shape (array_count, probe_count).

The names in `__init__.pyi` are imported on first use, because importing numba takes 0.2 s.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
