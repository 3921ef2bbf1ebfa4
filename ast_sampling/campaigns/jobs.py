"""Lists a campaign's jobs. Each folder is named for the job's problem and settings."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import __version__
from ..core.arrays import Tree
from ..core.errors import InputError, SimulatorError
from ..core.faults import Fault
from ..core.no_effect import warn_no_effect
from ..core.problem import Problem
from ..inventory.fingerprint import digest
from ..problems.loading import locate
from ..runs.scenario import Scenario
from ..runs.settings import EstimateSettings, Settings
from ..workers.pool import Pool
from ..workers.shipping import pack
from .exposure import EXPOSURE, exposure_of_each
from .plan import Plan
from .runner import PendingJob, Prepared, Runner, prepare
from .variants import Variant

_NO_BEARING = {"workers", "startup_timeout", "max_errors"}
_AS_IT_IS = Variant("", None, {})


def list_jobs(plan: Plan, runners: Pool, folder: Path) -> list[tuple[Tree, PendingJob | None]]:
    """Each job's entry in the manifest, and its task unless its problem is broken."""
    prepared = {name: _prepare_all(plan, name, runners) for name in plan.problems}
    firsts = [outcomes[0] for outcomes in prepared.values()]
    if all(isinstance(each, Fault) and each.kind == "refused" for each in firsts):
        raise InputError(fault_in_words(firsts[0]))  # type: ignore[arg-type]
    jobs: list[tuple[Tree, PendingJob | None]] = []
    scenarios: list[tuple[Tree, Variant]] = []
    origins: dict[str, str] = {}
    for problem, outcomes in prepared.items():
        for number, (variant, outcome) in enumerate(zip(plan.variants, outcomes, strict=True)):
            # A broken problem's variants read as the others' do.
            known = [outcome, *(each[number] for each in prepared.values())]
            values = (each.values for each in known if isinstance(each, Prepared))
            entry = _entry(problem, variant, next(values, variant.as_written()))
            if (name := entry["scenario"]) in origins:
                raise InputError(f"{variant.origin}: {name} is already in {origins[name]}")
            origins[name] = variant.origin
            scenarios.append((entry, variant))
            jobs += _jobs_of(plan, entry, outcome, folder)
    # Only now, since the folders' names must not depend on it.
    exposures = exposure_of_each(scenarios, plan.exposures)
    for entry, _ in jobs:
        if entry.get("kind") == "estimate":
            entry[EXPOSURE] = exposures.get(entry["scenario"])
    return jobs


def fault_in_words(fault: Fault) -> str:
    message = (
        "loading took longer than startup_timeout" if fault.kind == "timeout" else fault.message
    )
    return f"{message}\n{fault.traceback}".rstrip()


def _prepare_all(plan: Plan, name: str, runners: Pool) -> list[Prepared | Fault]:
    problem = plan.problems[name]

    def attempt(variant: Variant) -> Prepared | Fault:
        if isinstance(problem, Problem):
            return _prepare_live(problem, plan, variant)
        return runners.call(Runner.prepare, Scenario(problem, plan.folder), variant)

    outcomes: list[Prepared | Fault] = []
    if isinstance(loaded := attempt(_AS_IT_IS), Fault):
        outcomes = [loaded] * len(plan.variants)
    else:
        if plan.surprise_below is not None and not loaded.description["disturbance"]["has_mode"]:
            warn_no_effect("surprise_below", f"on {name}, whose seeds have no surprise")
        for variant in plan.variants:
            if isinstance(outcome := attempt(variant), Fault) and outcome.kind == "refused":
                raise InputError(f"{variant.origin}, for {name}: {outcome.message}")
            outcomes.append(outcome)
    runners.replace(0)
    return outcomes


def _prepare_live(problem: Problem, plan: Plan, variant: Variant) -> Prepared | Fault:
    """In this process, since only here are its constructor's arguments and its script known."""
    try:
        prepared = prepare(locate(problem), plan.folder, variant)
        return replace(prepared, live=pack(prepared.live)) if plan.settings.workers else prepared
    except (InputError, SimulatorError) as error:
        return Fault("refused" if isinstance(error, InputError) else "exception", str(error))


def _entry(problem: str, variant: Variant, values: dict[str, Any]) -> Tree:
    words = [f"{key}={value}" for key, value in values.items()]
    if variant.name is not None:
        words, values = [variant.name, *words], {"name": variant.name} | values
    scenario = f"{problem} [{', '.join(words)}]" if words else problem
    return {"problem": problem, "scenario": scenario, "variant": values}


def _jobs_of(
    plan: Plan, shared: Tree, outcome: Prepared | Fault, folder: Path
) -> Iterator[tuple[Tree, PendingJob | None]]:
    for solver, common in plan.solvers.items():
        for seed in plan.seeds:
            entry = shared | {"solver": solver, "seed": seed, "folder": None, "fault": None}
            if isinstance(common, EstimateSettings):
                entry["kind"] = "estimate"
            if isinstance(outcome, Fault):
                yield entry | {"fault": fault_in_words(outcome)}, None
                continue
            settings = common.model_copy(update={"seed": seed, "workers": min(common.workers, 1)})
            name = _folder_name(entry, outcome, settings)
            yield entry | {"folder": name}, PendingJob(outcome, settings, folder / name)


def _folder_name(entry: Tree, prepared: Prepared, settings: Settings) -> str:
    identity = [
        __version__,
        entry,
        {name: each for name, each in prepared.description.items() if name != "paths"}
        | dict.fromkeys(("reference", "folder", "identity")),
        settings.model_dump(exclude=_NO_BEARING, exclude_defaults=True),
    ]
    words = [
        entry["problem"],
        entry["variant"].get("name"),
        entry["solver"],
        f"seed{entry['seed']}",
    ]
    stem = "-".join(safe_name(word) for word in words if word)
    return f"{stem}-{digest(json.dumps(identity, sort_keys=True))[:12]}"


def safe_name(text: str) -> str:
    """What is left of `text` for a short name of a folder."""
    return re.sub(r"\W+", "-", text).strip("-").encode()[:50].decode(errors="ignore") or "_"
