"""Handing a failure back as a scenario: the original file, with the motion that was found."""

from .failures import Failures

__all__ = ["Failures"]
