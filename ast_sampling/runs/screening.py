"""Repeats episodes during a search: to notice noise, measure it, and weed out lucky failures."""

import math
from dataclasses import dataclass, field

import numpy as np

from ..core.arrays import Tree
from ..engine.driver.evaluator import Evaluator
from ..engine.driver.tally import Budget
from ..results.run_data import Failure
from ..results.store import record_of
from .loop import Run
from .verification import Path, Verification, inputs_of, path_of

# The least budgets, in episodes, that pay for repeating the undisturbed episode, and a failure too.
_FOR_ONE_CHECK, _FOR_TWO_CHECKS = 50, 200
_DEAR_ROUNDS = 20  # with fewer batches than this, one is too much to give to a single episode
_SHARE = 0.15  # of a noisy simulator's budget, for all repeats
_LEAST_SCREENING_SHARE, _MOST_SCREENING_SHARE = 0.03, 0.1
_FEWEST_TO_CONFIRM, _ENOUGH_TO_CONFIRM = 8, 120
_EPISODES_A_SAMPLE, _MOST_SAMPLES = 100, 8
_LOOKS = 20
_CANDIDATES = 20  # kept until the end, however few are then stored
_DOUBTED_KEPT = 3


@dataclass
class NoiseRecord:
    """What repeats have shown so far. It is part of a search's checkpoint.

    Attributes:
        is_noisy: Whether the same inputs may give another verdict, and not from a known leak.
        is_plain: Whether two fresh simulators have differed, so that it is surely noise.
        is_released: Whether the solver, having found nothing, got what was held back to confirm.
        squares, freedom: The distances' squared deviations between repeats, and how many are free.
        recurred, doubted: The screened failures that did fail again, and that did not, by episode.
        next_look: The episode at which to screen again.
    """

    has_checked_undisturbed: bool = False
    has_checked_failure: bool = False
    is_noisy: bool = False
    is_plain: bool = False
    is_released: bool = False
    squares: float = 0.0
    freedom: int = 0
    recurred: list[int] = field(default_factory=list)
    doubted: list[int] = field(default_factory=list)
    next_look: int = 0

    @property
    def noise(self) -> float:
        return math.sqrt(self.squares / self.freedom) if self.freedom else 0.0

    @property
    def screened(self) -> dict[int, bool]:
        return dict.fromkeys(self.recurred, True) | dict.fromkeys(self.doubted, False)

    def add(self, repeats: list[Path]) -> None:
        """Take in the distances of one episode's repeats."""
        distances = np.array([each["distance"] for each in repeats], float)
        if len(distances := distances[np.isfinite(distances)]) > 1 and np.ptp(distances):
            self.squares += float(distances.var() * len(distances))
            self.freedom += len(distances) - 1


class Screening:
    """Acts between a solver's batches, and holds back what confirming a noisy failure will need.

    Args:
        budget: That of the whole round.
        keep: How many failures the round stores.
        checks: The episodes that the round sets aside for its last checks.

    Attributes:
        held_back: More episodes that the solver may not have.
    """

    def __init__(
        self,
        run: Run,
        evaluate: Evaluator,
        record: NoiseRecord,
        budget: Budget,
        keep: int,
        checks: int,
    ) -> None:
        self._evaluate, self._recorder, self._record = evaluate, run.recorder, record
        self._settings, self._budget, self._keep, self._checks = run.settings, budget, keep, checks
        self._episodes = budget.whole_episodes(evaluate.space.horizon)
        self.held_back = 0

    @property
    def _to_confirm(self) -> int:
        return to_confirm(self._episodes, self._evaluate.tally.replays + self._keep + self._checks)

    def check_the_undisturbed(self) -> None:
        evaluate, record = self._evaluate, self._record
        first = self._recorder.undisturbed_path(evaluate)
        if first and not record.has_checked_undisturbed and self._can_pay(_FOR_ONE_CHECK):
            record.has_checked_undisturbed = True
            self._check(first, is_first_episode=True)
        self.set_limits()

    def after_batch(self) -> None:
        evaluate, record = self._evaluate, self._record
        if not evaluate.tally.failures:
            return
        if not record.has_checked_failure and self._is_time_for_a_failure():
            # A simulator may be steady when undisturbed, or only fail now and then for no reason.
            record.has_checked_failure = True
            for failure in self._promising(1):
                self._check(path_of(failure), is_first_episode=False)
        elif record.is_noisy and evaluate.tally.episodes >= record.next_look:
            self._screen()
        self.set_limits()

    def _is_time_for_a_failure(self) -> bool:
        if self._record.is_noisy:  # but the undisturbed distance may not have shown how much
            return not self._record.noise and self._can_pay(_FOR_ONE_CHECK)
        least = _FOR_TWO_CHECKS if self._record.has_checked_undisturbed else _FOR_ONE_CHECK
        return self._budget.share_used(self._evaluate.tally) >= 0.5 and self._can_pay(
            max(least, _DEAR_ROUNDS * (self._evaluate.batch or 1))
        )

    def _can_pay(self, least_budget: int) -> bool:
        return self._episodes >= least_budget and self._evaluate.episodes_left >= _FEWEST_TO_CONFIRM

    def _check(self, earlier: Path, is_first_episode: bool) -> None:
        samples = min(1 + self._episodes // _EPISODES_A_SAMPLE, _MOST_SAMPLES)
        verification = Verification(self._evaluate, self._recorder, [], 1)
        cause, repeats = verification.check_midway(
            earlier, is_first_episode, samples, self._settings.seed
        )
        if cause in ("noise", "unknown"):
            self._record.is_noisy = True
            self._record.is_plain |= cause == "noise"
            self._record.add([earlier, *repeats])

    def _screen(self) -> None:
        """Replay each new failure once. Most of those that do not recur give up their places."""
        evaluate, record, batch = self._evaluate, self._record, self._evaluate.batch or 1
        share = _SHARE - _ENOUGH_TO_CONFIRM / self._episodes
        share = min(max(share, _LEAST_SCREENING_SHARE), _MOST_SCREENING_SHARE)
        count = min(
            int(share * evaluate.tally.episodes) - len(record.screened), evaluate.episodes_left
        )
        if count < batch or self._to_confirm == _FEWEST_TO_CONFIRM:
            return
        record.next_look = evaluate.tally.episodes + self._episodes // _LOOKS
        if failures := self._promising(count - count % batch):
            paths = evaluate.repeat_paths(inputs_of([*map(path_of, failures)], evaluate.space))
            for failure, path in zip(failures, paths, strict=True):
                has_recurred = path["outcome"] == "failed"
                (record.recurred if has_recurred else record.doubted).append(failure.episode)
            self._recorder.archive.make_room(record.doubted, _DOUBTED_KEPT)

    def _promising(self, count: int) -> list[Failure]:
        """The best kept failures that have not been replayed."""

        def choose() -> list[Tree]:
            kept, screened = self._recorder.archive.failures.values(), self._record.screened
            new = [each for each in kept if not (each.replays or each.episode in screened)]
            best = sorted(new, key=lambda each: each.rank)[:count]
            return [*map(record_of, best)] if self._recorder.has_time_left else []

        return [Failure(**each) for each in self._recorder.decide(choose)]

    def release(self) -> bool:
        """With no failure to confirm, let the solver go on. Returns whether it now can."""
        if not self._record.is_noisy or self._evaluate.episodes_left:
            return False
        self._record.is_released = True
        self.set_limits()
        return self._evaluate.episodes_left > 0

    def set_limits(self) -> None:
        """Give the solver what is known of the noise, and its part of the budget."""
        evaluate, keep, repeats = self._evaluate, self._keep, self._settings.repeats
        evaluate.noise = self._recorder.noise = self._record.noise
        reserve = keep * repeats + self._checks + self.held_back
        if self._record.is_noisy and evaluate.dispatcher.can_renew:
            keep = max(keep, _CANDIDATES)
            if evaluate.tally.failures or not self._record.is_released:
                reserve += self._to_confirm + repeats - 1
        evaluate.set_limits(self._budget.less(reserve, reserve * evaluate.space.horizon), keep)


def to_confirm(episodes: int, replays: int) -> int:
    """How many of a search's episodes go to confirming its best failure, beside other replays."""
    return min(max(int(_SHARE * episodes) - replays, _FEWEST_TO_CONFIRM), _ENOUGH_TO_CONFIRM)
