"""The XML of scenarios, catalogs, variations and roads: read, and refused by file and line."""

import math
import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn, Protocol

from lxml import etree

from ast_sampling import InputError

MOST_BYTES = 256 * 2**20
_REQUIRED: Any = object()
_TRUTH = {"true": True, "1": True, "false": False, "0": False}

Value = str | float | int | bool


class Scope(Protocol):
    """What gives `$name`, `${expression}` and catalog references their meaning."""

    def value(self, text: str) -> Value: ...

    def enter(self, element: "Element") -> "Element": ...


@dataclass(slots=True, eq=False, repr=False)
class Element:
    """An XML element that knows where it is written.

    With a `scope`, the methods resolve parameters, and give a catalog's entry in place of each
    reference to it. `attributes` and `written` always hold what the file says.
    """

    tag: str
    attributes: dict[str, str]
    written: tuple["Element", ...]
    file: Path
    line: int
    scope: Scope | None = None

    def __repr__(self) -> str:
        return f"<{self.tag}> at {self.where}"

    @property
    def where(self) -> str:
        return f"{self.file}, line {self.line}"

    def refuse(self, reason: str = "is not supported") -> NoReturn:
        """Raise an `InputError` that reads "FILE, line N: <Tag> REASON"."""
        raise InputError(f"{self.where}: <{self.tag}> {reason}")

    def within(self, scope: Scope | None) -> "Element":
        return Element(self.tag, self.attributes, self.written, self.file, self.line, scope)

    def children(self, *tags: str) -> list["Element"]:
        """The children with one of these tags, or all of them."""
        if self.scope is None:
            return [each for each in self.written if not tags or each.tag in tags]
        entered = (
            self.scope.enter(each)
            for each in self.written
            if not tags or each.tag in tags or each.tag == "CatalogReference"
        )
        return [each for each in entered if not tags or each.tag in tags]

    def find(self, *tags: str) -> "Element | None":
        """The child with one of these tags, if there is one."""
        found = self.children(*tags)
        if len(found) > 1:
            found[1].refuse(f"is one too many: <{self.tag}> already has <{found[0].tag}>")
        return found[0] if found else None

    def child(self, *tags: str) -> "Element":
        """The one child with one of these tags. With no tags, the only child."""
        if (found := self.find(*tags)) is None:
            self.refuse("needs " + " or ".join(f"<{tag}>" for tag in tags) if tags else "is empty")
        return found

    def walk(self) -> Iterator["Element"]:
        """This element and all below it, in the file's order."""
        yield self
        for child in self.children():
            yield from child.walk()

    def has(self, name: str) -> bool:
        return name in self.attributes

    def value(self, name: str) -> Value:
        """An attribute: its text, or the value of the parameter or expression that it holds."""
        if (text := self.attributes.get(name)) is None:
            self.refuse(f"needs the attribute {name}")
        if self.scope is None or "$" not in text:
            return text
        try:
            return self.scope.value(text)
        except UnresolvedValue as error:
            self.refuse(f'has {name}="{text}": {error}')

    def text(self, name: str, default: str = _REQUIRED) -> str:
        if default is not _REQUIRED and name not in self.attributes:
            return default
        return as_text(self.value(name))

    def number(self, name: str, default: float = _REQUIRED) -> float:
        if default is not _REQUIRED and name not in self.attributes:
            return default
        if (number := as_number(self.value(name))) is None:
            self.refuse_value(name, "a finite number")
        return number

    def amount(self, name: str, default: float = _REQUIRED) -> float:
        """A number that cannot be negative."""
        if (number := self.number(name, default)) < 0:
            self.refuse_value(name, "a number of at least 0")
        return number

    def integer(self, name: str, default: int = _REQUIRED) -> int:
        if default is not _REQUIRED and name not in self.attributes:
            return default
        if (number := as_number(self.value(name))) is None or not number.is_integer():
            self.refuse_value(name, "a whole number")
        return int(number)

    def flag(self, name: str, default: bool = _REQUIRED) -> bool:
        if default is not _REQUIRED and name not in self.attributes:
            return default
        if (truth := as_flag(self.value(name))) is None:
            self.refuse_value(name, "true or false")
        return truth

    def choice(self, name: str, supported: Collection[str], default: str = _REQUIRED) -> str:
        """An enumerated attribute. Any value but the `supported` ones is refused."""
        if default is not _REQUIRED and name not in self.attributes:
            return default
        if (text := self.text(name)) not in supported:
            self.refuse(f'with {name}="{text}" is not supported. Use {", ".join(supported)}')
        return text

    def refuse_value(self, name: str, wanted: str) -> NoReturn:
        text, value = self.attributes[name], self.text(name)
        meaning = "" if text == value else f", which is {value}"
        self.refuse(f'needs {wanted} for {name}, not "{text}"{meaning}')

    def only(self, attributes: str = "", children: str = "") -> None:
        """Refuse any attribute or child but those named, with spaces between the names."""
        for name in self.attributes:
            if name not in attributes.split():
                self.refuse(f"with the attribute {name} is not supported")
        for child in self.written:
            if child.tag not in children.split():
                child.refuse(f"is not supported in <{self.tag}>")


class UnresolvedValue(Exception):
    """Why a parameter or an expression has no value. The element adds where it is written."""


def as_text(value: Value) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    # A road's id may come from an expression, and 1.0 must then name the road "1".
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def as_number(value: Value) -> float | None:
    if isinstance(value, bool) or (isinstance(value, str) and "_" in value):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def as_flag(value: Value) -> bool | None:
    return _TRUTH.get(as_text(value).strip().lower())


def read(path: str | os.PathLike[str], what: str = "file") -> Element:
    """The root of an XML file. `what` names its kind in errors. Entities are never expanded."""
    file = Path(os.path.normpath(path)) if _is_same_when_tidied(path) else Path(path)
    try:
        if file.stat().st_size > MOST_BYTES:
            raise InputError(f"the {what} {file} is larger than {MOST_BYTES >> 20} MB")
        data = file.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the {what} {file}: {error.strerror}") from None
    parser = etree.XMLParser(resolve_entities=False, no_network=True, load_dtd=False)
    try:
        root = etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        raise InputError(f"{file}, line {error.lineno}: not well-formed XML: {error.msg}") from None
    # In attributes, the parser would expand a declared entity whatever it is told.
    definition = root.getroottree().docinfo.internalDTD
    for entity in () if definition is None else definition.iterentities():
        raise InputError(
            f"{file} declares the XML entity {entity.name}, and entities are not expanded. "
            "Write its value in place"
        )
    return _converted(root, file)


def beside(element: Element, attribute: str) -> Path:
    """The path that an attribute names, which is relative to the element's own file."""
    return element.file.parent / element.text(attribute).replace("\\", "/")


def _is_same_when_tidied(path: str | os.PathLike[str]) -> bool:
    return os.path.realpath(path) == os.path.realpath(os.path.normpath(path))


def _converted(node: Any, file: Path) -> Element:
    # An attribute in a namespace, such as xsi:schemaLocation, is not the standard's.
    attributes = {name: text for name, text in node.items() if not name.startswith("{")}
    children = tuple(_converted(each, file) for each in node.iterchildren(etree.Element))
    return Element(node.tag.rpartition("}")[2], attributes, children, file, node.sourceline)
