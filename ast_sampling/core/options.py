"""Typed groups of options, with one clear message for whatever is wrong with them."""

import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Integral
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from .choices import suggest
from .errors import InputError
from .no_effect import warn_no_effect

_COUNT = re.compile(r"([-+]?\d+(?:_\d+)*(?:\.\d+)?(?:e\+?\d{1,2})?) ?([km]?)", re.IGNORECASE)
_MULTIPLIERS = {"": 1, "k": 10**3, "m": 10**6}


def _read_count(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a whole number")
    if isinstance(value, Integral):
        return int(value)
    if not isinstance(value, str):
        return value
    if match := _COUNT.fullmatch(value.strip()):
        count = Decimal(match[1]) * _MULTIPLIERS[match[2].lower()]
        if count == int(count):
            return int(count)
    raise ValueError("must be a whole number, written like 50000, 50_000, 50k or 5e4")


Whole = Annotated[int, BeforeValidator(_read_count), Field(ge=0)]
Count = Annotated[int, BeforeValidator(_read_count), Field(ge=1)]
Population = Annotated[Count, Field(le=100_000)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Fraction = Annotated[float, Field(gt=0, le=1)]


class Options(BaseModel):
    """Declare each option as an annotated attribute with a default."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    def without_effect(self) -> dict[str, str]:
        """The options that do nothing beside the others' values, each with why: "unless ..."."""
        return {}

    def warn_of_unused(self, given: Iterable[str]) -> None:
        """Warn of those among the user's `given` options that have no effect."""
        reasons = self.without_effect()
        for name in given:
            if name in reasons:
                warn_no_effect(f"the option {name}", reasons[name])

    def warn_if_changed(self, name: str, reason: str) -> None:
        """For one that does nothing on this problem. A run stores all, given or not."""
        if getattr(self, name) != type(self).model_fields[name].default:
            warn_no_effect(f"the option {name}", reason)

    @classmethod
    def read(cls, values: Mapping[str, Any], what: str) -> Self:
        """The options in `values`. `what` names one of them in a message: "ppo option"."""
        for name in values:
            if name not in cls.model_fields:
                raise InputError(f"unknown {what} {name!r}. {suggest(str(name), cls.model_fields)}")
        try:
            return cls.model_validate(dict(values))
        except ValidationError as errors:
            error = errors.errors()[0]
        field, given = ".".join(map(str, error["loc"])), error["input"]
        if error["type"] == "missing":
            raise InputError(f"the {what} {field!r} is missing")
        if error["type"] == "literal_error":
            choices = re.findall("'(.*?)'", error["ctx"]["expected"])
            raise InputError(f"unknown {field} {given!r}. {suggest(str(given), choices)}")
        problem = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
        raise InputError(f"{field} {problem}, not {given!r:.80}" if field else problem)
