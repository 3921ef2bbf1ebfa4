"""Runs the failures of a run or a suite again, against the same problem or a mended one."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from ..core.arrays import Tree
from ..core.errors import InputError
from ..core.flags import Argument, Flag, takes
from ..core.paths import Paths
from ..core.problem import Problem
from ..core.wording import counted
from ..engine.driver.comparing import mismatches
from ..engine.driver.evaluator import open_evaluator
from ..engine.driver.pool_settings import PoolSettings
from ..engine.driver.script_check import refuse_another_system
from ..engine.jobs import Fresh
from ..engine.worker.state import Setup
from ..policies.base import Inputs
from ..problems.changes import changes_since
from ..problems.describe import describe
from ..problems.loading import ProblemLike, controlled
from ..results.folders import full_path
from ..results.result import open_run
from ..results.run_data import violated_in
from ..results.store import strict
from ..results.verdict import WORST_FIRST, Outcome, exit_status_of, untested_by
from ..runs.hints import carry_over, left_out
from ..runs.scenario import Scenario, stored_reference
from ..runs.suite import read_suite
from .parameters import Controller, Location, OtherProblem

_OUTCOMES: dict[str, Outcome] = {"failed": "failed", "error": "error", "survived": "passed"}
_UNTESTED = {"ended in an error": "error", "was ruled out, and so tests nothing": "ruled out"}
_NOISY_TRIES = 10  # a failure that recurs half the time gets past them once in 1,000
_WORDS = {
    "failure": {"failed": "still fails", "survived": "no longer fails", "error": "error"},
    "error": {"failed": "fails", "survived": "survives", "error": "error"},
}


@dataclass(frozen=True, repr=False)
class ReplayReport:
    """What became of each stored episode. `str(report)` says it in plain words.

    Attributes:
        paths: The new path of each, by its episode index in the run, the best first. Of a
            noisy simulator's `tries` it is the gravest, and has the count of `recurrences`.
        kind: Whether they were stored as "failure" or as "error".
        is_new_problem: Whether the question is "is it mended?", as with a suite or a given problem.
        changes: How the problem differs from the run's.
        doubts: The changes that could make a failure vanish although nothing was mended.
        seldom: The episodes that a noisy run could not verify, and a plain replay may miss.
    """

    paths: dict[int, Tree]
    kind: str
    is_new_problem: bool
    changes: list[str]
    doubts: list[str] = field(default_factory=list)
    seldom: list[int] = field(default_factory=list)

    @property
    def outcomes(self) -> list[str]:
        """Each one's "failed", "survived" or "error"."""
        return [path["outcome"] for path in self.paths.values()]

    @property
    def exit_status(self) -> int:
        outcomes = set(self.outcomes)
        if self.is_new_problem:
            is_untested = (
                self.doubts
                or not self.paths
                or any(path["ruled_out"] for path in self.paths.values())
            )
            return exit_status_of(
                _OUTCOMES[each] for each in outcomes | ({"error"} if is_untested else set())
            )
        if "failed" in outcomes:
            outcomes = {
                path["outcome"]
                for episode, path in self.paths.items()
                if episode not in self.seldom or path["outcome"] != "survived"
            }
        if outcomes <= {"error" if self.kind == "error" else "failed"}:
            return 0
        return 3 if outcomes <= {"error", "failed"} and self.kind == "failure" else 1

    def _word(self, path: Tree) -> str:
        return "ruled out" if path["ruled_out"] else _WORDS[self.kind][path["outcome"]]

    def __bool__(self) -> bool:
        return self.exit_status == 0

    def __repr__(self) -> str:
        return str(self)

    def to_dict(self) -> dict[str, Any]:
        replays = [
            {"episode": episode, "verdict": self._word(path)}
            | {name: path[name] for name in ("outcome", "failure_index", "surprise", "distance")}
            | {"violated": violated_in(path["env_infos"]) if path["outcome"] == "failed" else []}
            | {name: path[name] for name in ("tries", "recurrences")}
            | {"error": path["error"] and path["error"].message}
            for episode, path in self.paths.items()
        ]
        return strict({"replays": replays, "changes": self.changes, "doubts": self.doubts})

    def __str__(self) -> str:
        if not self.paths:
            nothing = f"There is no {self.kind} to replay"
            return f"{nothing}, so nothing was tested." if self.is_new_problem else f"{nothing}."
        lines = [f"Changed since the run: {change}" for change in self.changes]
        shown: set[str] = set()
        for episode, path in self.paths.items():
            lines.append(f"Episode {episode}: {self._word(path)}{_detail(path)}{_count(path)}")
            if path["error"] and (traceback := path["error"].traceback) and not shown:
                shown.add(traceback)
                lines.append(traceback.rstrip())
        words = Counter(map(self._word, self.paths.values()))
        order = [*_WORDS[self.kind].values(), "ruled out"]
        counts = ", ".join(f"{word}: {words[word]}" for word in order if words[word])
        lines.append(f"Replayed {counted(len(self.paths), self.kind)}; {counts}.")
        if self.is_new_problem and self.exit_status == 3:
            untested = [f"a replay {each}" for each, word in _UNTESTED.items() if words[word]]
            lines.append(f"No verdict: {'; '.join(self.doubts + untested)}.")
        return "\n".join(lines)


def _count(path: Tree) -> str:
    return f" ({path['recurrences']} of {path['tries']} tries fail)" * (path["tries"] > 1)


def _detail(path: Tree) -> str:
    if path["error"]:
        return f": {path['error'].message}"
    if path["outcome"] == "failed":
        surprise, broken = strict(path["surprise"]), violated_in(path["env_infos"])
        return (
            f" at step {path['failure_index'] + 1}"
            + (f", breaking {' and '.join(broken)}" if broken else "")
            + ("" if surprise is None else f", surprise {surprise:.4g}")
        )
    return (
        ""
        if path["distance"] is None or path["ruled_out"]
        else f", distance {path['distance']:.4g}"
    )


@takes(PoolSettings.model_fields, as_before=True)
def replay(
    folder: Annotated[Location, Argument("DIR", "a run's folder, or a suite's file")],
    *,
    problem: OtherProblem = None,
    controller: Controller = None,
    errors: Annotated[bool, Flag(None, "replay the stored errors instead of the failures")] = False,
    **options: Any,
) -> ReplayReport:
    """Simulate the failures in a run's `folder`, or in a suite's file, again. Neither is changed.

        assert replay("runs/first", problem="mended.toml"), "something still fails"

    Args:
        problem: Replay against this problem, such as one with a mended controller. The variant of
            a campaign's job is applied to it.
        controller: Replay a scenario with this controller.
        errors: Replay the stored errors instead.
        workers, timeout, startup_timeout, recycle_after, cluster: Where episodes run. By default,
            as in the run.
    """
    if (file := full_path("the run folder", folder)).is_file():
        if errors:
            raise InputError(f"{file.name} is no run's folder, and a suite holds no errors")
        if controller is not None:
            problem = controlled(
                problem or read_suite(file).scenario(file).full_reference(), controller
            )
        return _replay_suite(file, problem, options)
    stored = open_run(folder)
    if stored.kind == "boundary" and not errors:
        raise InputError(
            "this run is a boundary map, which keeps no failures to replay. Search from it with "
            "run --from"
        )
    pool = PoolSettings.changed(stored.settings, options)
    scenario = Scenario.of_run(stored)
    if controller is not None:
        if "controller" in scenario.changes.get("simulator", {}):
            raise InputError("this job's variant sets the controller, and would replace yours")
        problem = controlled(problem or scenario.full_reference(), controller)
    named = problem or (None if scenario.reference else stored_reference(stored))
    found = scenario.locate(named, pool.import_timeout, stored.settings["reward"])
    episodes = (
        stored.saved_errors if errors else {each.episode: each for each in stored.best_failures}
    )
    layout = _Stored(
        stored.problem, stored.signals.time_step, stored.rows, stored.may_not_repeat and not errors
    )
    paths, doubts = _simulate(episodes, layout, found.problem, pool)
    changes = changes_since(stored.problem, stored.loaded, describe(found)).certain
    kind = "error" if errors else "failure"
    seldom = [
        each.episode
        for each in stored.best_failures
        if stored.is_noisy and not (errors or each.verified)
    ]
    return ReplayReport(paths, kind, problem is not None, changes, doubts, seldom)


def _replay_suite(file: Path, problem: ProblemLike | None, options: dict[str, Any]) -> ReplayReport:
    suite = read_suite(file)
    pool = PoolSettings.changed(suite.limits, options)
    found = suite.scenario(file).locate(problem, pool.import_timeout).problem
    layout = _Stored(suite.layout(), suite.time_step, suite.rows, suite.is_noisy)
    paths, doubts = _simulate(suite.episodes(), layout, found, pool)
    return ReplayReport(
        paths, "failure", True, doubts + suite.changes(found) if paths else [], doubts
    )


class _Stored(NamedTuple):
    """What is known of the problem that the episodes ran in."""

    laws: Tree
    time_step: float | None
    rows: Tree
    is_noisy: bool


def _simulate(
    episodes: Mapping[int, Any], stored: _Stored, problem: Problem, pool: PoolSettings
) -> tuple[dict[int, Tree], list[str]]:
    """The new path of each episode, from its `initial_state` and `actions`, and the doubts."""
    if not episodes:
        return {}, []
    inputs = carry_over(list(episodes.values()), stored.laws, problem.space)
    with open_evaluator(Setup(problem), pool, stop_when_broken=False) as evaluate:
        time_step = evaluate.dispatcher.signals().time_step
        evaluate.expect_rows(stored.rows)
        paths = evaluate.repeat_paths(inputs, Fresh())
        if (
            not paths.errors
            and (here := evaluate.aside(inputs[:1], Fresh("script")))
            and mismatches(here, paths[0])
        ):
            refuse_another_system(evaluate, inputs[:1])
        if stored.is_noisy:
            again = Inputs.concatenate([inputs] * (_NOISY_TRIES - 1))
            paths = Paths.concatenate([paths, evaluate.repeat_paths(again, Fresh(reseed=0))])
    tries = [
        path | {"ruled_out": bool(ruled_out)}
        for path, ruled_out in zip(paths, paths.episodes.ruled_out, strict=True)
    ]
    replays = {episode: _gravest(tries[at :: len(episodes)]) for at, episode in enumerate(episodes)}
    return replays, [*_doubts(list(episodes.values()), stored, problem, time_step)]


def _gravest(tries: list[Tree]) -> Tree:
    """Of one episode's tries: a failure, or else an error, or else one that was not ruled out."""
    path = min(tries, key=lambda it: (WORST_FIRST.index(_OUTCOMES[it["outcome"]]), it["ruled_out"]))
    recurrences = sum(each["outcome"] == "failed" for each in tries)
    return path | {"tries": len(tries), "recurrences": recurrences}


def _doubts(
    episodes: list[Any], stored: _Stored, problem: Problem, time_step: float | None
) -> Iterator[str]:
    """What could make a failure vanish although nothing was mended."""
    yield from left_out(stored.laws, problem.space)
    if stored.time_step is not None and time_step != stored.time_step:
        yield f"the time step was {stored.time_step} and is now {time_step}"
    yield from untested_by(episodes, problem.horizon, problem.requirements)
