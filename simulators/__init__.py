"""Simulators that come with ast-sampling."""

from typing import TYPE_CHECKING, Any

from .walk import Walk1D

if TYPE_CHECKING:
    from .crosswalk import Crosswalk

__all__ = ["Crosswalk", "Walk1D"]


def __getattr__(name: str) -> Any:
    if name != "Crosswalk":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .crosswalk import Crosswalk  # on first use, since numba is slow to import

    return Crosswalk
