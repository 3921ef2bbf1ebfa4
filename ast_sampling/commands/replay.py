"""Runs the failures of a run or a suite again, against the same problem or a mended one."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from ..core.arrays import Tree
from ..core.errors import InputError
from ..core.flags import Argument, Flag, takes
from ..core.problem import Problem
from ..core.signals import Signals
from ..engine.driver.evaluator import open_evaluator
from ..engine.driver.pool_settings import PoolSettings
from ..engine.worker.state import Setup
from ..problems.describe import describe, differences
from ..problems.loading import ProblemLike
from ..results.folders import full_path
from ..results.result import open_run
from ..results.run_data import counted, violated_in
from ..results.store import strict
from ..results.verdict import Outcome, exit_status_of
from ..runs.hints import carry_over
from ..runs.scenario import Scenario, stored_reference
from ..runs.suite import read_suite
from .parameters import Location, OtherProblem

_OUTCOMES: dict[str, Outcome] = {"failed": "failed", "error": "error", "survived": "passed"}
_WORDS = {
    "failure": {"failed": "still fails", "survived": "no longer fails", "error": "error"},
    "error": {"failed": "fails", "survived": "survives", "error": "error"},
}


@dataclass(frozen=True, repr=False)
class ReplayReport:
    """What became of each stored episode. `str(report)` says it in plain words.

    Attributes:
        paths: The new path of each, by its episode index in the run, the best first.
        kind: Whether they were stored as "failure" or as "error".
        is_new_problem: Whether the question is "is it mended?", as with a suite or a given problem.
        changes: How the problem differs from the run's.
    """

    paths: dict[int, Tree]
    kind: str
    is_new_problem: bool
    changes: list[str]

    @property
    def outcomes(self) -> list[str]:
        """Each one's "failed", "survived" or "error"."""
        return [path["outcome"] for path in self.paths.values()]

    @property
    def exit_status(self) -> int:
        outcomes = set(self.outcomes)
        if self.is_new_problem:
            return exit_status_of(_OUTCOMES[each] for each in outcomes)
        return 0 if outcomes <= {"error" if self.kind == "error" else "failed"} else 1

    def __bool__(self) -> bool:
        return self.exit_status == 0

    def __repr__(self) -> str:
        return str(self)

    def to_dict(self) -> dict[str, Any]:
        replays = [
            {"episode": episode, "verdict": _WORDS[self.kind][path["outcome"]]}
            | {name: path[name] for name in ("outcome", "failure_index", "surprise", "distance")}
            | {"violated": violated_in(path["env_infos"]) if path["outcome"] == "failed" else []}
            | {"error": path["error"] and path["error"].message}
            for episode, path in self.paths.items()
        ]
        return strict({"replays": replays, "changes": self.changes})

    def __str__(self) -> str:
        if not self.paths:
            return f"There is no {self.kind} to replay."
        lines = [f"Changed since the run: {change}" for change in self.changes]
        shown: set[str] = set()
        for episode, path in self.paths.items():
            lines.append(f"Episode {episode}: {_WORDS[self.kind][path['outcome']]}{_detail(path)}")
            if path["error"] and (traceback := path["error"].traceback) and not shown:
                shown.add(traceback)
                lines.append(traceback.rstrip())
        counts = [
            f"{word}: {self.outcomes.count(outcome)}"
            for outcome, word in _WORDS[self.kind].items()
            if outcome in self.outcomes
        ]
        return "\n".join(
            [*lines, f"Replayed {counted(len(self.paths), self.kind)}; {', '.join(counts)}."]
        )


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
    return "" if path["distance"] is None else f", distance {path['distance']:.4g}"


@takes(PoolSettings.model_fields, as_before=True)
def replay(
    folder: Annotated[Location, Argument("DIR", "a run's folder, or a suite's file")],
    *,
    problem: OtherProblem = None,
    errors: Annotated[bool, Flag(None, "replay the stored errors instead of the failures")] = False,
    **options: Any,
) -> ReplayReport:
    """Simulate the failures in a run's `folder`, or in a suite's file, again. Neither is changed.

        assert replay("runs/first", problem="mended.toml"), "something still fails"

    Args:
        problem: Replay against this problem, such as one with a mended controller. The variant of
            a campaign's job is applied to it.
        errors: Replay the stored errors instead.
    """
    if (file := full_path("the run folder", folder)).is_file():
        if errors:
            raise InputError(f"{file.name} is no run's folder, and a suite holds no errors")
        return _replay_suite(file, problem, options)
    stored = open_run(folder)
    pool = PoolSettings.changed(stored.settings, options)
    scenario = Scenario.of_run(stored)
    named = problem or (None if scenario.reference else stored_reference(stored))
    found = scenario.locate(named, pool.import_timeout, stored.settings["reward"])
    episodes = (
        stored.saved_errors if errors else {each.episode: each for each in stored.best_failures}
    )
    paths = _simulate(episodes, stored.problem, found.problem, pool)[0]
    changes = differences(stored.problem, describe(found))
    return ReplayReport(paths, "error" if errors else "failure", problem is not None, changes)


def _replay_suite(file: Path, problem: ProblemLike | None, options: dict[str, Any]) -> ReplayReport:
    suite = read_suite(file)
    pool = PoolSettings.changed(suite.limits, options)
    found = suite.scenario(file).locate(problem, pool.import_timeout).problem
    paths, signals = _simulate(suite.episodes(), suite.layout(), found, pool)
    return ReplayReport(paths, "failure", True, suite.changes(found, signals) if paths else [])


def _simulate(
    episodes: Mapping[int, Any], stored: Tree, problem: Problem, pool: PoolSettings
) -> tuple[dict[int, Tree], Signals]:
    """The new path of each episode, from its `initial_state` and `actions`."""
    if not episodes:
        return {}, Signals()
    inputs = carry_over(list(episodes.values()), stored, problem.space)
    with open_evaluator(Setup(problem), pool, stop_when_broken=False) as evaluate:
        signals = evaluate.dispatcher.signals()
        return dict(zip(episodes, evaluate.replay(inputs), strict=True)), signals
