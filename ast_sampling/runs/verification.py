"""Ends a search: does an episode repeat, and does each kept failure recur in a fresh simulator?"""

import contextlib
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from ..core.paths import Paths
from ..engine.driver.comparing import Mismatch, mismatches
from ..engine.driver.evaluator import BudgetSpent, Evaluator
from ..engine.driver.script_check import AnotherSystem, refuse_another_system
from ..engine.jobs import Fresh
from ..policies.base import Inputs
from ..results.run_data import Failure, Irregularity
from .recorder import Recorder

_EPISODES_A_CHECK, _CHECKS = 10, 2

Path: TypeAlias = Mapping[str, Any]


def checks_within(episodes: int, replays: int) -> int:
    """How many of a budget's episodes are set aside to check that one repeats."""
    return min(_CHECKS, episodes // _EPISODES_A_CHECK, episodes - replays - 2)


class Verification:
    """Replays the kept failures at `indices`, and sets the recorder's `irregularity`.

    The first replay is in a new worker, and each later one in a simulator that is built anew. Once
    any episode has failed to repeat, each gets a new worker.
    """

    def __init__(
        self, evaluate: Evaluator, recorder: Recorder, indices: list[int], repeats: int
    ) -> None:
        self._evaluate, self._recorder, self._repeats = evaluate, recorder, repeats
        kept = recorder.archive.failures
        self._failures = sorted((kept[index] for index in indices), key=lambda each: each.rank)
        self._is_diagnosed = False
        self._replays: dict[int, list[Path]] = {each.episode: [] for each in self._failures}

    def check(self, seed: int) -> None:
        """Whether an episode repeats, with what verifying leaves of the budget: two or three."""
        self._announce()
        trial = None if self._failures else self._trial(seed)
        if self._can_spare_one:
            self._check_the_used_simulator()
        if not self._is_diagnosed and self._can_spare_one:
            if self._failures:
                self._check_a_fresh_one(_path_of(self._failures[0]))
            elif trial is not None:
                self._check_a_fresh_one(trial)

    def _announce(self) -> None:
        """What will be run however the checks turn out, so that a study needs fewer rounds."""
        evaluate, first = self._evaluate, self._evaluate.tally.episodes
        # With no failure so far, the trial may still give one to replay.
        needed = len(self._failures) * self._repeats or 1 + self._repeats
        if self._recorder.undisturbed_path(evaluate) and evaluate.episodes_left > needed:
            evaluate.dispatcher.expect(Inputs(*evaluate.space.undisturbed()), first, False)
        if replays := [*map(_path_of, self._failures)] * self._repeats:
            evaluate.dispatcher.expect(self._inputs(replays), first, True)

    @property
    def _can_spare_one(self) -> bool:
        return self._evaluate.episodes_left > len(self._failures) * self._repeats

    def _trial(self, seed: int) -> Path | None:
        """A disturbed episode to compare with. It is part of the search, since it may fail."""
        evaluate = self._evaluate
        if evaluate.episodes_left <= max(self._repeats, _CHECKS):
            return None
        index = evaluate.tally.episodes
        normals = np.random.default_rng([seed, index]).standard_normal((1, evaluate.space.size))
        with contextlib.suppress(BudgetSpent):  # the time is up
            path = evaluate.paths(normals)[0]
            if failure := self._recorder.archive.failures.get(index):
                self._failures, self._replays = [failure], {index: []}
            return None if path["error"] else path
        return None

    def _check_the_used_simulator(self) -> None:
        if (first := self._recorder.undisturbed_path(self._evaluate)) is None:
            return
        inputs = Inputs(*self._evaluate.space.undisturbed())
        if found := _mismatches(first, used := self._evaluate.repeat_paths(inputs)[0]):
            self._note("unknown", found, used)
            if self._can_spare_one and self._evaluate.dispatcher.can_renew:
                fresh = self._evaluate.repeat_paths(inputs, Fresh("process", reseed=0))[0]
                self._diagnose(used, first, fresh)

    def _check_a_fresh_one(self, used: Path) -> None:
        evaluate, inputs = self._evaluate, self._inputs([used])
        if not (
            found := _mismatches(used, here := evaluate.repeat_paths(inputs, Fresh("script"))[0])
        ):
            return
        self._note("unknown", found, used, here)
        if not evaluate.dispatcher.can_renew:
            return
        fresh = Fresh("process", reseed=0)
        if self._failures:
            there: Path | None = evaluate.repeat_paths(inputs, fresh)[0]
            self._replays[self._failures[0].episode].append(there)  # type: ignore[arg-type]
        elif self._can_spare_one:
            there = evaluate.repeat_paths(inputs, fresh)[0]
        else:
            there = evaluate.aside(inputs, fresh)
        if there is None or there["error"]:
            return
        if mismatches(used, there):
            self._diagnose(used, here, there)
            return
        try:
            refuse_another_system(evaluate, inputs)
        except AnotherSystem as error:
            self._recorder.irregularity = Irregularity("another system", error.difference, True)
            raise

    def _diagnose(self, used: Path, fresh: Path, also_fresh: Path) -> None:
        found = mismatches(fresh, used)
        if noise := _mismatches(fresh, also_fresh):
            self._note("noise", noise, used, fresh, also_fresh)
        elif not also_fresh["error"] and any(each.is_measured for each in found):
            self._note("leak", found, used)

    def _note(self, cause: Any, found: list[Mismatch], *paths: Path) -> None:
        has_failed = not self._recorder.tally.failures and any(
            path["outcome"] == "failed" for path in paths
        )
        is_grave = has_failed or (cause == "leak" and found[0].is_decisive)
        # An earlier round's episodes are still part of the run.
        if self._is_diagnosed or not (
            self._recorder.irregularity and self._recorder.irregularity.is_grave
        ):
            self._recorder.irregularity = Irregularity(cause, found[0].words, is_grave)
            self._is_diagnosed = True

    def replay(self) -> None:
        if self._failures and not self._replays[(best := self._failures[0]).episode]:
            self._replay([best], is_first=True)
            if self._recorder.irregularity is None and (
                found := _mismatches(_path_of(best), self._replays[best.episode][0])
            ):
                self._note("unknown", found)
        self._replay([each for each in self._failures if not self._replays[each.episode]], True)
        self._replay(self._failures * (self._repeats - 1), is_first=False)
        if self._recorder.irregularity and not self._evaluate.dispatcher.can_renew:
            return  # the replays ran in the search's own simulator, and prove nothing
        for episode, paths in self._replays.items():
            error = next((path["error"].message for path in paths if path["error"]), None)
            recurrences = sum(path["outcome"] == "failed" for path in paths)
            self._recorder.archive.set_replays(episode, len(paths), recurrences, error)

    def _replay(self, failures: list[Failure], is_first: bool) -> None:
        if not failures:
            return
        irregularity = self._recorder.irregularity
        has_leak = irregularity is not None and irregularity.cause == "leak"
        fresh = Fresh(
            "process" if irregularity and (is_first or has_leak) else "simulator",
            # Or each copy of a simulator that holds a generator would draw the same noise.
            reseed=self._evaluate.tally.episodes if irregularity or not is_first else None,
        )
        paths: Paths = self._evaluate.repeat_paths(self._inputs([*map(_path_of, failures)]), fresh)
        for failure, path in zip(failures, paths, strict=True):
            self._replays[failure.episode].append(path)

    def _inputs(self, paths: list[Path]) -> Inputs:
        return Inputs(
            np.array([path["initial_state"] for path in paths]),
            np.array([self._evaluate.space.pad(path["actions"]) for path in paths]),
        )


def _mismatches(one: Path, other: Path) -> list[Mismatch]:
    """An error is reported as one, and says nothing of whether the simulator repeats."""
    return [] if one["error"] or other["error"] else mismatches(one, other)


def _path_of(failure: Failure) -> Path:
    names = ("initial_state", "actions", "failure_index")
    return {name: getattr(failure, name) for name in names} | {
        "env_infos": failure.trace,
        "outcome": "failed",
        "error": None,
        "distance": None,
    }
