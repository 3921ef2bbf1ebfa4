"""Adaptive stress testing: find the most likely way that a simulated system fails."""

import sys

import lazy_loader

from .moved import MovedModules

__version__ = "0.2.0"

# Lazily, since a worker needs few of the names, and `--help` none.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# First, or a former package's modules would be found by their files, and loaded a second time.
sys.meta_path.insert(0, MovedModules())
