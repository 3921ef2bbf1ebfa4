"""What `auto` has learned from whole episodes, and whether that is still worth its while."""

import contextlib
import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ...core.arrays import Floats, Tree
from ...core.coordinates import Coordinates
from ...core.errors import InputError
from ...core.problem import Problem
from ...core.requirements.formula import Formula
from ...core.requirements.rules import Rules
from ...surrogates import kriging
from ...surrogates.base import Surrogate
from ...surrogates.chart import Chart
from ...surrogates.experience import Logging, Sample
from ...surrogates.traces import TraceModel

if TYPE_CHECKING:
    from .turns import Turn

MOST_INPUTS = 2500
_SAME_PLAN = 0.93  # a cosine


class Learning:
    def __init__(self, problem: Problem, coordinates: Coordinates, undisturbed: Tree, time_step: float | None) -> None:
        space = self._space = problem.space
        self.chart = Chart(space, coordinates)

        def formulas(rate: int) -> list[Formula]:
            with contextlib.suppress(InputError):  # an interval may fall between two of these rows
                rules = Rules(problem.requirements, None, time_step, space.horizon, rate, problem.definitions)
                return rules.formulas
            return []

        read = [name for each in formulas(10**4) for name in each.signals]
        self._logging = logging = Logging.of(undisturbed["env_infos"], space.horizon, read)
        self.rate = logging.rate
        self.samples: list[Sample] = []
        self.episodes = -1
        self.add(np.zeros(space.size), undisturbed)
        self._models: list[Surrogate] = []
        if logging.names:
            usable = [each for each in formulas(logging.rate) if set(each.signals) <= set(logging.names)]
            self._models.append(TraceModel(self.chart, self.samples, space, logging, usable))
        if space.size <= kriging.MOST_INPUTS:
            self._models.append(kriging.Kriging(self.chart, self.samples))
        self.pursuits: list[Tree] = []
        self.fits = 0
        self._fitted: tuple[int, Surrogate | None] = (0, None)

    def add(self, point: Floats, path: Tree) -> Sample | None:
        self.episodes += 1
        plan = self.chart.plans(point)
        plan[self._space.initial_size + len(path["actions"]) * self._space.channels :] = 0
        if sample := self._logging.sample(plan, path):
            self.samples.append(sample)
        return sample

    @property
    def best(self) -> Sample:
        """The shortest failure, or else the survivor that came closest."""
        return min(self.samples, key=lambda each: (0, each.plan @ each.plan) if each.failed else (1, each.closeness))

    def model_near(self, sample: Sample, turn: "Turn") -> Surrogate | None:
        """Turns that run side by side share one fit."""
        if self._fitted[0] != len(self.samples):
            self.fits += 1
            for model in self._models:
                model.brink = turn.brink
            usable = (each for each in self._models if each.fit(sample.plan, turn.rng))
            self._fitted = len(self.samples), next(usable, None)
        return self._fitted[1]

    def note_pursuit(self, plan: Floats, cost: float) -> Tree:
        self.pursuits.append({"start": plan, "plan": plan, "cost": cost})
        return self.pursuits[-1]

    def expected_cost(self, plan: Floats, cost: float) -> float:
        """The model's, corrected by what came of plans like it."""
        def is_like(other: Floats) -> bool:
            return bool(plan @ other > _SAME_PLAN * np.linalg.norm(plan) * np.linalg.norm(other))

        like = [each["cost"] for each in self.pursuits if is_like(each["start"]) or is_like(each["plan"])]
        return (cost + max(cost, min(like, default=0))) / 2 * 1.04 ** len(like)
