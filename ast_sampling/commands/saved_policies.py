"""Reads a policy back, from the file that it saved or from the run that trained it."""

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, headline
from ..core.problem import Problem
from ..policies.base import Policy
from ..policies.fixed import FixedSequencePolicy
from ..policies.gaussian import GaussianPolicy
from ..policies.hierarchical import HierarchicalPolicy, level_of
from ..policies.lstm import GaussianLSTMPolicy
from ..policies.mlp import GaussianMLPPolicy
from ..policies.nominal import NominalPolicy
from ..problems.loading import ProblemLike, load_problem
from ..results.folders import full_path
from ..results.store import Store


def load_policy(source: str | os.PathLike[str], problem: ProblemLike) -> Policy:
    """The policy in `source`: a file from `Policy.save`, or the folder of a ppo or trpo run.

        GaussianMLPPolicy(load_problem("walk1d")).save("policy.npz")
        policy = load_policy("policy.npz", "walk1d")

    `problem` must have the same channels, and an initial state of the same size and law.
    """
    path, problem = full_path("the policy", source), load_problem(problem)
    try:
        return _from_run(path, problem) if path.is_dir() else _policy(_read(path), problem)
    except (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot load a policy from {path}: {headline(error)}") from None


def _read(file: Path) -> dict[str, Array]:
    with file.open("rb") as stream:
        if not zipfile.is_zipfile(stream):
            raise InputError("it is no .npz file")
    with np.load(file, allow_pickle=False) as arrays:
        return dict(arrays)


def _from_run(folder: Path, problem: Problem) -> Policy:
    with Store.open(folder) as store:
        (run,) = store.read("run")
    state, options = run["checkpoint"]["solver"] or {}, run["settings"]["solver_options"]
    if "parameters" not in state or "guide" in state:
        raise InputError("only a run of ppo or trpo holds one, once it has trained")
    network = _policy(state["parameters"], problem)
    if options["sampler"] == "hierarchical":
        return HierarchicalPolicy(network, period=options["period"])
    return network


def _policy(parameters: Mapping[str, Array], problem: Problem) -> Policy:
    if "period" in parameters:
        high, low = level_of("high", parameters), level_of("low", parameters)
        levels = _policy(high, problem), _policy(low, problem) if parameters["has_low"] else None
        return HierarchicalPolicy(*levels, period=int(parameters["period"]))
    if "actions" in parameters:
        return FixedSequencePolicy(problem, parameters["actions"], parameters["initial_state"])
    if not parameters:
        return NominalPolicy(problem)
    network = _untrained(parameters, problem)
    network.watch(parameters["observation_moments"].shape[1])
    for name, own in network.parameters.items():
        if own.shape != parameters[name].shape:
            raise InputError("it was made for a problem with other channels or initial states")
    network.parameters = dict(parameters)
    return network


def _untrained(parameters: Mapping[str, Array], problem: Problem) -> GaussianPolicy:
    if "lstm.kernel" in parameters:
        size, static_inputs = len(parameters["output.kernel"]), parameters["static_inputs"]
        return GaussianLSTMPolicy(problem, hidden_size=size, static_inputs=static_inputs)
    layers = sum(name.startswith("hidden_") for name in parameters) // 2
    sizes = [len(parameters[f"hidden_{layer}.bias"]) for layer in range(layers)]
    return GaussianMLPPolicy(problem, hidden_sizes=sizes)
