"""Checks for arguments at the door. Each error names the field."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from .arrays import Floats
from .errors import InputError

MAX_HORIZON = 100_000
MAX_CHANNELS = 10_000
MAX_EPISODE_VALUES = 2_000_000
MAX_WORKERS = 512


def whole_number(field: str, value: Any, low: int, high: int | None = None) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise InputError(f"{field} must be a whole number, not {value!r}")
    number = int(value)
    if number < low:
        raise InputError(f"{field} must be at least {low:,}, not {number:,}")
    if high is not None and number > high:
        raise InputError(f"{field} is {number:,}, and the limit is {high:,}")
    return number


def positive(field: str, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{field} must be a positive number, not {value!r}")
    return float(value)


def numbers(field: str, value: Any, *, finite: bool = True) -> Floats:
    """`value` as a new float array of any shape."""
    try:
        array = np.array(value)
    except (TypeError, ValueError):
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{field} must be numbers, not {value!r:.80}")
    if np.isnan(array).any() or (finite and np.isinf(array).any()):
        raise InputError(f"{field} must be finite, not {value!r:.80}")
    return array.astype(np.float64)


def vector(field: str, value: Any, *, finite: bool = True) -> Floats:
    """A number or a list of numbers as a one-dimensional array."""
    array = np.atleast_1d(numbers(field, value, finite=finite))
    if array.ndim != 1:
        raise InputError(f"{field} must be a flat list of numbers, but has shape {array.shape}")
    return array


def shares(field: str, value: Any, count: int, *, allow_zero: bool = False) -> Floats:
    """`count` probabilities that sum to 1. For None they are equal."""
    masses = np.full(count, 1 / count) if value is None else vector(field, value)
    if len(masses) != count:
        raise InputError(f"{field} has {len(masses)} entries for {count} values")
    if (masses < 0 if allow_zero else masses <= 0).any() or abs(masses.sum() - 1) > 1e-6:
        least = "0 or more" if allow_zero else "positive"
        raise InputError(f"{field} must be {least} and sum to 1, not {masses.sum():g}")
    return masses / masses.sum()


def per_channel(field: str, value: Any, channels: int, *, finite: bool = True) -> Floats:
    """One value for each channel. A bare number stands for all of them."""
    array = vector(field, value, finite=finite)
    if np.ndim(value) == 0:
        return np.full(channels, array[0])
    if len(array) != channels:
        raise InputError(f"{field} has {len(array)} values for {channels} channels")
    return array
