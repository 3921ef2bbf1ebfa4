"""Runs edited failures, and says whether they still fail."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..core.arrays import Floats, Tree
from ..engine.driver.evaluator import Evaluator
from ..policies.base import Inputs
from .modes import signature

NOISY_TRIES = 3
_STEADY_TRIES = 6
_VALUES_AT_ONCE = 2**22
# By how much to scale a failure up, in turn, until it recurs. Each comes on top of the last.
_STEPS_UP = (1.002, 1.004, 1.006, 1.01, 1.015, 1.025, 1.04, 1.06, 1.1, 1.15)


@dataclass(frozen=True, eq=False)
class FailingGrid:
    """An episode that failed.

    Attributes:
        grid: Its inputs as `GridRunner` lays them out, undisturbed after the failure.
        label: The requirements that it broke.
    """

    grid: Floats
    size: float
    signature: Floats
    label: tuple[str, ...]
    path: Tree
    episode: int
    norm: float

    @property
    def rank(self) -> tuple[float, float]:
        """Sorts the best first."""
        return -self.path["return"], self.norm

    @property
    def length(self) -> int:
        return int(self.path["failure_index"]) + 1


class GridRunner:
    """Lays out an episode's inputs as a grid, and tries grids on the simulator.

    A grid is (horizon, columns), in the simulator's units, so that a failure on the very boundary
    is not lost to rounding. The first columns hold the initial state, in their first row.

    Attributes:
        rest: The undisturbed grid.
        first_channel: The first column that belongs to the disturbance.
        is_noisy: Whether an episode must fail several times in a row to count.
    """

    def __init__(
        self, evaluate: Evaluator, violated_in: Callable[[Tree], list[str]], is_noisy: bool
    ) -> None:
        self._evaluate, self._violated_in, self.is_noisy = evaluate, violated_in, is_noisy
        self.space = space = evaluate.space
        self.first_channel = space.initial.size
        self.scales = np.hstack([space.initial.scale, space.disturbance.scale])
        self.rest = np.tile(
            np.hstack([space.initial.mode, space.disturbance.mode]), (space.horizon, 1)
        )
        is_used = space.disturbance.used_normals(space.horizon)
        is_held = is_used.any(axis=0) & ~is_used.all(axis=0)
        self._is_held = np.append(np.zeros(self.first_channel, bool), is_held)
        self._passed: set[bytes] = set()  # digests, since a grid may take megabytes
        self._unjudged: dict[bytes, str] = {}

    def grid(self, initial_state: Floats, actions: Floats) -> Floats:
        grid = self.rest.copy()
        grid[0, : self.first_channel] = initial_state
        grid[: len(actions), self.first_channel :] = actions
        return grid

    def pushes(self, grid: Floats) -> Floats:
        """How many usual spreads each value lies from the undisturbed one."""
        return (grid - self.rest) / self.scales

    def size(self, grid: Floats) -> float:
        """The sum of the squared pushes, which for independent Gaussians is twice the surprise."""
        return float((self.pushes(grid) ** 2).sum())

    def surprise(self, grid: Floats) -> float:
        inputs = self._inputs(self.joined(grid)[None])
        return float(self.space.measure(inputs.initial_states, inputs.actions)[0].sum())

    def joined(self, grid: Floats) -> Floats:
        """With each held channel on the curve through its control points."""
        return np.where(self._is_held, self._allowed(grid), grid) if self._is_held.any() else grid

    def _allowed(self, grid: Floats) -> Floats:
        inputs = self._inputs(grid[None])
        initial_states, actions = self.space.from_normal(
            self.space.to_normal(inputs.initial_states, inputs.actions)
        )
        allowed = self.grid(initial_states[0], actions[0])
        is_same = np.abs(allowed - grid) < 1e-9 * self.scales
        return np.where(is_same, grid, allowed)

    def pushed(self, pushes: Floats) -> Floats:
        """The grid nearest to these pushes that the laws allow, with their bounds and values."""
        wanted = self.rest + pushes * self.scales
        return np.where((pushes == 0) & ~self._is_held, wanted, self._allowed(wanted))

    def delayed(self, pushes: Floats, steps: int) -> Floats:
        first = self.first_channel
        return np.hstack([pushes[:, :first], np.roll(pushes[:, first:], steps, axis=0)])

    def attempt(self, grid: Floats) -> FailingGrid | None:
        """The failure at `grid`, if it fails every try. An error is no failure."""
        if self.is_noisy:
            return self._in_a_row(grid, NOISY_TRIES)
        if (key := _digest(grid)) in self._passed:
            return None
        if (trial := self.run(grid[None])[0]) is None:
            self._passed.add(key)
        return trial

    def attempts(self, grids: Sequence[Floats]) -> list[FailingGrid | None]:
        """The same of each, side by side where one try is enough."""
        if self.is_noisy:
            return [self.attempt(each) for each in grids]
        count = max(1, _VALUES_AT_ONCE // self.rest.size)
        parts = (np.array(grids[first : first + count]) for first in range(0, len(grids), count))
        return [trial for part in parts for trial in self.run(part)]

    def why_unjudged(self, grid: Floats) -> str | None:
        """Whether a run of it ended in an "error", or was "ruled out"."""
        return self._unjudged.get(_digest(grid))

    def steadied(self, grid: Floats) -> FailingGrid | None:
        """The failure at `grid`, or else at a larger copy of it, clear of the noise."""
        pushes, has_missed = self.pushes(grid), False
        for step in _STEPS_UP:
            pushes = step * pushes
            if trial := self._in_a_row(grid, _STEADY_TRIES):
                # The first to pass after a miss is still near the edge.
                return (has_missed and self.attempt(self.pushed(pushes))) or trial
            grid, has_missed = self.pushed(pushes), True
        return None

    def _in_a_row(self, grid: Floats, tries: int) -> FailingGrid | None:
        trials = []
        for _ in range(tries):
            if (trial := self.run(grid[None])[0]) is None:
                return None
            trials.append(trial)
        # One that came early by luck would lack some of the steps that it needs.
        return max(trials, key=lambda each: each.length)

    def run(self, grids: Floats) -> list[FailingGrid | None]:
        """Run each of (n, horizon, columns) once."""
        paths = self._evaluate.replay(self._inputs(grids))
        trials: list[FailingGrid | None] = [None] * len(grids)
        for row in np.flatnonzero(paths.episodes.errored | paths.episodes.ruled_out):
            why = "error" if paths.episodes.errored[row] else "ruled out"
            self._unjudged[_digest(grids[row])] = why
        # An input that the laws rule out, such as the end of an open range, explains nothing.
        for row in np.flatnonzero(paths.episodes.failed & np.isfinite(paths.episodes.surprises)):
            path = paths[int(row)]
            grid = self.grid(path["initial_state"], path["actions"])
            pushes, first = self.pushes(grid), self.first_channel
            trials[row] = FailingGrid(
                grid,
                self.size(grid),
                signature(pushes[0, :first], pushes[: len(path["actions"]), first:]),
                tuple(self._violated_in(path["env_infos"])),
                path,
                int(paths.episodes.indices[row]),
                float(paths.episodes.norms[row]),
            )
        return trials

    def _inputs(self, grids: Floats) -> Inputs:
        first = self.first_channel
        return Inputs(grids[:, 0, :first].copy(), grids[:, :, first:].copy())


def _digest(grid: Floats) -> bytes:
    return hashlib.sha256(grid.tobytes()).digest()
