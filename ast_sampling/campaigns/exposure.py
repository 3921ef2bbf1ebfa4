"""How often each of a campaign's scenarios is met, as its user states it."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

from ..core.arrays import Tree
from ..core.choices import one_of
from ..core.errors import InputError
from ..problems.csv_files import Cell
from .variants import Variant

EXPOSURE = "encounters_per_hour"

Exposures: TypeAlias = float | dict[str, float] | None
"""One for each scenario alike, or by the name of a scenario, a problem or a variant."""


def read_exposure(value: Any, where: str = "") -> float:
    number = value.number() if isinstance(value, Cell) else value
    if (
        isinstance(number, bool)
        or not isinstance(number, Real)
        or not 0 <= float(number) < math.inf
    ):
        shown = value.text if isinstance(value, Cell) else value
        raise InputError(f"{where}{EXPOSURE} must be a number from 0 up, not {shown!r:.80}")
    return float(number)


def read_exposures(given: Any) -> Exposures:
    if isinstance(given, Mapping):
        return {str(name): read_exposure(each, f"{name}: ") for name, each in given.items()}
    return None if given is None else read_exposure(given)


def exposure_of_each(
    scenarios: Sequence[tuple[Tree, Variant]], given: Exposures
) -> dict[str, float]:
    """By scenario, given each one's entry in the manifest and its variant.

    A figure that fits several scenarios is refused, since the rate would count it for each.
    """
    named: dict[str, set[str]] = {}
    of_variants: dict[str, tuple[float, set[str]]] = {}
    for entry, variant in scenarios:
        for name in filter(None, (entry["problem"], variant.name, entry["scenario"])):
            named.setdefault(name, set()).add(entry["scenario"])
        if (own := variant.encounters_per_hour) is not None:
            of_variants.setdefault(variant.origin, (own, set()))[1].add(entry["scenario"])
    stated = list(of_variants.items())
    for name, value in given.items() if isinstance(given, dict) else ():
        stated.append((name, (value, named[one_of(f"name in {EXPOSURE}:", name, named)])))

    found: dict[str, float] = {}
    for where, (value, (scenario, *others)) in (
        (at, (it, sorted(all_))) for at, (it, all_) in stated
    ):
        if others:
            raise InputError(
                f"{where}: its {EXPOSURE} fits {1 + len(others):,} scenarios, and would count for "
                f'each. Give each its own, as in {EXPOSURE} = {{ "{scenario}" = {value:g} }}'
            )
        if scenario in found:
            raise InputError(f"{where}: {scenario} is given its {EXPOSURE} twice")
        found[scenario] = value
    if isinstance(given, float):
        return {entry["scenario"]: given for entry, _ in scenarios} | found
    return found
