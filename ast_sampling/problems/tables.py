"""Writes a problem, less its simulator, as the table of a problem file, which is plain data."""

import contextlib
import copy
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Tree
from ..core.constructed import arguments_of
from ..core.disturbances.channels import Channels, as_disturbance, is_law
from ..core.disturbances.constant import Constant
from ..core.disturbances.distribution import Distribution
from ..core.errors import ASTError
from ..core.plugins import Kind, plugin_name_of
from ..core.problem import Problem
from ..core.reward import ASTReward, WeightedSum
from .describe import describe
from .loading import Located, load_problem
from .problem_file import ProblemReader

_POSED = ("horizon", "disturbance", "initial_state", "reward", "requirements", "validity")
_PROBES = 4


def table_of(problem: Problem) -> Tree | None:
    """None unless it reads back as the same problem. The user's own code does not."""
    initial = problem.space.initial
    with contextlib.suppress(ASTError, TypeError, ValueError):
        table = {
            "horizon": problem.horizon,
            "disturbance": law_table(problem.disturbance),
            "initial_state": initial.mode if isinstance(initial, Constant) else law_table(initial),
            "reward": _reward(problem.reward),
            "requirements": problem.requirements,
            "validity": problem.validity,
            "definitions": problem.definitions,
        }
        plain = json.loads(json.dumps(table, default=_listed))
        if _posed(read_table(plain)) == _posed(problem.replace(simulator=None)):
            return plain
    return None


def read_table(table: Tree) -> Problem:
    return ProblemReader(Path.cwd()).problem(copy.deepcopy(table), load_problem)


def _posed(problem: Problem) -> list[Any]:
    """Laws go by what they do, since one law can be written in several ways."""
    description, space = describe(Located(problem, ""), with_identity=False), problem.space
    for law in ("disturbance", "initial_state"):
        del description[law]["law"]
    inputs = space.from_normal(2 * np.random.default_rng(0).standard_normal((_PROBES, space.size)))
    probed = [each.tobytes() for each in (*inputs, *space.measure(*inputs), space.log_peaks)]
    return [description[part] for part in _POSED] + probed


def law_table(law: Any) -> Any:
    """A law, or a list of laws, as a problem file has it. Plain values stay as they are."""
    if isinstance(law, list | tuple):
        return list(map(law_table, law))
    if not is_law(law):
        return law
    if isinstance(law := as_disturbance(law, "the law"), Constant):
        return law.mode.item() if law.size else {}
    if type(law) is Channels:
        return {name: law_table(part) for name, part in law.laws.items()}
    if type(law) is Distribution and hasattr(law.frozen, "dist"):
        family, frozen = law.frozen.dist, law.frozen
        names = [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]
        labels = {"names": law.names if law.is_named else None, "units": law.units}
        arguments = dict(zip(names, frozen.args, strict=False)) | frozen.kwds
        return {"type": family.name, **arguments, **labels}
    table = _call("law", "type", law)
    return {key: law_table(it) if key in law.law_arguments else it for key, it in table.items()}


def _reward(reward: ASTReward) -> Any:
    if isinstance(reward, WeightedSum):
        return [_reward(part) | {"weight": weight} for weight, part in reward.parts]
    return _call("reward", "use", reward)


def _call(kind: Kind, key: str, instance: Any) -> Mapping[str, Any]:
    return {key: plugin_name_of(kind, type(instance)), **arguments_of(instance).arguments}


def _listed(value: Any) -> Any:
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError("not plain data")
    return value.tolist()
