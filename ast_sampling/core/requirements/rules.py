"""Reads a problem's requirements and validity rule, and applies them to signals."""

import inspect
import math
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeAlias

import numpy as np

from ..arrays import Bools, Floats, Tree
from ..choices import one_of
from ..errors import InputError, InvalidResult
from .formula import Formula, blaming
from .syntax import parse

Validity: TypeAlias = str | Callable[[Floats, Floats, Tree], bool]


def read_requirements(given: Any) -> dict[str, str]:
    """Formulas by name. One that was given no name is its own."""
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
            parse(formula)
        name = name if isinstance(listed, Mapping) else " ".join(formula.split())
        if not isinstance(name, str) or not name.strip():
            raise InputError(f"the name of a requirement must be text, not {name!r:.80}")
        named[name] = formula
    return named


def read_validity(given: Validity | None) -> Validity | None:
    if isinstance(given, str):
        with blaming("the validity rule", given):
            parse(given)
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
        function: The validity rule, if that is not a formula.
    """

    def __init__(
        self,
        requirements: Mapping[str, str],
        validity: Validity | None,
        time_step: float | None,
        horizon: int,
    ) -> None:
        self._readers: dict[str, tuple[str, str]] = {}

        def formula(field: str, text: str) -> Formula:
            with blaming(field, text):
                built = Formula(text, time_step, horizon)
            self._readers |= dict.fromkeys(built.signals, (field, text))
            return built

        self.requirements = {
            name: formula("the requirement", text) for name, text in requirements.items()
        }
        self.has_validity = validity is not None
        self.function = validity if callable(validity) else None
        self._valid = formula("the validity rule", validity) if isinstance(validity, str) else None
        self.signals = list(self._readers)

    def refuse_unknown_signals(self, known: Collection[str]) -> None:
        for name, reader in self._readers.items():
            with blaming(*reader):
                one_of("signal", name, known)

    def is_valid(
        self, initial_state: Floats, actions: Floats, trace: Callable[[], Tree], margin: float
    ) -> bool:
        """Whether one episode counts, from its kept steps or from its `validity_margins`."""
        if self.function is not None:
            verdict = self.function(initial_state.copy(), actions.copy(), trace())
            if not isinstance(verdict, bool | np.bool_):
                raise InvalidResult(f"validity must return True or False, not {verdict!r:.80}")
            return bool(verdict)
        if math.isnan(margin):
            raise InvalidResult("the validity rule gives NaN")
        return margin >= 0

    def validity_margins(self, signals: Mapping[str, Floats], is_kept: Bools) -> list[float]:
        """The robustness of the validity rule in each episode, if that is a formula."""
        if self._valid is None:
            return [math.inf] * len(is_kept)
        return self._valid.at_end(signals, is_kept).tolist()
