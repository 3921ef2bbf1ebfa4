"""Initial states from the problem's law, less those that its validity rule is sure to reject.

A rule that answers without a look at the actions or the trace needs no episode to be asked.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np
from scipy.special import ndtri

from ...core.arrays import Bools, Floats
from ...core.errors import InputError
from ...core.problem import Problem

_BLOCK, _MOST_DRAWN, _FEWEST_ALLOWED = 2**12, 2**17, 64


class Points(NamedTuple):
    """Initial states, and their standard-normal coordinates."""

    normals: Floats
    states: Floats

    def rows(self, rows: Any) -> "Points":
        return Points(self.normals[rows], self.states[rows])

    def joined(self, *others: "Points") -> "Points":
        return Points(*map(np.vstack, zip(self, *others, strict=True)))


class Population:
    """Unless it `is_constrained`, the validity rule is left to the episodes."""

    def __init__(self, problem: Problem, is_constrained: bool = True) -> None:
        self.space, rule = problem.space, problem.validity
        self._rule = rule if callable(rule) and is_constrained else None

    @property
    def is_constrained(self) -> bool:
        return self._rule is not None

    def at(self, normals: Floats) -> Points:
        """The allowed ones among these."""
        points = Points(normals, self.space.initial_states(normals))
        return points.rows(~self.excludes(points.states))

    def excludes(self, states: Floats) -> Bools:
        if (rule := self._rule) is None:
            return np.zeros(len(states), bool)
        return np.array([_rejects(rule, state) for state in states], bool)

    def draw(self, rng: np.random.Generator, count: int) -> tuple[Points, Floats]:
        """At least `count` allowed points, if that many can be had, and the states left out."""
        from scipy.stats import qmc  # slow, and reading a map does not need it

        sequence = qmc.Sobol(self.space.initial_size, seed=rng)
        kept: list[Points] = []
        left_out: list[Floats] = []
        while (have := sum(len(each.states) for each in kept)) < count:
            if _BLOCK * len(kept) >= max(_MOST_DRAWN, count):
                break
            normals = ndtri(sequence.random(_BLOCK) + 2.0**-31)  # which is never 0 or 1
            points = Points(normals, self.space.initial_states(normals))
            is_excluded = self.excludes(points.states)
            kept.append(points.rows(~is_excluded))
            left_out.append(points.states[is_excluded])
        if have < _FEWEST_ALLOWED:
            raise InputError(
                f"the validity rule allows {have} of {_BLOCK * len(kept):,} initial states drawn "
                "from their law, which is too few to map. Narrow the ranges to what it allows"
            )
        return kept[0].joined(*kept[1:]), np.vstack(left_out)


class _Looked(BaseException):
    """Not an `Exception`, which a rule may well catch."""


class _Unknown:
    """Stands for the actions and the trace of an episode that has not run."""

    def __init__(self, looks: list[bool]) -> None:
        object.__setattr__(self, "looks", looks)

    def _look(self, *_: Any, **__: Any) -> NoReturn:
        object.__getattribute__(self, "looks").append(True)
        raise _Looked

    # Python finds these on the class. Any other use fails, which counts as a look as well.
    __getattribute__ = __getitem__ = __contains__ = __iter__ = __len__ = __bool__ = _look
    __eq__ = __ne__ = __repr__ = __str__ = __hash__ = __lt__ = __le__ = __gt__ = __ge__ = _look
    __abs__ = __neg__ = __add__ = __sub__ = __mul__ = __truediv__ = __pow__ = __float__ = _look


def _rejects(rule: Callable[..., Any], state: Floats) -> bool:
    looks: list[bool] = []
    unknown = _Unknown(looks)
    try:
        verdict = rule(state.copy(), unknown, unknown)
    except (_Looked, Exception, SystemExit):  # the episode will tell, or report the error
        return False
    return not looks and isinstance(verdict, bool | np.bool_) and not verdict
