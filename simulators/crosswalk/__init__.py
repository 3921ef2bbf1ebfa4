"""The crosswalk of the AST literature."""

from .simulator import Crosswalk

__all__ = ["Crosswalk"]
