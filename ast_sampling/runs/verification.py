"""Ends a search: does an episode repeat, and does each kept failure recur in a fresh simulator?"""

import contextlib
import math
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from ..core.arrays import Floats, Tree
from ..core.paths import Paths
from ..core.space import Space
from ..engine.driver.comparing import Mismatch, mismatches
from ..engine.driver.evaluator import BudgetSpent, Evaluator
from ..engine.driver.script_check import AnotherSystem, refuse_another_system
from ..engine.jobs import Fresh
from ..policies.base import Inputs
from ..results.run_data import Failure, Irregularity
from ..workers.in_process import InProcessPool
from .ladder import SURE, chance_of_half
from .recorder import Recorder

_EPISODES_A_CHECK, _CHECKS = 10, 2
_COARSE_REPEATS = 4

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

    def check(self, seed: int, point: Floats | None = None, may_draw: bool = True) -> None:
        """Whether an episode repeats, with what verifying leaves of the budget: two or three.

        With no failure to compare with, it runs `point`, (1, space.size), or else a random one.
        Without `may_draw`, it compares the undisturbed episode.
        """
        self._announce()
        if may_draw:
            trial = None if self._failures else self._trial(seed, point)
        else:
            trial = self._recorder.undisturbed_path(self._evaluate)
        if self._can_spare_one:
            self._check_the_used_simulator()
        if not self._is_diagnosed and self._can_spare_one:
            if self._failures:
                self._check_a_fresh_one(path_of(self._failures[0]))
            elif trial is not None:
                self._check_a_fresh_one(trial)

    def check_midway(
        self, earlier: Path, was_fresh: bool, samples: int, seed: int
    ) -> tuple[str | None, list[Tree]]:
        """Run an episode again during the search, and if it differs, find out why.

        Returns the cause, if it could change a verdict, and the repeats.

        Args:
            was_fresh: Whether `earlier` ran in a simulator that had run nothing.
            samples: How many more repeats to make if the first differs.
        """
        evaluate, space = self._evaluate, self._evaluate.space
        used = evaluate.repeat_paths(inputs_of([earlier], space))[0]
        if not (found := _mismatches(earlier, used)):
            return None, [used]
        self._note("unknown", found, used)
        if not any(each.is_decisive or each.is_measured for each in found):
            return None, [used]  # such as a count of the episodes
        count = min(max(samples, 2 - was_fresh), evaluate.episodes_left)
        others = [
            *evaluate.repeat_paths(inputs_of([earlier] * count, space), Fresh("process", seed))
        ]
        if not evaluate.dispatcher.can_renew:
            return "unknown", [used, *others]
        fresh, *also_fresh = [earlier, *others] if was_fresh else others
        other = next((each for each in also_fresh if _mismatches(fresh, each)), also_fresh[0])
        return self._diagnose(used, fresh, other), [used, *others]

    def _announce(self) -> None:
        """What will be run however the checks turn out, so that a study needs fewer rounds."""
        evaluate, first = self._evaluate, self._evaluate.tally.episodes
        # With no failure so far, the trial may still give one to replay.
        needed = len(self._failures) * self._repeats or 1 + self._repeats
        if self._recorder.undisturbed_path(evaluate) and evaluate.episodes_left > needed:
            evaluate.dispatcher.expect(Inputs(*evaluate.space.undisturbed()), first, False)
        if replays := [*map(path_of, self._failures)] * self._repeats:
            evaluate.dispatcher.expect(inputs_of(replays, evaluate.space), first, True)

    @property
    def _can_spare_one(self) -> bool:
        return self._evaluate.episodes_left > len(self._failures) * self._repeats

    def _trial(self, seed: int, point: Floats | None) -> Path | None:
        """A disturbed episode to compare with. It is part of the search, since it may fail."""
        evaluate = self._evaluate
        if evaluate.episodes_left <= max(self._repeats, _CHECKS):
            return None
        index = evaluate.tally.episodes
        normals = np.random.default_rng([seed, index]).standard_normal((1, evaluate.space.size))
        with contextlib.suppress(BudgetSpent):  # the time is up
            path = evaluate.paths(normals if point is None else point)[0]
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
        if self._failures:  # unless it is another system, `here` was a replay too
            self._replays[self._failures[0].episode].append(here)
        try:
            refuse_another_system(evaluate, inputs)
        except AnotherSystem as error:
            self._recorder.irregularity = Irregularity("another system", error.difference, True)
            raise

    def _diagnose(self, used: Path, fresh: Path, also_fresh: Path) -> str:
        found = mismatches(fresh, used)
        for number in range(1, _COARSE_REPEATS + 1) if _is_coarse(used, fresh) else ():
            if not _mismatches(fresh, also_fresh):
                again = self._evaluate.aside(self._inputs([fresh]), Fresh("process", number))
                also_fresh = again or also_fresh
        if noise := _mismatches(fresh, also_fresh):
            self._note("noise", noise, used, fresh, also_fresh)
            return "noise"
        if not also_fresh["error"] and any(each.is_measured for each in found):
            self._note("leak", found, used)
            return "leak"
        return "unknown"

    def _note(self, cause: Any, found: list[Mismatch], *paths: Path) -> None:
        has_failed = not self._recorder.tally.failures and any(
            path["outcome"] == "failed" for path in paths
        )
        is_grave = has_failed or (cause == "leak" and found[0].is_decisive)
        earlier = self._recorder.irregularity
        if cause == "unknown" and earlier and earlier.cause != cause and not self._is_diagnosed:
            cause = earlier.cause  # which was found out during the search
        # An earlier round's episodes are still part of the run.
        if self._is_diagnosed or not (
            self._recorder.irregularity and self._recorder.irregularity.is_grave
        ):
            words = found[0].words + ", and a repeat failed" * has_failed
            self._recorder.irregularity = Irregularity(cause, words, is_grave)
            self._is_diagnosed = True

    def replay(self) -> None:
        if self._failures and not self._replays[(best := self._failures[0]).episode]:
            self._replay([best], is_first=True)
            if self._recorder.irregularity is None and (
                found := _mismatches(path_of(best), self._replays[best.episode][0])
            ):
                self._note("unknown", found)
            self._doubt_this_process(best)
        self._replay([each for each in self._failures if not self._replays[each.episode]], True)
        self._replay(self._failures * (self._repeats - 1), is_first=False)
        if self._recorder.irregularity and not self._evaluate.dispatcher.can_renew:
            return  # the replays ran in the search's own simulator, and prove nothing
        # Noise that shows only now has tipped a verdict, so a recurrence or two may be luck.
        odd = self._recorder.irregularity
        is_chancy = not (odd and odd.cause == "leak") and any(
            path["outcome"] == "survived" for paths in self._replays.values() for path in paths
        )
        for episode, paths in self._replays.items():
            error = next((path["error"].message for path in paths if path["error"]), None)
            recurrences = sum(path["outcome"] == "failed" for path in paths)
            may_be_luck = is_chancy and chance_of_half(len(paths), recurrences) < SURE
            self._recorder.archive.set_replays(episode, len(paths), recurrences, error, may_be_luck)

    def _doubt_this_process(self, best: Failure) -> None:
        """With no workers, a simulator that is built anew still has what its module has kept."""
        pool, used = self._evaluate.dispatcher.pool, self._replays[best.episode][0]
        if self._recorder.irregularity or not (
            isinstance(pool, InProcessPool) and pool.has_drifted
        ):
            return
        fresh = self._evaluate.aside(self._inputs([path_of(best)]), Fresh("process"))
        if fresh is not None and not fresh["error"] and fresh["outcome"] != used["outcome"]:
            self._note("unknown", mismatches(used, fresh))
            self._replays[best.episode] = [fresh]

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
        paths: Paths = self._evaluate.repeat_paths(self._inputs([*map(path_of, failures)]), fresh)
        for failure, path in zip(failures, paths, strict=True):
            self._replays[failure.episode].append(path)

    def _inputs(self, paths: list[Path]) -> Inputs:
        return inputs_of(paths, self._evaluate.space)


def inputs_of(paths: list[Path], space: Space) -> Inputs:
    return Inputs(
        np.array([path["initial_state"] for path in paths]),
        np.array([space.pad(path["actions"]) for path in paths]),
    )


def _is_coarse(one: Path, other: Path) -> bool:
    """Whether their distances differ by a rounding's last digit, and so may agree by chance."""
    gap = abs((one["distance"] or 0) - (other["distance"] or 0))
    return bool(0 < gap < math.inf and math.isclose(gap, float(f"{gap:.1g}"), rel_tol=1e-6))


def _mismatches(one: Path, other: Path) -> list[Mismatch]:
    """An error is reported as one, and says nothing of whether the simulator repeats."""
    return [] if one["error"] or other["error"] else mismatches(one, other)


def path_of(failure: Failure) -> Path:
    names = ("initial_state", "actions", "failure_index")
    return {name: getattr(failure, name) for name in names} | {
        "env_infos": failure.trace,
        "outcome": "failed",
        "error": None,
        "distance": None,
    }
