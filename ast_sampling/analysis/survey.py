"""Sorts a run's failures into modes by simplifying them, and looks for modes that it never met."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats
from .grids import FailingGrid, GridRunner
from .modes import SAME_MODE
from .probe_shapes import mirror_images, other_times, random_pulses, single_channels
from .same_mode import are_alike, are_connected
from .simplify import Simplifier

_NEAR_COPY = 0.9  # a likeness at which simplifying would lead to the same place
_REACHES = (1.2, 2.0, 3.0)  # of a probe, in lengths of the likeliest failure
_PROBES_AT_ONCE = 8
_NOISY_REPLAYS = 10


@dataclass(eq=False)
class Finding:
    """A mode: its simplest failure, and its members among the given failures, by position."""

    simplest: FailingGrid
    members: list[int]
    is_minimal: bool = False
    replays: int = 0
    recurrences: int = 0


class Survey:
    """What has been learnt so far, which stands wherever `BudgetSpent` ends the work.

    Attributes:
        unreproduced: The positions of the given failures that did not fail again.
    """

    def __init__(self, runner: GridRunner, rng: np.random.Generator) -> None:
        self._runner, self._rng = runner, rng
        self.findings: list[Finding] = []
        self.unreproduced: list[int] = []
        self._mirrored: set[Finding] = set()

    def run(self, grids: Sequence[Floats], leaders: Sequence[int]) -> None:
        """Explain the failures at `grids`. The `leaders`, which look unlike, go first."""
        for position in dict.fromkeys([*leaders, *range(len(grids))]):
            self._examine(position, grids[position])
            self._probe_mirror_images()
        runner = self._runner
        for finding in list(self.findings):
            self._probe(other_times(runner, runner.pushes(finding.simplest.grid)))
        self._probe(single_channels(runner))
        self._probe(random_pulses(runner, self._rng))
        self._probe_mirror_images()

    def _examine(self, position: int, grid: Floats) -> None:
        runner, was_noisy = self._runner, self._runner.is_noisy
        trial = runner.steadied(grid) if was_noisy else runner.run(grid[None])[0]
        if trial is not None and self._place(Finding(trial, [position])):
            return
        if runner.is_noisy and not was_noisy:
            self._examine(position, grid)
        else:
            self.unreproduced.append(position)

    def _recurs(self, finding: Finding) -> bool:
        """Whether its simplest failure does. If not, the simulator is noisy after all."""
        runner = self._runner
        finding.replays = _NOISY_REPLAYS if runner.is_noisy else 1
        trials = runner.run(np.array([finding.simplest.grid] * finding.replays))
        finding.recurrences = sum(each is not None for each in trials)
        runner.is_noisy |= not finding.recurrences
        return 2 * finding.recurrences >= finding.replays

    def _place(self, new: Finding) -> bool:
        """Simplify a failure until it proves to be of a known mode, or else to the end.

        Returns whether it has a place, which it has not if it ends as one that does not recur.
        """
        known, simplifier = list(self.findings), Simplifier(self._runner, new.simplest)
        if new.members:  # a probe that was cut short is not worth showing
            self.findings.append(new)
        try:
            home = self._home_on_the_way(simplifier, known)
        finally:
            new.simplest = simplifier.trial
        if home is None:
            if not self._recurs(new):
                self.findings = known
                return False
            new.is_minimal = True
            self.findings = [*known, new]
            home = self._settle(new, known)
        if home is not new:
            home.members += new.members
            self.findings = [each for each in self.findings if each is not new]
        return True

    def _home_on_the_way(self, simplifier: Simplifier, known: list[Finding]) -> Finding | None:
        if home := self._alike(simplifier.trial, known, _NEAR_COPY):
            return home
        simplifier.drop_channels()
        if home := self._alike(simplifier.trial, known, SAME_MODE):
            return home
        simplifier.weaken()
        trial = simplifier.trial
        for each in known:
            if each.simplest.rank <= trial.rank and are_connected(
                self._runner, each.simplest, trial
            ):
                return each
        for _ in simplifier.stages():
            if home := self._alike(simplifier.trial, known, SAME_MODE):
                return home
        return None

    def _settle(self, new: Finding, known: list[Finding]) -> Finding:
        """The mode of a fully simplified failure. Of two that are one, the likelier stays."""
        runner, trial = self._runner, new.simplest
        for other in sorted(known, key=lambda each: each.simplest.rank):
            pair = other.simplest, trial
            if are_alike(runner, *pair, SAME_MODE) or are_connected(runner, *pair):
                if other.simplest.rank <= trial.rank:
                    return other
                new.members += other.members
                self.findings.remove(other)
        return new

    def _alike(self, trial: FailingGrid, known: list[Finding], least: float) -> Finding | None:
        nearest_first = sorted(known, key=lambda each: -trial.signature @ each.simplest.signature)
        return next(
            (
                each
                for each in nearest_first
                if are_alike(self._runner, each.simplest, trial, least)
            ),
            None,
        )

    def _probe(self, shapes: Iterator[Floats]) -> None:
        """Push each shape ever harder until it fails, and see whether that is a new mode."""
        runner = self._runner
        reach = np.sqrt(min((each.simplest.size for each in self.findings), default=0))
        while reach and (some := list(itertools.islice(shapes, _PROBES_AT_ONCE))):
            some = [each * reach / np.linalg.norm(each) for each in some]
            for factor in _REACHES:
                if not some:
                    break
                trials = runner.run(np.array([runner.pushed(factor * each) for each in some]))
                some = [each for each, trial in zip(some, trials, strict=True) if trial is None]
                for trial in filter(None, trials):
                    is_new = not self._alike(trial, self.findings, SAME_MODE)
                    if is_new and (not runner.is_noisy or runner.attempt(trial.grid)):
                        self._place(Finding(trial, []))

    def _probe_mirror_images(self) -> None:
        while waiting := [each for each in self.findings if each not in self._mirrored]:
            self._mirrored.add(waiting[0])
            self._probe(mirror_images(self._runner.pushes(waiting[0].simplest.grid)))
