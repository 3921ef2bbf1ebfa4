"""The rules by which constraints and conditions compare two values."""

from collections.abc import Callable

from .document import Element, Value, as_flag, as_number, as_text

EPSILON = 1e-6
"""Numbers this close are equal, so that a rounding error does not move an event by a step."""

_RULES: dict[str, Callable[[float, float], bool]] = {
    "greaterThan": lambda one, other: one > other + EPSILON,
    "greaterOrEqual": lambda one, other: one >= other - EPSILON,
    "lessThan": lambda one, other: one < other - EPSILON,
    "lessOrEqual": lambda one, other: one <= other + EPSILON,
    "equalTo": lambda one, other: abs(one - other) <= EPSILON,
    "notEqualTo": lambda one, other: abs(one - other) > EPSILON,
}


def number_test(element: Element) -> Callable[[float], bool]:
    """Whether a number meets the element's `rule` and `value`."""
    rule, limit = _RULES[element.choice("rule", _RULES)], element.number("value")
    return lambda number: rule(number, limit)


def value_test(element: Element, example: Value) -> Callable[[Value], bool]:
    """As `number_test`, for a parameter or a variable of the same type as `example`."""
    is_equality = element.choice("rule", _RULES) in ("equalTo", "notEqualTo")
    # Lane ids are declared as text, and constrained as numbers.
    if as_number(example) is not None and not (isinstance(example, str) and is_equality):
        test = number_test(element)
        return lambda value: (number := as_number(value)) is not None and test(number)
    wants_equal = element.choice("rule", ("equalTo", "notEqualTo")) == "equalTo"
    if isinstance(example, bool):
        truth = element.flag("value")
        return lambda value: (as_flag(value) == truth) == wants_equal
    text = element.text("value")
    return lambda value: (as_text(value) == text) == wants_equal
