"""Cuts a failure down to the fewest channels and windows of time that still fail.

Parts are removed by halves, as in delta debugging. A search leaves its failures on the very edge of
failing, where every part seems needed, so what remains may be pushed a little harder instead.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats
from .grids import FailingGrid, GridRunner

# How much larger a failure may grow in return for losing a part, and for losing any number.
_GROWTH, _ALL_GROWTH = 1.05, 1.15
_PRECISION = 0.002  # of the least factor by which a failure can be scaled
_GAIN = 0.99  # a change that only makes it likelier must bring its size down to this
_FAINT = 0.2  # of a channel's peak
_CLEAR = 0.4  # of a window's root mean square
_MOST_ROUNDS, _MOST_LOBES = 4, 8
_ROUNDING = 1e-6


class Window(NamedTuple):
    """Consecutive disturbed rows of one column of a grid."""

    column: int
    start: int
    stop: int

    @property
    def cells(self) -> tuple[slice, int]:
        return slice(self.start, self.stop), self.column


def windows(pushes: Floats) -> list[Window]:
    columns, rows = np.nonzero(np.diff(pushes.T != 0, prepend=False, append=False))
    return list(map(Window, columns[::2].tolist(), rows[::2].tolist(), rows[1::2].tolist()))


class Simplifier:
    """Simplifies one failure. `trial` is the simplest so far, and breaks the same requirements."""

    def __init__(self, runner: GridRunner, trial: FailingGrid) -> None:
        self._runner, self.trial = runner, trial
        self._least_size = trial.size
        self._steady_trial: FailingGrid | None = None

    def stages(self) -> Iterator[None]:
        """All that follows `drop_channels`. It pauses after each stage, for the caller to stop."""
        for _ in range(_MOST_ROUNDS):
            before = self.trial
            for stage in (
                self._drop_ripples,
                self._drop_windows,
                self._trim,
                self.weaken,
                self._join,
                self._level_windows,
                self._widen,
                self._balance,
                self.drop_channels,
            ):
                stage()
                yield
            is_as_simple = windows(self._runner.pushes(before.grid)) == windows(self._pushes)
            if is_as_simple and self.trial.size >= _GAIN * before.size:
                break
        else:
            self._drop_windows()
            self._trim()
        if self._runner.is_noisy:
            self._drop_noise()

    def _drop_noise(self) -> None:
        """On the edge of failing, a needless part seems needed whenever its removal is unlucky."""
        for _ in range(_MOST_ROUNDS):
            before = windows(self._pushes)
            for stage in (self.drop_channels, self._drop_windows, self._trim):
                self._steady()
                stage()
            if windows(self._pushes) == before:
                break
        self._steady()

    def _steady(self) -> None:
        if self.trial is not self._steady_trial:
            trial = self._runner.steadied(self.trial.grid)
            if trial is not None and trial.label == self.trial.label:
                self.trial = self._steady_trial = trial

    @property
    def _pushes(self) -> Floats:
        return self._runner.pushes(self.trial.grid)

    def _timed_windows(self) -> list[Window]:
        return [each for each in windows(self._pushes) if each.column >= self._runner.first_channel]

    def _accept(self, grid: Floats) -> bool:
        if np.array_equal(grid, self.trial.grid):
            return False
        trial = self._runner.attempt(grid)
        if trial is None or trial.label != self.trial.label:
            return False
        self.trial, self._least_size = trial, min(self._least_size, trial.size)
        return True

    def _reshape(self, pushes: Floats, growth: float, part: Window | None = None) -> bool:
        """Take on the shape of `pushes`, with all or `part` scaled to `growth` times its size."""
        runner, cells = self._runner, part.cells if part else np.s_[:, :]
        if not pushes[cells].any():
            return False
        before = (self._pushes[cells] ** 2).sum()
        size = min(self.trial.size + (growth - 1) * before, _ALL_GROWTH * self._least_size)
        pushes = pushes.copy()
        pushes[cells] *= np.sqrt(
            max(before + size - self.trial.size, 0) / (pushes[cells] ** 2).sum()
        )
        grid = runner.pushed(pushes)
        # A category may round up, and under other laws than the Gaussian, size is not surprise.
        return (
            runner.size(grid) <= size + _ROUNDING
            and runner.surprise(grid)
            <= max(growth, 1) * runner.surprise(self.trial.grid) + _ROUNDING
            and self._accept(grid)
        )

    def _remove(self, parts: Sequence[Window], growth: float = 1.0) -> bool:
        """Leave `parts` undisturbed. If that no longer fails, push the rest up to `growth`."""
        grid = self.trial.grid.copy()
        for part in parts:
            grid[part.cells] = self._runner.rest[part.cells]
        grid = self._runner.joined(grid)
        if np.array_equal(grid, self._runner.joined(self.trial.grid)) or self._accept(grid):
            return True
        if is_removed := growth > 1 and self._reshape(self._runner.pushes(grid), growth):
            self.weaken()
        return is_removed

    def _remove_most(self, parts: Sequence[Window]) -> None:
        """Remove as many of `parts` as can be, the weakest first."""
        pushes = self._pushes
        waiting = [sorted(parts, key=lambda part: (pushes[part.cells] ** 2).sum())]
        while parts and waiting:
            some = waiting.pop()
            if not self._remove(some, _GROWTH) and len(some) > 1:
                waiting += [some[len(some) // 2 :], some[: len(some) // 2]]

    def _columns(self) -> list[Window]:
        used = np.flatnonzero(self._pushes.any(axis=0)).tolist()
        return [Window(column, 0, self._runner.space.horizon) for column in used]

    def drop_channels(self) -> None:
        self._remove_most(self._columns())

    def _drop_windows(self) -> None:
        for column in self._columns():
            if len(own := [each for each in self._timed_windows() if each[0] == column[0]]) > 1:
                self._remove_most(own)

    def _drop_ripples(self) -> None:
        """Keep only each channel's strong steps, if the rest is a faint ripple."""
        for column in self._columns():
            pushes = self._pushes
            own = pushes[:, column.column]
            if (is_faint := (own != 0) & (np.abs(own) < _FAINT * np.abs(own).max())).any():
                faint = windows(is_faint[:, None])
                self._remove([each._replace(column=column.column) for each in faint], _GROWTH)

    def _trim(self) -> None:
        """Cut what is not needed from each window's ends, and from its middle."""
        for column, start, stop in self._timed_windows():
            start += _most(partial(self._cut, column, start, 1), stop - start - 1)
            stop -= _most(partial(self._cut, column, stop, -1), stop - start - 1)
            self._split(Window(column, start, stop))

    def _cut(self, column: int, edge: int, inwards: int, steps: int) -> bool:
        return self._remove([Window(column, *sorted((edge, edge + inwards * steps)))])

    def _split(self, window: Window) -> None:
        """Two causes far apart in one channel look like one long window with a needless middle."""
        column, start, stop = window
        if (gap := (stop - start) // 4) < 2:
            return
        for first in range(start + gap // 2, stop - gap, gap // 2 + 1):
            if self._remove([Window(column, first, first + gap)]):
                return

    def weaken(self, part: Window | None = None) -> None:
        """Scale all of it, or `part`, down to where it only just fails."""
        pushes, low, high, stride = self._pushes, 0.0, 1.0, 16 * _PRECISION
        cells = part.cells if part else np.s_[:, :]
        start = pushes[cells].copy()
        while start.any() and high - low > _PRECISION:
            factor = (low + high) / 2 if low else max(high - stride, high / 2)
            pushes[cells] = factor * start
            grid = self._runner.pushed(pushes)
            if np.array_equal(grid, self.trial.grid) or self._accept(grid):
                high, stride = factor, 3 * stride
            else:
                low = factor

    def _join(self) -> None:
        """Make one window of two neighbours: fill the gap between them, or close it."""
        position = 0
        while position + 1 < len(found := self._timed_windows()):
            early, late = found[position : position + 2]
            if early.column == late.column and any(
                self._reshape(pushes, 1.0) for pushes in self._joined(early, late)
            ):
                self.weaken()
                position += len(self._timed_windows()) >= len(found)
            else:
                position += 1

    def _joined(self, early: Window, late: Window) -> Iterator[Floats]:
        pushes, span = self._pushes, early._replace(stop=late.stop)
        values = np.concatenate([pushes[early.cells], pushes[late.cells]])
        gap = np.zeros(late.start - early.stop)
        for joined in (_clear_mean(values), np.append(values, gap), np.append(gap, values)):
            pushes[span.cells] = joined
            yield pushes

    def _level_windows(self) -> None:
        """Hold each window at one value, or else each lobe, where that is no less likely."""
        for window in self._timed_windows():
            self._level(window)
        for lobe in self._lobes():
            self._level(lobe)

    def _level(self, window: Window) -> None:
        pushes = self._pushes
        if np.ptp(values := pushes[window.cells].copy()) < _ROUNDING or not values.all():
            return
        pushes[window.cells] = _clear_mean(values)
        if self._reshape(pushes, 1.0, window):
            self.weaken(window)
        elif not np.ptp(np.sign(values)):  # it may take a level at every step, and not a sum
            pushes[window.cells] = values[np.abs(values).argmin()]
            self._accept(self._runner.pushed(pushes))

    def _lobes(self) -> list[Window]:
        """The stretches of one sign, unless they are too many to work on singly."""
        pushes = self._pushes
        lobes = sorted(windows(pushes.clip(min=0)) + windows(pushes.clip(max=0)))
        return lobes if len(lobes) <= _MOST_LOBES else []

    def _widen(self) -> None:
        """Spread each window over more steps, where less is then needed of each."""
        for position in range(len(self._timed_windows())):
            for outwards in (-1, 1):
                steps = 1
                while steps:
                    steps = 2 * steps if self._extend(position, outwards * steps) else steps // 2

    def _extend(self, position: int, steps: int) -> bool:
        """Add steps after a window, or before it if `steps` is negative."""
        if position >= len(found := self._timed_windows()):
            return False
        column, start, stop = found[position]
        pushes, edge = self._pushes, start if steps < 0 else stop - 1
        wider = Window(column, min(start, start + steps), max(stop, stop + steps))
        added = wider._replace(stop=start) if steps < 0 else wider._replace(start=stop)
        if wider.start < 0 or wider.stop > len(pushes) or pushes[added.cells].any():
            return False
        pushes[added.cells] = pushes[edge, column]
        # Steps that help as much as the others would save twice as much.
        saving = (pushes[added.cells] ** 2).sum() / (pushes[wider.cells] ** 2).sum() / 2
        if is_wider := self._reshape(pushes, 1 - saving, wider):
            self.weaken(wider)
        return is_wider

    def _balance(self) -> None:
        """Shift the effort between the lobes, where that takes less in all."""
        if len(lobes := self._lobes()) < 2:
            return
        for factor in (4.0, 2.0, 1.3):
            for lobe in lobes:
                for change in (factor, 1 / factor):
                    pushes = self._pushes
                    pushes[lobe.cells] *= change
                    if self._reshape(pushes, _GAIN):
                        self.weaken()
                        break


def _clear_mean(values: Floats) -> float:
    """The mean, or 0 if they nearly cancel: to scale that up would make another kind of failure."""
    mean = float(values.mean())
    return mean if abs(mean) >= _CLEAR * np.sqrt((values**2).mean()) else 0.0


def _most(works: Callable[[int], bool], limit: int) -> int:
    """The largest count up to `limit` that works, at the cost of one try if none does."""
    if limit < 1 or not works(1):
        return 0
    low, high = 1, limit + 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if works(middle) else (low, middle)
    return low
