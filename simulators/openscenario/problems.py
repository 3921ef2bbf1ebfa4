"""The plug-in that makes a problem of a scenario or a variation file, with no code."""

import contextlib
from functools import partial
from pathlib import Path

import numpy as np

from ast_sampling import Disturbance, InputError, Problem

from .constraints import named_values
from .document import read
from .export import Failures
from .player import Scenario
from .simulator import AVOIDABLE, OpenScenario
from .variations import Variation, is_variation

__all__ = ["AVOIDABLE", "Failures", "Scenario", "is_problem", "problem"]

_DRAWS = 1024


def is_problem(file: Path) -> bool:
    """All but a catalog. One that cannot be read counts, so that a campaign reports it."""
    with contextlib.suppress(InputError):
        return not read(file).children("Catalog")
    return True


def problem(file: Path) -> Problem:
    """With the default controller, channels and horizon, and what a variation file varies."""
    factory = partial(OpenScenario, file=str(file))
    simulator, law = factory(), None
    if is_variation(file) and (law := (variation := Variation(file)).law) is not None:
        _try_each_name(simulator.scenario, variation, law)
    return simulator.problem(() if law is None else law).replace(simulator=factory)


def _try_each_name(scenario: Scenario, variation: Variation, law: Disturbance) -> None:
    """A name may pick a road or a catalog's entry: so find it now, and count its file."""
    normals = 1.5 * np.random.default_rng(0).standard_normal((_DRAWS, 1, law.size))
    levels = law.levels()
    untried = {
        (column, it) for column, own in enumerate(levels) for it in own if own[it] is not None
    }
    for state in law.from_normal(normals)[:, 0] if untried else ():
        if not untried.isdisjoint(pairs := list(enumerate(state.tolist()))):
            untried.difference_update(pairs)
            scenario.start(variation.fixed | named_values(law.names, levels, state))
