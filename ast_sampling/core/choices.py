"""Names that must be one of a few. Apart from `validate`, so that `--help` needs no NumPy."""

import difflib
from collections.abc import Collection
from typing import Any

from .errors import InputError

_MOST_LISTED = 40


def one_of(field: str, value: Any, choices: Collection[str]) -> str:
    """`value`, if it is among `choices`.

        weather = one_of("weather", "rain", ["dry", "rain", "snow"])

    If not, the `InputError` names the `field` and suggests the nearest choice.
    """
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"unknown {field} {value!r:.80}. {suggest(str(value), choices)}")
    return value


def suggest(name: str, choices: Collection[str]) -> str:
    """A sentence that names the nearest choice, or else all of them."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    if nearest := difflib.get_close_matches(name.lower(), by_lower_case, n=1):
        return f"Did you mean {by_lower_case[nearest[0]]!r}?"
    listed = ", ".join(sorted(choices)[:_MOST_LISTED]) + ", ..." * (len(choices) > _MOST_LISTED)
    return f"Choose from: {listed}." if choices else "There are none."
