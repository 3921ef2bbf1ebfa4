"""Keeps a search's episodes, and fits the richest surrogate that they allow."""

import contextlib
import math
from dataclasses import asdict
from typing import Self

import numpy as np

from ..core.arrays import Floats, Tree
from ..core.coordinates import Coordinates
from ..core.errors import InputError
from ..core.problem import Problem
from ..core.requirements.formula import Formula
from ..core.requirements.rules import Rules
from .base import Surrogate
from .chart import Chart
from .experience import Logging, Sample
from .kriging import Kriging
from .traces import TraceModel

# Beyond these a fit takes too long.
_MOST_INPUTS, _MOST_CHANNELS, _MOST_SLOPES = 2500, 30, 2**22
TRUSTED_DRIFT = 0.2
_MOST_KRIGED_INPUTS = 40


class Surrogates:
    """A model of the trace if that has signals, and of the distance if inputs are few.

    Attributes:
        size: How many values of an episode a model reads.
        samples: The first is the undisturbed episode.
        episodes: How many others it has been shown, with those that said nothing.
    """

    def __init__(
        self, problem: Problem, coordinates: Coordinates, logging: Logging, time_step: float | None
    ) -> None:
        space, self._coordinates = problem.space, coordinates
        self.chart, self.logging, self._time_step = Chart(space, coordinates), logging, time_step
        self.size = space.horizon * logging.rate * (len(logging.names) + space.channels)
        self.samples: list[Sample] = []
        self.episodes, self._models = -1, list[Surrogate]()
        if 0 < space.horizon * logging.rate * len(logging.names) * space.size <= _MOST_SLOPES:
            formulas = _formulas(problem, time_step, logging.rate)
            usable = [each for each in formulas if set(each.signals) <= set(logging.names)]
            self._models.append(TraceModel(self.chart, self.samples, space, logging, usable))
        if space.size <= _MOST_KRIGED_INPUTS:
            self._models.append(Kriging(self.chart, self.samples))

    @classmethod
    def of(
        cls, problem: Problem, coordinates: Coordinates, undisturbed: Tree, time_step: float | None
    ) -> Self | None:
        """None if there is nothing to model, or too much."""
        space, distance = problem.space, undisturbed["distance"]
        is_small = space.size <= _MOST_INPUTS and space.channels <= _MOST_CHANNELS
        if not (is_small and undisturbed["outcome"] == "survived" and math.isfinite(distance or 0)):
            return None
        read = [name for each in _formulas(problem, time_step, 1) for name in each.signals]
        logging = Logging.of(undisturbed["env_infos"], space.horizon, read)
        made = cls(problem, coordinates, logging, time_step)
        is_usable = distance is not None and made.add(np.zeros(space.size), undisturbed)
        return made if is_usable and made._models else None

    def add(self, point: Floats, path: Tree) -> Sample | None:
        self.episodes += 1
        plan = self.chart.plans(self._coordinates.until(point, len(path["actions"])))
        if sample := self.logging.sample(plan, path):
            self.samples.append(sample)
        return sample

    def fitted(self, focus: Floats, brink: float, rng: np.random.Generator) -> Surrogate | None:
        """The first that predicts well, or else one of those that can be fitted at all."""
        usable = []
        for model in self._models:
            model.brink = brink
            with contextlib.suppress(np.linalg.LinAlgError):  # from signals of absurd sizes
                if model.fit(focus, rng):
                    usable.append(model)
                    if model.drift < TRUSTED_DRIFT:
                        return model
        return min(usable, key=lambda each: each.drift * rng.uniform(0.5, 1.5), default=None)

    def get_state(self) -> Tree:
        return {
            "logging": asdict(self.logging),
            "time_step": self._time_step,
            "samples": Sample.packed(self.samples),
            "episodes": self.episodes,
            "models": [each.get_state() for each in self._models],
        }

    @classmethod
    def of_state(cls, problem: Problem, coordinates: Coordinates, state: Tree) -> Self:
        made = cls(problem, coordinates, Logging(**state["logging"]), state["time_step"])
        made.samples += Sample.unpacked(state["samples"])
        made.episodes = state["episodes"]
        for model, own in zip(made._models, state["models"], strict=True):
            model.set_state(own)
        return made


def _formulas(problem: Problem, time_step: float | None, rate: int) -> list[Formula]:
    """The requirements, but for any whose intervals fall between rows at this rate."""
    formulas = []
    for name, text in problem.requirements.items():
        with contextlib.suppress(InputError):
            clock = time_step, problem.horizon, rate
            formulas += Rules({name: text}, None, *clock, problem.definitions).formulas
    return formulas
