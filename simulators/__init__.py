"""Simulators that come with ast-sampling."""

import lazy_loader

import ast_sampling  # noqa: F401, as it finds this package's former module paths too

# Lazily, since numba is slow to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
