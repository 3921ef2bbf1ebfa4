"""A program in any language under test."""

from .simulator import Program

__all__ = ["Program"]
