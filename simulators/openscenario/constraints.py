"""Which varied parameters a scenario's constraints tie together, and a test of their values."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .catalogs import Catalogs
from .distributions import Floats
from .document import Element, Value
from .parameters import BrokenConstraint, Scope, declarations

_REFERENCE = re.compile(r"\$(\w+)")


def constraint_inputs(scenario: Element, given: Collection[str]) -> dict[str, set[str]]:
    """For each constrained parameter, all that its constraints depend on, itself included.

    One that is `given` a value does not depend on its declared one.
    """
    declared = declarations(scenario)

    def with_sources(names: Iterable[str]) -> set[str]:
        found, waiting = set[str](), list(names)
        while waiting:
            if (name := waiting.pop()) in declared and name not in found:
                found.add(name)
                waiting += [] if name in given else _references(declared[name])
        return found

    return {
        name: with_sources(
            [
                name,
                *(
                    it
                    for group in each.written
                    for part in group.walk()
                    for it in _references(part)
                ),
            ]
        )
        for name, each in declared.items()
        if each.written
    }


def _references(element: Element) -> list[str]:
    return _REFERENCE.findall(element.attributes.get("value", ""))


def declaring(scenario: Element, inputs: Mapping[str, set[str]]) -> Element:
    """The scenario, cut down to these parameters' constraints and what those depend on."""
    needed = set[str]().union(*inputs.values())
    kept = tuple(
        each if name in inputs else replace(each, written=())
        for name, each in declarations(scenario).items()
        if name in needed
    )
    group = replace(scenario, tag="ParameterDeclarations", attributes={}, written=kept)
    return replace(scenario, attributes={}, written=(group,))


def check(owner: Element, values: Mapping[str, Value]) -> None:
    """Raise `BrokenConstraint` unless the values keep the constraints that `owner` declares."""
    given = {name: values[name] for name in declarations(owner) if name in values}
    Scope(owner, given, Catalogs(owner)).check_constraints()


def keeps(owner: Element, values: Mapping[str, Value]) -> bool:
    try:
        check(owner, values)
    except BrokenConstraint:
        return False
    return True


def without_folder(element: Element) -> Element:
    """A law that holds this is the same law after the scenario is moved."""
    written = tuple(map(without_folder, element.written))
    return replace(element, file=Path(element.file.name), written=written)


@dataclass(frozen=True)
class Rule:
    """Whether a law's values keep the constraints of `owner`.

    Attributes:
        levels: For each of the law's `names`, the text that each number stands for, if any.
    """

    owner: Element
    fixed: dict[str, Value]
    names: Sequence[str]
    levels: list[dict[float, str | None]]

    def __call__(self, numbers: Floats) -> bool:
        return keeps(self.owner, self.fixed | named_values(self.names, self.levels, numbers))


def named_values(
    names: Sequence[str], levels: list[dict[float, str | None]], numbers: Floats
) -> dict[str, Value]:
    return {
        name: number if (text := own.get(number)) is None else text
        for name, own, number in zip(names, levels, numbers.tolist(), strict=True)
    }
