"""Tells whether two runs of the same inputs are the same episode."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import leaves

_DECISIVE = ("distance", "robustness", "violated", "ruled_out")


class Mismatch(NamedTuple):
    """One way in which they differ.

    Attributes:
        is_decisive: Whether it is in the verdict or the distance, and not only in some signal.
        is_measured: Whether it is in real numbers, which do not agree by chance.
    """

    words: str
    is_decisive: bool
    is_measured: bool = False


def mismatches(
    one: Mapping[str, Any], other: Mapping[str, Any], ignored: str = ""
) -> list[Mismatch]:
    """Between two paths, the gravest first. A signal that only one of them has is passed over."""
    if error := one["error"] or other["error"]:
        is_shared = one["error"] and other["error"]
        return [] if is_shared else [Mismatch(f"only one ends in an error ({error.message})", True)]
    found = [*_in_the_outcome(one, other), *_in_the_trace(one, other, ignored)]
    return sorted(found, key=lambda each: not each.is_decisive)


def _in_the_outcome(one: Mapping[str, Any], other: Mapping[str, Any]) -> Iterator[Mismatch]:
    facts = [
        ("the failure index", one["failure_index"], other["failure_index"]),
        ("the number of steps", len(one["actions"]), len(other["actions"])),
    ]
    # What a failure does after failing is not kept, so its distance may differ by route.
    if one["outcome"] == "survived" and None not in (one["distance"], other["distance"]):
        facts.append(("the distance", one["distance"], other["distance"]))
    for what, mine, yours in facts:
        if not _close(np.asarray(mine), np.asarray(yours)):
            words = f"{what} is {mine} in one and {yours} in the other"
            yield Mismatch(words, True, what == "the distance" and other["outcome"] == "survived")


def _in_the_trace(
    one: Mapping[str, Any], other: Mapping[str, Any], ignored: str
) -> Iterator[Mismatch]:
    signals = dict(leaves(other["env_infos"]))
    steps = min(len(one["actions"]), len(other["actions"]))
    for name, mine in leaves(one["env_infos"]):
        yours = signals.get(name)
        is_comparable = name != ignored and yours is not None and mine.shape[1:] == yours.shape[1:]
        if is_comparable and not _close(mine[:steps], signals[name][:steps]):
            is_decisive = name.partition(".")[0] in _DECISIVE
            yield Mismatch(f"the trace {name!r} differs", is_decisive, mine.dtype.kind == "f")


def _close(one: np.ndarray[Any, Any], other: np.ndarray[Any, Any]) -> bool:
    """Up to the rounding that the size of a batch can change. A blank agrees with anything."""
    if "U" in (one.dtype.kind, other.dtype.kind):
        return one.dtype.kind != other.dtype.kind or bool(np.array_equal(one, other))
    tolerance = 1e-4 if any(each.dtype.char in "ef" for each in (one, other)) else 1e-9
    one, other = one.astype(float), other.astype(float)
    size = np.abs(np.nan_to_num(one, posinf=0, neginf=0)).max(initial=0)
    is_close = np.isclose(one, other, rtol=tolerance, atol=tolerance * size)
    return bool((is_close | np.isnan(one) | np.isnan(other)).all())
