"""Parameters: their declarations, their constraints, and the scope in which each is known."""

import difflib
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ast_sampling import InputError

from .catalogs import Catalogs
from .document import Element, UnresolvedValue, Value, as_flag, as_number, as_text
from .expressions import evaluate
from .rules import value_test


class BrokenConstraint(InputError):
    """A parameter has a value that its declaration does not allow."""


@dataclass(frozen=True)
class Parameter:
    """A scenario's declaration. `default` has the declared `type`."""

    name: str
    type: str
    default: Value
    element: Element


def _whole(least: float, most: float) -> Callable[[Value], int | None]:
    def convert(value: Value) -> int | None:
        number = as_number(value)
        if number is None or abs(number - round(number)) > 1e-9 or not least <= number <= most:
            return None
        return round(number)

    return convert


TYPES: dict[str, Callable[[Value], Value | None]] = {
    "double": as_number,
    "int": _whole(-(2**31), 2**31 - 1),
    "integer": _whole(-(2**31), 2**31 - 1),
    "unsignedInt": _whole(0, 2**32 - 1),
    "unsignedShort": _whole(0, 2**16 - 1),
    "boolean": as_flag,
    "string": as_text,
    "dateTime": as_text,
}
"""What makes a value one of each type. It gives None for one that cannot be."""


def typed(value: Any, kind: str, element: Element, name: str) -> Value:
    """`value` as a `kind`, or else `element` is refused."""
    if isinstance(value, np.generic):
        value = value.item()
    converted = TYPES[kind](value) if isinstance(value, str | int | float) else None
    if converted is None:
        element.refuse(f"cannot give {name}, of type {kind}, the value {value!r}")
    return converted


def nearest(name: str, known: Iterable[str]) -> str:
    """A sentence that helps with a name that is not known."""
    names = list(known)
    if close := difflib.get_close_matches(name, names, 1):
        return f"Did you mean {close[0]}?"
    return f"There are: {', '.join(names)}" if names else "There are none"


def declarations(owner: Element) -> dict[str, Element]:
    """The parameters that an element declares, by name."""
    found: dict[str, Element] = {}
    for group in owner.written:
        if group.tag == "ParameterDeclarations":
            group.only(children="ParameterDeclaration")
            for each in group.written:
                # Early files write the name as it is used, with a dollar.
                if found.setdefault(each.text("name").removeprefix("$"), each) is not each:
                    each.refuse(f"declares {each.text('name')} a second time")
    return found


class Scope:
    """The parameters of one element, and through `outer` of those around it.

    Args:
        owner: The element that may declare some.
        given: Values in place of the declared ones.
    """

    def __init__(
        self,
        owner: Element,
        given: Mapping[str, Any],
        catalogs: Catalogs,
        outer: "Scope | None" = None,
    ) -> None:
        self._catalogs = catalogs
        self._declared = declarations(owner)
        self._top: Scope = self if outer is None else outer._top
        self._depth: int = 0 if outer is None else outer._depth + 1
        self._entered: dict[Element, Element] = {}
        self.values: dict[str, Value] = {} if outer is None else dict(outer.values)
        if self._depth > 32:
            owner.refuse("refers to itself through its catalog references")
        for name in given.keys() - self._declared.keys():
            owner.refuse(f"declares no parameter {name}. {nearest(str(name), self._declared)}")
        for name, declaration in self._declared.items():
            declaration.only("name parameterType value", "ConstraintGroup")
            value = given[name] if name in given else declaration.within(self).value("value")
            if name in given and isinstance(value, str) and value.startswith("${"):
                try:
                    value = self.value(value)
                except UnresolvedValue as error:
                    declaration.refuse(f"cannot give {name} the value {value}: {error}")
            kind = declaration.choice("parameterType", TYPES)
            self.values[name] = typed(value, kind, declaration, name)

    def check_constraints(self, among: Container[str] | None = None) -> None:
        """Each parameter must meet every constraint of at least one of its groups."""
        for name, declaration in self._declared.items():
            if not declaration.written or (among is not None and name not in among):
                continue
            value = self.values[name]
            groups = [group.children() for group in declaration.within(self).children()]
            if groups and not any(
                all(value_test(each, value)(value) for each in group) for group in groups
            ):
                allowed = ", or ".join(
                    " and ".join(f"{each.text('rule')} {each.text('value')}" for each in group)
                    for group in groups
                )
                raise BrokenConstraint(
                    f"{declaration.where}: {name} is {as_text(value)}, but its constraints ask "
                    f"for {allowed}"
                )

    def value(self, text: str) -> Value:
        trimmed = text.strip()
        if trimmed.startswith("${"):
            if not trimmed.endswith("}"):
                raise UnresolvedValue("the expression lacks its closing brace")
            return evaluate(trimmed[2:-1], self._look_up)
        return self._look_up(trimmed[1:]) if trimmed.startswith("$") else text

    def enter(self, element: Element) -> Element:
        """A child as it is meant: within its own parameters, or the entry that it refers to."""
        if not element.written and element.tag != "CatalogReference":
            return element.within(self)
        if (entered := self._entered.get(element)) is None:
            entered = self._entered[element] = self._bound(element)
        return entered

    def _bound(self, element: Element) -> Element:
        given: dict[str, Value] = {}
        if element.tag == "CatalogReference":
            reference = element.within(self)
            reference.only("catalogName entryName", "ParameterAssignments")
            for group in reference.children():
                for each in group.children():
                    name = each.within(None).text("parameterRef").removeprefix("$")
                    given[name] = each.value("value")
            element = self._catalogs.entry(reference, self._top)
        elif element.written[0].tag != "ParameterDeclarations" and not declarations(element):
            return element.within(self)
        inner = Scope(element, given, self._catalogs, self)
        inner.check_constraints()
        return element.within(inner)

    def _look_up(self, name: str) -> Value:
        if name in self.values:
            return self.values[name]
        if name in self._declared:
            raise UnresolvedValue(f"{name} is used before it is declared")
        raise UnresolvedValue(f"no parameter {name} is declared. {nearest(name, self.values)}")
