"""Rewards that come with ast-sampling."""

from .likelihood import LogLikelihood, Surprise
from .mahalanobis import Mahalanobis

__all__ = ["LogLikelihood", "Mahalanobis", "Surprise"]
