"""Reads a problem's requirements and validity rule, and applies them to signals."""

import contextlib
import inspect
import math
from collections.abc import Callable, Collection, Mapping
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from ..arrays import Floats, Tree
from ..choices import one_of
from ..errors import InputError, InvalidResult
from .formula import Formula
from .syntax import blaming, parse, parse_definitions

Validity: TypeAlias = str | Callable[[Floats, Floats, Tree], bool]
Definitions: TypeAlias = Mapping[str, str | float]


def read_definitions(given: Any) -> dict[str, str | float]:
    """Constants, quantities and sub-formulas by name."""
    if not isinstance(given, Mapping | None):
        raise InputError(f"definitions must be a table of names, not {given!r:.80}")
    named: dict[str, str | float] = {}
    for name, value in (given or {}).items():
        if not isinstance(name, str):
            raise InputError(f"the name of a definition must be text, not {name!r:.80}")
        named[name] = value if isinstance(value, str) else _constant(name, value)
    parse_definitions(named)
    return named


def _constant(name: str, value: Any) -> float:
    with contextlib.suppress(OverflowError):
        if isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value):
            return float(value)
    raise InputError(
        f"the definition {name!r:.80} must be a number or a formula in quotes, not {value!r:.80}"
    )


def read_requirements(given: Any, definitions: Definitions | None = None) -> dict[str, str]:
    """Formulas by name. One that was given no name is its own."""
    phrases = parse_definitions(definitions or {})
    listed = [given] if isinstance(given, str) else () if given is None else given
    if not isinstance(listed, Mapping | list | tuple):
        raise InputError(
            f"requirements must be a formula, a list of them or a table of them, not {given!r:.80}"
        )
    named = {}
    for name, formula in listed.items() if isinstance(listed, Mapping) else enumerate(listed):
        if not isinstance(formula, str):
            raise InputError(f"a requirement must be a formula in quotes, not {formula!r:.80}")
        with blaming("the requirement", formula):
            parse(formula, phrases)
        name = name if isinstance(listed, Mapping) else " ".join(formula.split())
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"the name of a requirement must be text, not {name!r:.80}")
        named[name] = formula
    return named


def read_validity(
    given: Validity | None, definitions: Definitions | None = None
) -> Validity | None:
    if isinstance(given, str):
        with blaming("the validity rule", given):
            parse(given, parse_definitions(definitions or {}))
    elif given is not None and not _takes_an_episode(given):
        raise InputError(
            "validity must be a formula or a function of (initial_state, actions, signals), "
            f"not {given!r:.80}"
        )
    return given


def _takes_an_episode(function: Any) -> bool:
    try:
        inspect.signature(function).bind(None, None, None)
    except TypeError:
        return False
    except ValueError:  # written in C
        pass
    return True


class Rules:
    """The requirements and the validity rule, on one simulator's clock.

    Attributes:
        signals: The names that their formulas read.
        valid, function: The validity rule, as a formula or as a function.
    """

    def __init__(
        self,
        requirements: Mapping[str, str],
        validity: Validity | None,
        time_step: float | None,
        horizon: int,
        rows_per_step: int = 1,
        definitions: Definitions | None = None,
    ) -> None:
        self._definitions = parse_definitions(definitions or {})
        self._clock = time_step, horizon
        self._sources: dict[Formula, tuple[str, str]] = {}
        self._rated: dict[tuple[Formula, int], Formula] = {}

        def formula(field: str, text: str) -> Formula:
            built = self._build(field, text, rows_per_step)
            self._sources[built], self._rated[built, rows_per_step] = (field, text), built
            return built

        self.requirements = {
            name: formula("the requirement", text) for name, text in requirements.items()
        }
        self.has_validity = validity is not None
        self.function = validity if callable(validity) else None
        self.valid = formula("the validity rule", validity) if isinstance(validity, str) else None
        self.formulas = list(self._sources)
        self.signals = list(dict.fromkeys(name for each in self.formulas for name in each.signals))

    def _build(self, field: str, text: str, rows_per_step: int) -> Formula:
        with blaming(field, text):
            return Formula(text, *self._clock, rows_per_step, self._definitions)

    def at_rate(self, formula: Formula, rows_per_step: int) -> Formula:
        """One of `formulas`, for signals that have this many rows a step."""
        if (formula, rows_per_step) not in self._rated:
            self._rated[formula, rows_per_step] = self._build(
                *self._sources[formula], rows_per_step
            )
        return self._rated[formula, rows_per_step]

    def refuse_unknown_signals(self, known: Collection[str]) -> None:
        for formula, source in self._sources.items():
            for name in formula.signals:
                with blaming(*source):  # it may be a definition that was misspelt
                    one_of("signal", name, {*known, *self._definitions.keys() - {name}})

    def is_valid(
        self, initial_state: Floats, actions: Floats, trace: Callable[[], Tree], margin: float
    ) -> bool:
        """Whether one episode counts, from its kept steps or from the `margin` of `valid`."""
        if self.function is not None:
            verdict = self.function(initial_state.copy(), actions.copy(), trace())
            if not isinstance(verdict, bool | np.bool_):
                raise InvalidResult(f"validity must return True or False, not {verdict!r:.80}")
            return bool(verdict)
        if math.isnan(margin):
            raise InvalidResult("the validity rule gives NaN")
        return margin >= 0
