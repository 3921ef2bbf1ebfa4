"""Simulators that come with ast-sampling."""

import lazy_loader

from ast_sampling import ASTError  # noqa: F401, as that package finds this one's former modules

# Lazily, since numba is slow to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
