"""Go-Explore: Ecoffet, Huizinga, Lehman, Stanley and Clune 2019.

As Koren and Kochenderfer 2020 use it for stress testing, it needs no distance to guide it.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.arrays import Floats, Tree, leaves
from ..core.episodes import Episodes
from ..core.options import Population, Positive
from ..core.paths import Paths
from ..core.problem import Problem
from ..engine.driver.evaluator import Evaluator
from .base import Solver, SolverOptions
from .batches import batch_rows, warn_if_below_batch, whole_batches
from .rollouts import Rollouts

_MOST_CELLS = 3000
_MOST_VALUES = 2**25  # in the cells, which every checkpoint holds
_MOST_FEATURES = 8
_CELLS_IN_TIME = 10


@dataclass
class Cell:
    prefix: Floats  # the normals that reach it
    steps: int
    reward: float  # gathered on the way
    chosen: int = 0
    seen: int = 1
    led_to_failure: bool = False


class GoExplore(Solver):
    """Keeps the likeliest way to each kind of state, and explores on from the seldom seen ones.

    A cell is a span of time and a coarse value of each signal in the simulator's trace. With no
    trace, the running sums of the actions stand in for it.
    """

    class Options(SolverOptions):
        cell_size: Positive = 1.0  # in standard deviations of each signal in the first batch
        batch: Population = 16

    accepts_seeds = accepts_batch = needs_channels = True

    def __init__(self, problem: Problem, options: Options, seed: int) -> None:
        super().__init__(problem, options, seed)
        self._cells = {"start": Cell(np.empty(0), 0, 0.0)}
        self._signals: dict[str, float] | None = None  # the width of a cell in each
        self._rollouts = Rollouts(self.space)
        self._stride = -(-self.space.horizon // _CELLS_IN_TIME)
        if self.space.horizon == 1:
            options.warn_if_changed("cell_size", "on episodes of one step")

    def prepare(self, evaluate: Evaluator) -> None:
        warn_if_below_batch(self.options, "batch", evaluate.batch)

    def start_from(self, points: Floats, episodes: Episodes) -> None:
        best, space = episodes.ranking()[0], self.space
        for steps in range(self._stride, episodes.lengths[best], self._stride):
            prefix = points[best, : space.initial_size + steps * space.channels]
            self._cells[f"hint {steps}"] = Cell(prefix, steps, 0.0, led_to_failure=True)

    def iterate(self, evaluate: Evaluator, rng: np.random.Generator) -> dict[str, float]:
        cells = list(self._cells.values())
        weights = np.array([_weight(cell) for cell in cells])
        count = whole_batches(self.options.batch, evaluate.batch)
        starts = [cells[i] for i in rng.choice(len(cells), count, p=weights / weights.sum())]
        points = self._rollouts.draw(rng, len(starts))
        for point, cell in zip(points, starts, strict=True):
            point[: len(cell.prefix)] = cell.prefix
        steps = np.array([cell.steps for cell in starts])
        paths = Paths.concatenate(
            [
                evaluate.paths(points[rows], steps[rows])
                for rows in batch_rows(count, evaluate.batch)
            ]
        )
        self._rollouts.learn(paths.episodes)
        finished = [
            (point, path) for point, path in zip(points, paths, strict=True) if not path["error"]
        ]
        if self._signals is None and finished:
            self._signals = self._cell_widths([path for _, path in finished])
        for cell in starts:
            cell.chosen += 1
        for point, path in finished:
            self._archive(point, path, is_best=path["return"] == evaluate.tally.best_return)
        if len(self._cells) > (most := min(_MOST_CELLS, _MOST_VALUES // self.space.size)):
            likeliest = sorted(
                self._cells.items(), key=lambda item: -item[1].reward / (item[1].steps or 1)
            )
            self._cells = dict(likeliest[: most * 3 // 4]) | {"start": self._cells["start"]}
        return {"cells": len(self._cells)}

    def _features(self, path: dict[str, Any]) -> dict[str, Floats]:
        """Each numeric signal, (steps,)."""
        signals = {name: each for name, each in leaves(path["env_infos"]) if each.dtype.kind != "U"}
        signals = signals or {
            "sum": self.space.disturbance.standardise(path["actions"]).cumsum(axis=0)
        }
        return {
            f"{name}[{column}]": np.nan_to_num(values.astype(float), posinf=0, neginf=0)
            for name, signal in sorted(signals.items())
            for column, values in enumerate(signal.reshape(len(signal), -1).T[:_MOST_FEATURES])
        }

    def _cell_widths(self, paths: list[dict[str, Any]]) -> dict[str, float]:
        features = [self._features(path) for path in paths]
        spreads = {
            name: float(np.concatenate([each.get(name, []) for each in features]).std())
            for name in features[0]
        }
        varying = [
            (name, self.options.cell_size * spread) for name, spread in spreads.items() if spread
        ]
        return dict(varying[:_MOST_FEATURES])

    def _archive(self, point: Floats, path: dict[str, Any], is_best: bool) -> None:
        features, rewards = self._features(path), path["rewards"].cumsum()
        widths = {name: width for name, width in (self._signals or {}).items() if name in features}
        # Not the last step: nothing can follow it.
        for steps in range(self._stride, len(rewards), self._stride):
            key = str(
                [
                    steps,
                    *(int(features[name][steps - 1] // width) for name, width in widths.items()),
                ]
            )
            prefix = point[: self.space.initial_size + steps * self.space.channels].copy()
            new, old = Cell(prefix, steps, float(rewards[steps - 1])), self._cells.get(key)
            if old is None or new.reward > old.reward or is_best:
                new.led_to_failure = is_best
                self._cells[key] = new
            else:
                old.seen += 1

    def get_state(self) -> Tree:
        columns = [dict(vars(cell)) for cell in self._cells.values()]
        prefixes = [column.pop("prefix") for column in columns]
        return {
            "cells": dict(zip(self._cells, columns, strict=True)),
            "prefixes": np.concatenate(prefixes),
            "prefix_sizes": np.array([len(prefix) for prefix in prefixes]),
            "signals": self._signals,
            "rollouts": self._rollouts.get_state(),
        }

    def set_state(self, state: Tree) -> None:
        prefixes = np.split(state["prefixes"], state["prefix_sizes"].cumsum()[:-1])
        cells = zip(state["cells"].items(), prefixes, strict=True)
        self._cells = {key: Cell(prefix, **columns) for (key, columns), prefix in cells}
        self._signals = state["signals"]
        self._rollouts.set_state(state["rollouts"])


def _weight(cell: Cell) -> float:
    novelty = 1 / np.sqrt(1 + cell.chosen) + 1 / np.sqrt(cell.seen)
    return float(novelty * (20 if cell.led_to_failure or not cell.steps else 1))
