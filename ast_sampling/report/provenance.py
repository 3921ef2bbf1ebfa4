"""What a safety case needs to know of a run: what was tested, how, and how to do it again."""

import itertools
import math
import re
import shlex
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from ..core.arrays import Tree, leaves
from ..core.disturbances.distribution import CHECKSUM
from ..core.disturbances.logged import Logged
from ..core.episodes import EpisodeError
from ..core.wording import counted
from ..engine.driver.pool_settings import PoolSettings
from ..results.channels import Channel
from ..results.result import Result
from ..runs.settings import EstimateSettings, Settings

_MOST_LISTED = 12  # beyond this, neighbouring channels with one law share a row
_JOINT = ("autoregressive", "regimes", "gaussian-mixture", "combinations")  # no list is by channel
_DEFAULTS = {"low": -math.inf, "high": math.inf, "autocorrelation": 0, "arguments": []}


def law_facts(described: Tree) -> dict[str, str]:
    """The law of each channel, from the description of a disturbance or an initial state."""
    whole, names = described["law"], described["names"]
    laws = list(_laws(whole, deque(names), ""))
    if len(laws) != len(names) or (isinstance(whole, dict) and "of" in whole):
        laws = [_law_named(whole, name) for name in names]
    facts = {}
    for column, law in enumerate(laws):
        channel, scale = Channel(described, column), described["scale"][column]
        is_told = channel.levels or f"std {scale:.6g}" in law
        spread = "" if is_told else f"usual spread {scale:.6g}, "
        summary = f"{law}; {spread}undisturbed at {channel.value(described['mode'][column], 6)}"
        if channel.logged and channel.logged.hours:
            summary += f"; from {channel.logged.hours:.3g} hours of logs"
        facts[channel.name] = law if law.startswith(("seeds", "constant")) else summary
    if len(facts) <= _MOST_LISTED:
        return facts
    runs = (list(alike) for _, alike in itertools.groupby(facts, facts.get))
    return {
        f"{first} to {rest[-1]} ({len(rest) + 1:,} channels)" if rest else first: facts[first]
        for first, *rest in runs
    }


def _laws(law: Any, names: deque[str], path: str) -> Iterator[str]:
    """Takes the names of `law`'s channels from `names`, and yields the law of each in words."""
    if isinstance(law, dict) and law and all(isinstance(each, dict) for each in law.values()):
        for name, part in law.items():
            yield from _laws(part, names, f"{path}{name}.")
        return
    size = 0
    while names and f"{names[0]}.".startswith(path):
        size += 1
        if f"{names.popleft()}." == path:
            break
    parameters = dict(law) if isinstance(law, dict) else {"type": law}
    kind = parameters.pop("type", "custom")
    # Of a long list of values, a run keeps only a digest.
    parameters = {name: each for name, each in parameters.items() if not _is_digest(each)}
    parameters.pop(CHECKSUM, None)
    for channel in range(size):
        own = {name: _of_channel(value, channel, size) for name, value in parameters.items()}
        own = parameters if kind in _JOINT else own
        told = {name: each for name, each in own.items() if each != _DEFAULTS.get(name)}
        yield f"{kind}: {_in_words(told)}" if told else str(kind)


def _law_named(law: Tree, name: str) -> str:
    """A fitted or a constrained law keeps its parts under the names of the channels they give."""
    for key, part in law.get("of", law).items():
        if isinstance(part, dict) and name in (key, *re.split(", | and ", key)):
            return ", ".join(filter(None, [law.get("type"), _law_named(part, name)]))
    return next(_laws(law, deque([name]), ""), _in_words(law))


def _is_digest(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(("array ", "list "))


def _of_channel(value: Any, channel: int, size: int) -> Any:
    return value[channel] if isinstance(value, list) and len(value) == size else value


def _in_words(value: Any) -> str:
    """Plain data as a person would write it."""
    if isinstance(value, Mapping):
        return ", ".join(f"{name} {_in_words(each)}" for name, each in value.items())
    if isinstance(value, list | tuple):
        items = ", ".join(map(_in_words, value))
        return items if len(value) == 1 else f"[{items}]"
    if isinstance(value, float):
        return f"{value:.6g}"
    return "none" if value is None else str(value)


def logged_channels(result: Result) -> list[tuple[Channel, Logged]]:
    """Those whose law was fitted to a log, with what that log held."""
    laws = (result.problem[part] for part in ("disturbance", "initial_state"))
    channels = (Channel(law, column) for law in laws for column in range(len(law["names"])))
    return [(each, each.logged) for each in channels if each.logged]


def fit_facts(result: Result) -> dict[str, str]:
    facts = {}
    for channel, logged in logged_channels(result):
        size = f"{logged.hours:.3g} hours of logs" if logged.hours else "a log"
        held = ""
        if logged.lowest:
            ends = map(channel.value, (logged.lowest[0], logged.highest[0]))
            held = f", whose values run from {' to '.join(ends)}"
        steps = f" over {counted(logged.horizon, 'step')}" if logged.horizon else ""
        verdict = f"No check{steps} found a miss."
        if logged.misses:
            verdict = f"The law DOES NOT FIT the log. {' '.join(logged.misses)}"
        facts[channel.name] = f"Fitted to {size}{held}. {verdict}"
    return facts


def problem_facts(result: Result) -> dict[str, str]:
    problem, time_step = result.problem, result.signals.time_step
    duration = "" if time_step is None else f" ({problem['horizon'] * time_step:g} s)"
    facts = {
        "Problem": problem["reference"] or f"{problem['name']}, made in Python",
        "Version under test": problem["version"] or "not declared",
        "Time step": "not given by the simulator" if time_step is None else f"{time_step:g} s",
        "Horizon": f"{problem['horizon']:,} steps{duration}",
        "Simulator": _as_call(problem["simulator"] or "run elsewhere"),
        "Reward": _as_call(problem["reward"]),
    }
    if result.kind == "boundary":  # which no reward steers
        del facts["Reward"]
    if not problem["initial_state"]["searched"]:
        facts["Initial state"] = f"fixed at {_in_words(problem['initial_state']['mode'])}"
    return facts


def requirement_facts(result: Result) -> dict[str, str]:
    """Runs that were stored before problems had requirements have no entry for them."""
    formulas, validity = result.problem.get("requirements", {}), result.problem.get("validity")
    facts = {"An episode fails": "when the simulator says so"}
    if formulas:
        facts["An episode fails"] += ", or when it breaks one of these"
    for number, (name, formula) in enumerate(formulas.items(), 1):
        facts[f"Requirement {number if name.split() == formula.split() else name}"] = formula
    if validity is not None:
        facts["It counts only if"] = _as_call(validity)
    definitions = result.problem.get("definitions", {})
    return facts | {f"Definition of {name}": str(value) for name, value in definitions.items()}


def _as_call(described: Any) -> str:
    if not isinstance(described, dict):
        return _in_words(described)
    settings = {name: value for name, value in described.items() if value is not None}
    name = settings.pop("class", None) or settings.pop("function", "")
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in settings.items())})"


def search_facts(result: Result) -> dict[str, str]:
    settings = result.settings
    limit = Settings.model_construct(**settings).limit(result.problem["horizon"])
    options = _in_words(settings["solver_options"])
    pace = f"; {batch:,} episodes at a time" if (batch := settings.get("batch")) else ""
    how = {"Solver": settings["solver"] + (options and f": {options}") + pace}
    if result.kind != "search":
        how = {"Command": ", ".join(filter(None, [result.kind, settings.get("method")])) + pace}
    return how | {
        "Budget": f"{limit.episodes:,} episodes"
        if settings["episodes"]
        else f"{limit.steps:,} steps",
        "Seed": str(settings["seed"]),
        "Status": f"{result.status}, after {result.seconds:,.1f} s",
        "Episodes stored": result.history_extent.shortfall(result.episodes)
        or "all, with their actions and traces",
        "Versions": _in_words(result.versions),
    }


def digests(result: Result) -> dict[str, Any]:
    """Fingerprints of the user's source and declared files."""
    return dict(leaves({part: result.problem[part] for part in ("source", "code", "files")}))


def error_groups(result: Result) -> list[list[tuple[int, EpisodeError]]]:
    """The saved errors with their episodes, by cause, the commonest first."""
    groups: dict[tuple[str, str], list[tuple[int, EpisodeError]]] = {}
    for episode, error in result.saved_errors.items():
        # Messages often quote a value, so where an error was raised says more than its words.
        cause = error.traceback.replace(error.message, "") or error.message
        groups.setdefault((error.kind, cause), []).append((episode, error))
    return sorted(groups.values(), key=len, reverse=True)


def command(result: Result, name: str, *switches: str) -> str:
    """A command on the run's folder, in Python if the problem exists only there."""
    folder = str(result.folder)
    if result.is_study and name == "resume":
        return shlex.join(["ast-sampling", "ask", folder])
    if result.problem["simulator"] is None:
        flags = [f"--{switch}" for switch in switches]
        return shlex.join(["ast-sampling", name, folder, *flags, "--problem", "WITH_A_SIMULATOR"])
    if result.problem["reference"] is None:
        options = "".join(f", {switch}=True" for switch in switches)
        return f"ast_sampling.{name}({folder!r}, problem=problem{options})"
    return shlex.join(["ast-sampling", name, folder, *(f"--{switch}" for switch in switches)])


def search_command(result: Result) -> str:
    """The run again, with each setting that bears on what it finds."""
    defaults, is_search = EstimateSettings().model_dump(), result.kind == "search"
    own = EstimateSettings.fields_for(result.kind)
    settings = {
        name: value
        for name, value in result.settings.items()
        if (is_search or name in own)
        and (name in ("solver", "seed") or value != defaults.get(name))
        and (name == "timeout" or name not in PoolSettings.model_fields)
    }
    if result.problem["reference"] is None:
        options = "".join(f", {name}={value!r}" for name, value in settings.items())
        return f"ast_sampling.{'Study' if result.is_study else result.kind}(problem{options})"
    command = "study" if result.is_study else "run" if is_search else result.kind
    words = ["ast-sampling", command, result.problem["reference"]]
    for name, value in settings.items():
        if name == "solver_options":
            given = [f"{key}={each}" for key, each in value.items() if each is not None]
            words += [word for option in given for word in ("--option", option)]
        else:
            values = [] if value is True else value if isinstance(value, list) else [value]
            words += [f"--{name.replace('_', '-')}", *map(str, values)]
    return shlex.join(words)
