"""The laws that are tried for a log's continuous channels, which are fitted together."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..core.arrays import Floats, Tree
from ..core.disturbances.autoregressive import Autoregressive
from ..core.disturbances.base import Disturbance
from ..core.disturbances.distribution import Distribution
from ..core.disturbances.forecast import Dynamics
from ..core.disturbances.gaussian import Gaussian
from ..core.disturbances.regimes import Regimes
from ..core.wording import counted
from .autoregression import Process, autoregression, rounding_of, usable
from .log import Log
from .selection import Candidate, Contest
from .switching import switching
from .tails import fitted_shape

_ORDERS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48)
_MOST_LAGGED, _MOST_SWITCHED = 100, 16  # lags times channels
_PATIENCE = 3  # orders in a row that bring no gain
_MOST_REGIMES = 5


@dataclass(frozen=True)
class Form:
    """A kind of law, and the `Recipe` that fits it."""

    order: int = 0
    has_levels: bool = False
    has_tails: bool = False
    regimes: int = 1

    def __str__(self) -> str:
        memory = f"autoregressive with {counted(self.order, 'lag')}" if self.order else ""
        if self.regimes > 1:
            words = f"{self.regimes} regimes, each {memory or 'Gaussian'}"
        else:
            shape = "fitted tails" if self.has_tails else "Gaussian"
            words = f"{memory or 'independent steps'}, {shape}"
        return words + ", and a level for each episode" * self.has_levels

    def __call__(self, log: Log) -> list[Disturbance]:
        labels: Tree = {"names": log.names, "units": log.units}
        if self.regimes > 1:
            return [self._regimes(log, labels)]
        process = autoregression(log, self.order, self.has_levels)
        dynamics, spread = process.dynamics, _spread(process.dynamics.covariance)
        if self.has_tails:
            root = np.linalg.cholesky(dynamics.covariance)
            mixing = root / np.diag(root)
            labels |= {"mixing": mixing} if len(log.names) > 1 else {}
            return [_law(dynamics, process.between, _innovations(process, mixing, log), **labels)]
        if self.order or self.has_levels:
            return [_law(dynamics, process.between, **labels)]
        return [Gaussian(mean=dynamics.mean, **spread, **labels)]

    def _regimes(self, log: Log, labels: Tree) -> Regimes:
        between: Floats = np.zeros((len(log.names),) * 2)
        if self.has_levels:
            process = autoregression(log := usable(log, self.order), self.order, True)
            between, levels = process.between, np.repeat(process.levels, log.lengths, axis=0)
            log = replace(log, values=log.values - levels)
        found = switching(log, self.order, self.regimes)
        laws = [_law(each, between) for each in found.regimes]
        return Regimes(laws, found.transition, start=found.shares, **labels)


def _spread(covariance: Floats) -> Tree:
    return {"std": covariance.item() ** 0.5} if len(covariance) == 1 else {"cov": covariance}


def _law(dynamics: Dynamics, between: Floats, innovation: Any = None, **more: Any) -> Disturbance:
    """With the plainest arguments, which the law's file then shows."""
    lags, is_single = dynamics.coefficients, len(between) == 1
    return Autoregressive(
        lags.ravel() if is_single or not lags.size else lags,
        innovation or Gaussian(**_spread(dynamics.covariance)),
        mean=dynamics.mean,
        between=between.item() ** 0.5 if is_single else between,
        **more,
    )


def _innovations(process: Process, mixing: Floats, log: Log) -> Disturbance | Tree:
    """A law for what is new in each channel, given the channels before it."""
    laws: list[Disturbance] = []
    columns = np.linalg.solve(mixing, process.residuals.T)
    for own, least in zip(columns, rounding_of(log), strict=True):
        if shape := fitted_shape(own, least):
            laws.append(Distribution(shape[0](**shape[1])))
        else:
            laws.append(Gaussian(max(np.mean(own**2), least) ** 0.5))
    return {str(number): law for number, law in enumerate(laws, 1)} if laws[1:] else laws[0]


def try_continuous_laws(contest: Contest) -> None:
    def is_won_by(form: Form) -> bool:
        return contest.is_won_by(str(form), form)

    def best() -> Form:
        assert isinstance(contest.best.recipe, Form)
        return contest.best.recipe

    log, size = contest.log, len(contest.log.names)
    longest = min(np.median(np.repeat(log.lengths, log.lengths)) / 3, _MOST_LAGGED / size)
    is_won_by(Form())
    is_won_by(Form(has_levels=True))
    idle = 0
    for order in (each for each in _ORDERS if each <= max(longest, 1)):
        gains = is_won_by(Form(order)), is_won_by(Form(order, has_levels=True))
        if (idle := 0 if any(gains) else idle + 1) == _PATIENCE:
            break
    plain = best()
    is_won_by(replace(plain, has_tails=True))

    # Regimes that differ in level look like memory, so they may need fewer lags.
    orders = {min(plain.order, most, _MOST_SWITCHED // size) for most in (0, 1, 2, 8)}
    forms = [Form(order, regimes=2) for order in sorted(orders)]
    forms += [replace(forms[-1], has_levels=True)] if plain.has_levels else []
    if entered := list(filter(None, (contest.enter(str(each), each) for each in forms))):
        last = max(entered, key=lambda each: each.score)
        for count in range(3, _MOST_REGIMES + 1):
            assert isinstance(last.recipe, Form)
            form = replace(last.recipe, regimes=count)
            if (more := contest.enter(str(form), form)) is None or not more.beats(last):
                break
            last = more


def finalists(contest: Contest) -> Iterator[Candidate]:
    """The winner, and then the likeliest with two regimes and with none, if it has more."""
    yield contest.best
    counts = {each: getattr(each.recipe, "regimes", 1) for each in contest.tried}
    for count in (2, 1):
        simpler = [each for each in counts if counts[each] == count < counts[contest.best]]
        if simpler:
            yield max(simpler, key=lambda each: each.score)
