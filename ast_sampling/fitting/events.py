"""The laws that are tried for a table of events: the joint law of a scenario's parameters."""

import contextlib
from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Floats
from ..core.disturbances.base import Disturbance
from ..core.disturbances.cases import Cases
from ..core.disturbances.gaussian_mixture import GaussianMixture
from ..core.errors import InputError
from .autoregression import autoregression
from .discrete import DiscreteChannel
from .log import Log
from .selection import Contest
from .switching import switching

_MOST_COMPONENTS, _MOST_CASES = 8, 100
_ROWS_A_COLUMN = 10  # that a case needs for a law of its own


@dataclass(frozen=True)
class _Form:
    """A `Recipe`. Each category of `given` has its own law of the numbers, and `apart` none."""

    numbers: tuple[str, ...]
    apart: tuple[DiscreteChannel, ...]
    given: tuple[DiscreteChannel, ...] = ()
    logarithmic: tuple[str, ...] = ()
    components: int = 1

    def __str__(self) -> str:
        words = "Gaussian" if self.components == 1 else f"mixture of {self.components} Gaussians"
        if self.logarithmic:
            words += f", in the logarithm of {' and '.join(self.logarithmic)}"
        return words + "".join(f", for each {each.name}" for each in self.given)

    def __call__(self, log: Log) -> list[Disturbance]:
        apart: list[Disturbance] = [each.independent(log) for each in self.apart]
        return [self._by_case(log, log, self.given), *apart]

    def _by_case(self, log: Log, wider: Log, given: tuple[DiscreteChannel, ...]) -> Disturbance:
        """`wider` stands in where a case has too few events."""
        wider = log if len(log.values) >= _ROWS_A_COLUMN * len(self.numbers) else wider
        if not given:
            return self._of_numbers(wider.channels(list(map(log.names.index, self.numbers))))
        states, count = given[0].states(log), len(given[0].levels)
        laws = [self._by_case(log.only(states == i), wider, given[1:]) for i in range(count)]
        return Cases(given[0].independent(log), laws)

    def _of_numbers(self, log: Log) -> Disturbance:
        flags = [name in self.logarithmic for name in log.names]
        values = log.values.copy()
        values[:, flags] = np.log(values[:, flags])
        log = replace(log, values=values)
        parts = [autoregression(log, 0, False).dynamics]
        weights: Floats = np.ones(1)
        if self.components > 1:
            with contextlib.suppress(InputError):  # too few events for so many
                found = switching(log, 0, self.components)
                parts, weights = found.regimes, found.shares
        means, covs = [each.mean for each in parts], [each.covariance for each in parts]
        return GaussianMixture(means, covs, weights, log.names, logarithmic=flags, units=log.units)


def try_joint_laws(contest: Contest, whole: Log, categories: list[DiscreteChannel]) -> None:
    def is_won_by(form: _Form) -> bool:
        return contest.is_won_by(str(form), form)

    def best() -> _Form:
        assert isinstance(contest.best.recipe, _Form)
        return contest.best.recipe

    names = [name for name, it in zip(whole.names, whole.is_discrete, strict=True) if not it]
    is_won_by(_Form(tuple(names), tuple(categories)))
    for name in names:
        # A gap or a speed is then never drawn below 0.
        if whole.values[:, whole.names.index(name)].min() > 0:
            is_won_by(replace(best(), logarithmic=(*best().logarithmic, name)))
    # Last all at once, since two categories may matter only to each other.
    for more in [*([each] for each in categories), categories]:
        given = tuple(dict.fromkeys([*best().given, *more]))
        if given != best().given and np.prod([len(it.levels) for it in given]) <= _MOST_CASES:
            apart = tuple(it for it in best().apart if it not in given)
            is_won_by(replace(best(), given=given, apart=apart))
    for count in range(2, _MOST_COMPONENTS + 1):
        if not is_won_by(replace(best(), components=count)) and count > best().components + 1:
            break
