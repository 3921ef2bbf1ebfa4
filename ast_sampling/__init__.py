"""Adaptive stress testing: find the most likely way that a simulated system fails."""

import lazy_loader

__version__ = "0.2.0"

# Lazily, since a worker needs few of the names, and `--help` none.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
