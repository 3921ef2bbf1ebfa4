"""A Functional Mock-up Unit under test."""

from .simulator import FMU

__all__ = ["FMU"]
