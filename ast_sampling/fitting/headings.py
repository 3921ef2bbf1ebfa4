"""A column's heading: its name and its unit, and how a user's name finds it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from ..core.errors import InputError

_SIMPLE_UNIT = (
    r"(?:[kcmµμun]?(?:m|s|sec|g|n|nm|pa|hz|v|w|rad)|(?:milli|micro|nano)?seconds?|min|h|deg|°c?|%"
    r"|ft|mph|kph|rpm|bar|frames?|met(?:er|re)s?|degrees?|minutes?|hours?)(?:\^?-?[123]|[²³])?"
)
_UNIT = rf"(?:1/)?{_SIMPLE_UNIT}(?:[/*·]{_SIMPLE_UNIT})*"
_BRACKETED = r"[(\[]([^()\[\]]*)[)\]]"
_WITH_UNIT = re.compile(rf"(.+?)(?:[ _]*{_BRACKETED}|(?: ?/ ?|, ?| in )({_UNIT}))", re.IGNORECASE)
_UNIT_ALONE = re.compile(rf"{_BRACKETED}|{_UNIT}", re.IGNORECASE)


@dataclass(frozen=True)
class Heading:
    text: str
    name: str
    unit: str

    @classmethod
    def read(cls, text: str, unit: str = "") -> Self:
        """`unit` is one that is stated apart, as in a row under the headings."""
        match = _WITH_UNIT.fullmatch(plain := " ".join(text.split()))
        if unit or not match or (match[2] or "").isdecimal():  # x[0] is an element
            return cls(text, plain, unit.strip("[]() ").strip("-"))
        return cls(text, match[1], (match[2] or match[3] or "").strip(" -"))

    @classmethod
    def numbered(cls, count: int) -> list[Self]:
        return [cls.read(f"column_{number}") for number in range(1, count + 1)]


def is_unit(text: str) -> bool:
    return bool(_UNIT_ALONE.fullmatch(text))


def find(name: str, headings: Sequence[Heading]) -> int | None:
    """The column with this very heading, or else but for its unit, case and spacing."""
    tidy = _tidy(name)
    found = (
        [at for at, each in enumerate(headings) if each.text == name]
        or [at for at, each in enumerate(headings) if each.name == name]
        or [at for at, each in enumerate(headings) if tidy in (_tidy(each.text), _tidy(each.name))]
    )
    if name and len(found) > 1:
        both = " or ".join(f"column {at + 1}, {headings[at].text!r}," for at in found[:2])
        raise InputError(f"{name!r} could be {both} so give a whole heading, or rename one")
    return found[0] if name and found else None


def _tidy(name: str) -> str:
    return "".join(name.casefold().replace("_", "").split())


def common_unit(first: str, second: str, what: str) -> str:
    """The unit of two things that must have the same. Either may be unstated."""
    spellings = {re.sub(r"[ ^]", "", each).replace("²", "2") for each in (first, second) if each}
    if len(spellings) > 1:
        raise InputError(f"{what} mixes the units {first} and {second}. Convert one")
    return first or second
