"""Reads what a campaign is to do, from a TOML file or a mapping. See docs/campaigns.md."""

import itertools
import json
import math
import os
import tomllib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import numpy as np
from pydantic import Field

from ..core.choices import one_of
from ..core.errors import InputError
from ..core.options import Positive
from ..core.plugins import plugin_names
from ..core.problem import Problem
from ..core.validate import whole_number
from ..problems.controllers import Reference
from ..problems.csv_files import Cell, read_table
from ..problems.formats import format_of, problems_in
from ..problems.loading import controlled, locate
from ..problems.references import existing_file
from ..problems.text_files import read_text
from ..results.folders import full_path
from ..results.verdict import Rule
from ..runs.searching import with_solver_defaults
from ..runs.settings import EstimateSettings, Settings
from .exposure import EXPOSURE, Exposures, read_exposure, read_exposures
from .variants import Variant, tidy

MAX_JOBS = 100_000
_REMARKS = ("notes", "note", "comments", "comment", "remarks", "remark", "description")
_AXES = ("problems", "variants", "grid", "solvers", "seeds", "estimate", EXPOSURE)
_OF_SCENARIOS = ("controller", "avoidable")
_OF_AN_ESTIMATE = ("method", "budget", "episodes", "severity_bands", "batch", "time_limit", "keep")
_SHARED = [name for name in Settings.fields_for("campaign") if name != "cluster"]

CampaignLike: TypeAlias = str | os.PathLike[str] | Mapping[str, Any]


class _About(Rule):
    name: str
    high_below: Annotated[Positive, Field(le=1, strict=True)] | None = None
    rate_below: Annotated[Positive, Field(strict=True)] | None = None


@dataclass(frozen=True)
class Plan:
    """`folder` is what its paths are relative to, and `settings` are those that all jobs share.

    Attributes:
        solvers: The settings of each scenario's jobs, by name. An estimate is one of them.
    """

    name: str
    folder: Path
    surprise_below: float | None
    settings: Settings
    problems: dict[str, Problem | str]
    variants: list[Variant]
    solvers: dict[str, Settings]
    seeds: list[int]
    high_below: float | None = None
    rate_below: float | None = None
    exposures: Exposures = None

    @property
    def size(self) -> int:
        return len(self.problems) * len(self.variants) * len(self.solvers) * len(self.seeds)


def read_plan(campaign: CampaignLike, overrides: Mapping[str, Any]) -> Plan:
    # So that the file is not blamed for them.
    Settings.read({key: overrides[key] for key in overrides.keys() - _OF_SCENARIOS}, "option")
    if isinstance(campaign, Mapping):
        return _plan({"name": "campaign", **campaign}, Path.cwd(), overrides)
    if (path := full_path("the campaign", campaign)).is_dir() or format_of(path):
        return _plan({"name": path.stem, "problems": path}, Path.cwd(), overrides)
    file = existing_file(path)
    try:
        return _plan({"name": file.stem, **tomllib.loads(read_text(file))}, file.parent, overrides)
    except (InputError, tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{file.name}: {error}") from None


def _plan(table: dict[str, Any], folder: Path, overrides: Mapping[str, Any]) -> Plan:
    if isinstance(controller := table.get("controller"), str):  # its files are the file's own
        table["controller"] = (
            Reference.read(f"?controller={controller}").seen_from(folder).controller
        )
    if overrides.keys() & {"budget", "episodes"}:
        table = {key: table[key] for key in table if key not in ("budget", "episodes")}
    table = {**table, **overrides}
    if not isinstance(avoidable := table.get("avoidable", False), bool):
        raise InputError(f"avoidable must be true or false, not {avoidable!r:.80}")
    for key in table:
        one_of("key", key, [*_About.model_fields, *_AXES, *_OF_SCENARIOS, *_SHARED])
    about = _About.read({key: table[key] for key in table.keys() & _About.model_fields}, "key")
    settings = Settings.read({key: table[key] for key in table.keys() & _SHARED}, "key")
    settings.warn_of_unused(table)
    about.check(settings.stop_at_first_failure)
    if "problems" not in table:
        raise InputError('problems is missing; write problems = ["crosswalk-easy"], for example')
    listed = (
        _variants(table["variants"], folder) if "variants" in table else [Variant("", None, {})]
    )
    plan = Plan(
        about.name,
        folder,
        about.surprise_below,
        settings,
        {
            name: controlled(each, table.get("controller"), avoidable)  # type: ignore[misc]
            for name, each in _problems(table["problems"], folder).items()
        },
        _crossed(listed, table.get("grid", {})),
        _named("solver", [*_searches(table, settings), *_estimates(table, settings)]),
        _seeds(table.get("seeds", 1)),
        about.high_below,
        about.rate_below,
        read_exposures(table.get(EXPOSURE)),
    )
    _refuse_idle_rules(plan)
    whole_number("the number of jobs", plan.size, 1, MAX_JOBS)
    return plan


def _list(table: Mapping[str, Any], key: str, default: Any = None) -> list[Any]:
    """A list that is not empty. One value stands for a list of it."""
    value = table.get(key, default)
    is_many = isinstance(value, Iterable) and not isinstance(value, str | Mapping)
    if not (values := list(itertools.islice(value, MAX_JOBS + 1)) if is_many else [value]):
        raise InputError(f"{key} is empty")
    return values


def _named(kind: str, pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    listed = list(pairs)
    for name, count in Counter(name for name, _ in listed).items():
        if count > 1:
            raise InputError(f"the {kind} {name!r} comes twice. Remove one, or name them apart")
    return dict(listed)


def _problems(given: Any, folder: Path) -> dict[str, Problem | str]:
    def checked(problem: Any) -> Problem | str:
        if isinstance(problem, Problem):
            return problem
        if not isinstance(problem, str | os.PathLike) or not os.fspath(problem):
            raise InputError(f"each of problems must be a problem's name, not {problem!r:.80}")
        return str(problem)

    if isinstance(given, Mapping):
        return {str(name): checked(problem) for name, problem in given.items()}
    pairs: list[tuple[str, Problem | str]] = []
    for each in map(checked, _list({"problems": given}, "problems")):
        if isinstance(each, Problem):
            pairs.append((locate(each).name, each))
        elif each not in plugin_names("problem") and os.path.isdir(root := folder / each):  # noqa: PTH112
            pairs += [(file.relative_to(root).as_posix(), str(file)) for file in problems_in(root)]
        else:
            pairs.append((Path(each).name, each))
    return _named("problem", pairs)


def _searches(table: Mapping[str, Any], shared: Settings) -> list[tuple[str, Settings]]:
    if table.get("solvers") in ([], ()) and table.get("estimate", False) is not False:
        return []
    return [_solver(each, shared) for each in _list(table, "solvers", "auto")]


def _estimates(table: Mapping[str, Any], shared: Settings) -> list[tuple[str, Settings]]:
    if (given := table.get("estimate", False)) is False:
        return []
    if given is not True and not isinstance(given, Mapping):
        raise InputError(f"estimate must be true, or a table of its options, not {given!r:.80}")
    own = (
        {}
        if given is True
        else {one_of("key of estimate:", key, _OF_AN_ESTIMATE): given[key] for key in given}
    )
    common = shared.model_dump(include=set(Settings.fields_for("estimate")))
    if own.keys() & {"budget", "episodes"}:
        common |= {"budget": None, "episodes": None}
    return [("estimate", EstimateSettings.read(common | own, "key"))]


def _refuse_idle_rules(plan: Plan) -> None:
    """A rule with nothing to judge would pass."""
    estimates = sum(isinstance(each, EstimateSettings) for each in plan.solvers.values())
    of_variants = (each.encounters_per_hour is not None for each in plan.variants)
    for key, is_given in {
        "high_below": plan.high_below is not None,
        "rate_below": plan.rate_below is not None,
        EXPOSURE: plan.exposures is not None or any(of_variants),
    }.items():
        if is_given and not estimates:
            raise InputError(f"{key} needs estimates. Add estimate = true")
    if plan.surprise_below is not None and estimates == len(plan.solvers):
        raise InputError("surprise_below needs searches, and solvers is empty")


def _solver(given: Any, shared: Settings) -> tuple[str, Settings]:
    options = dict(given) if isinstance(given, Mapping) else {"use": given}
    if "use" not in options:
        raise InputError('a solver needs a key like use = "cem" beside its options')
    solver, name = options.pop("use"), options.pop("name", None)
    chosen = {"solver": solver, "solver_options": options}
    settings = with_solver_defaults(Settings.read(shared.model_dump() | chosen, "key"))
    full = settings.solver_options
    label = " ".join([solver, *(f"{key}={full[key]}" for key in sorted(options))])
    return str(name or label), settings


def _seeds(given: Any) -> list[int]:
    if not isinstance(given, Iterable) or isinstance(given, str):
        return list(range(whole_number("seeds, a count or a list,", given, 1, MAX_JOBS)))
    seeds = (whole_number("each seed", each, 0) for each in _list({"seeds": given}, "seeds"))
    return list(_named("seed", ((seed, None) for seed in seeds)))


def _variants(given: Any, folder: Path) -> list[Variant]:
    if not isinstance(given, str | os.PathLike):
        listed = enumerate(_list({"variants": given}, "variants"), 1)
        return [_variant(f"variant {number}", _flat("a variant", each)) for number, each in listed]
    file = existing_file(folder / Path(str(given).replace("\\", "/")).expanduser())
    try:
        rows = read_table(file)
    except InputError as error:
        raise InputError(f"{file.name}: {error}") from None
    return [_variant(f"{file.name}, row {number}", row) for number, row in rows.items()]


def _variant(origin: str, values: Mapping[str, Any]) -> Variant:
    names = [value for key, value in values.items() if tidy(key) == "name"]
    name = " ".join(each.text if isinstance(each, Cell) else str(each) for each in names)
    changes = {
        key: value if isinstance(value, Cell) else _plain(key, value)
        for key, value in values.items()
        if tidy(key) not in ("name", EXPOSURE, *_REMARKS)
    }
    stated = (
        read_exposure(it, f"{origin}: ") for key, it in values.items() if tidy(key) == EXPOSURE
    )
    return Variant(origin, " ".join(name.split()) or None, changes, next(stated, None))


def _crossed(variants: list[Variant], grid: Any) -> list[Variant]:
    """Each variant at each point of the grid."""
    flat = _flat("grid", grid)
    axes = {key: [_plain(key, each) for each in _list(flat, key)] for key in flat}
    size = len(variants) * math.prod(map(len, axes.values()))
    whole_number("the number of variants", size, 1, MAX_JOBS)
    for variant in variants:
        if both := variant.values.keys() & axes:
            raise InputError(f"{variant.origin}: {min(both)} is in the grid too")
    points = [dict(zip(axes, point, strict=True)) for point in itertools.product(*axes.values())]
    return [
        replace(each, origin=each.origin or "the grid", values=each.values | point)
        for each in variants
        for point in points
    ]


def _flat(what: str, table: Any) -> dict[str, Any]:
    """TOML reads `simulator.dt` as a table in a table."""
    if not isinstance(table, Mapping):
        raise InputError(f"{what} must be a table, not {table!r:.80}")
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if key in ("simulator", "initial_state") and isinstance(value, Mapping):
            flat |= {f"{key}.{name}": each for name, each in value.items()}
        else:
            flat[str(key)] = value
    return flat


def _plain(key: str, value: Any) -> Any:
    def as_list(part: Any) -> Any:
        if not isinstance(part, np.ndarray | np.generic):
            raise InputError(f"{key} must be numbers, text or lists of them, not {part!r:.80}")
        return part.tolist()

    return json.loads(json.dumps(value, default=as_list))
