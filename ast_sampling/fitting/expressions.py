"""What to take from a log: a column, its rate of change, or the difference of two."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from ..core.arrays import Floats, Ints
from ..core.choices import suggest
from ..core.errors import InputError
from .headings import Heading, common_unit, find

_ENCLOSED = re.compile(r"(rate)?\s*\((.*)\)", re.DOTALL)
_MOST_OPERATORS = 30


@dataclass(frozen=True)
class Expression:
    """`columns` are those that it reads, and `reach` is how many steps it looks ahead."""

    name: str
    unit: str
    columns: tuple[int, ...]
    operator: Literal["rate", "-"] | None = None
    operands: tuple["Expression", ...] = ()

    @property
    def reach(self) -> int:
        return (self.operator == "rate") + max((each.reach for each in self.operands), default=0)

    def evaluate(
        self, columns: Mapping[int, Floats], times: Floats, ahead: Ints, step: float
    ) -> Floats:
        """Its value at each step. `ahead` counts the steps that follow in the same stretch."""
        values = [each.evaluate(columns, times, ahead, step) for each in self.operands]
        if self.operator is None:
            return columns[self.columns[0]]
        if self.operator == "-":
            return values[0] - values[1]
        change = np.where(ahead >= self.reach, np.roll(values[0], -1) - values[0], np.nan)
        by_step = change / step
        with np.errstate(divide="ignore", invalid="ignore"):
            by_stamps = change * self.reach / (np.roll(times, -self.reach) - times)
        # Stamps jitter because the sampling does, or only the stamping. The wrong one adds noise.
        is_smoother = np.nansum(np.diff(by_stamps) ** 2) < 0.999 * np.nansum(np.diff(by_step) ** 2)
        return by_stamps if is_smoother else by_step


def parse(text: str, headings: Sequence[Heading]) -> tuple[str | None, Expression] | None:
    """The name that `text` gives, if any, and its expression. None if a column is unknown."""

    @cache
    def read(part: str) -> Expression | None:
        if (at := find(part, headings)) is None and (at := find(part.strip(), headings)) is None:
            return compound(part.strip())
        return Expression(headings[at].name, headings[at].unit, (at,))

    def compound(part: str) -> Expression | None:
        if sum(map(part.count, "-(")) > _MOST_OPERATORS:
            return None
        if (match := _ENCLOSED.fullmatch(part)) and (inner := read(match[2])):
            return _rate(inner) if match[1] else inner
        for minus in reversed([*re.finditer("-", part)]):  # a heading may hold one, too
            if (right := read(part[minus.end() :])) and (left := read(part[: minus.start()])):
                name, unit = f"{left.name}_minus_{right.name}", (left.unit, right.unit, repr(part))
                return Expression(
                    name, common_unit(*unit), left.columns + right.columns, "-", (left, right)
                )
        return None

    if whole := read(text):
        return None, whole
    name, _, rest = text.partition("=")
    return (name.strip(), named) if name.strip() and (named := read(rest)) else None


def _rate(of: Expression) -> Expression:
    unit = f"{of.unit}²" if of.unit.endswith("/s") else of.unit and f"{of.unit}/s"
    return Expression(f"{of.name}_rate", unit, of.columns, "rate", (of,))


def unknown_column(text: str, headings: Sequence[Heading]) -> InputError:
    """The error for a `text` that does not parse, naming the part that is at fault."""
    parts = map(str.strip, re.split(r"\brate\s*\(|[()]| - ", text.rpartition("=")[2]))
    part = next((each for each in parts if each and not parse(each, headings)), text)
    advice = suggest(part, [each.name for each in headings if each.name])
    if re.search(r"[-+*/(]", text):
        advice += " A column is a heading, rate(NAME), or 'A - B'."
    return InputError(f"there is no column {part!r:.80}. {advice}")
