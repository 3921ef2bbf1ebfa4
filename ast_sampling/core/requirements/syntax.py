"""Reads the text of a formula: sorts its logic from its arithmetic, and looks up its names."""

import contextlib
import graphlib
import logging
import math
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..errors import InputError
from .operators import Arithmetic, Comparison, Number, Operator, Previous, Signal
from .vocabulary import ARITHMETIC, FUNCTIONS, NAME, NUMBER, SPELLINGS, TRUTHS

if TYPE_CHECKING:
    from lark import ParseTree

logger = logging.getLogger(__name__)

MOST_LEVELS = 600  # release 0.1 took some formulas with 524
_HUGE = 1e300  # as much as a number can be, and in an interval as good as `inf`
_BOUND = rf"\s*(?:({NUMBER}|inf)\s*|({NAME})\b\s*)([mun]?s)?\s*"
_INTERVAL = re.compile(rf"\[{_BOUND}[,:]{_BOUND}\]")
_SHIFTS = ("next", "s_next", "prev", "s_prev")
_ZERO = Number((), 0.0)


class TimeBounds(NamedTuple):
    begin: float
    begin_unit: str
    end: float
    end_unit: str


@dataclass(eq=False, repr=False)
class Logic(Operator):
    """A logical operator as it was written. `translate` replaces it, once the clock is known."""

    kind: str
    interval: TimeBounds | None = None


class Phrase(NamedTuple):
    """A piece of a formula.

    Attributes:
        quantity, condition: What it means in arithmetic and in logic. A flag has both.
        levels: How deeply it is nested.
    """

    quantity: Operator | None
    condition: Operator | None
    levels: int = 0


@contextlib.contextmanager
def blaming(field: str, text: str) -> Iterator[None]:
    """Says which formula an error is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{field} {text!r:.200}: {error}") from None


@cache
def warn_once(message: str) -> None:
    """A formula is read several times in each process."""
    logger.warning(message)


def parse(text: str, definitions: Mapping[str, Phrase] | None = None) -> Operator:
    """`Logic`, over comparisons."""
    tree, reader = _tree_of(text), _Reader(text, definitions or {})
    reader.read(tree)
    return reader.condition(tree.children[-1])


def parse_definitions(definitions: Mapping[str, str | float]) -> dict[str, Phrase]:
    """Each may use the others, in any order."""
    phrases, trees = {}, {}
    for name, value in definitions.items():
        with blaming("the definition", name):
            _check_name(name)
            if isinstance(value, str):
                trees[name] = _tree_of(value)
            else:
                phrases[name] = Phrase(Number((), float(value)), None)
    needs = {name: sorted(_names_in(tree) & trees.keys()) for name, tree in trees.items()}
    try:
        order = list(graphlib.TopologicalSorter(needs).static_order())
    except graphlib.CycleError as error:
        raise InputError(
            f"the definitions go in a circle: {' uses '.join(error.args[1][::-1]):.200}. "
            "A signal that has a definition's name goes in backticks"
        ) from None
    for name in order:
        with blaming("the definition", name):
            phrases[name] = _Reader(str(definitions[name]), phrases).read(trees[name])
    return phrases


def _tree_of(text: str) -> "ParseTree":
    from .grammar import tree_of

    return tree_of(text)


def _check_name(name: str) -> None:
    if not re.fullmatch(NAME, name) or name.lower() in TRUTHS or name == "inf":
        raise InputError(f"{name!r:.80} must be one word, and not true, false or inf")


def _names_in(tree: "ParseTree") -> set[str]:
    names = set()
    for branch in tree.iter_subtrees():
        for token in (each for each in branch.children if isinstance(each, str)):
            if token.type == "NAME":
                names.add(str(token))
            elif token.type == "INTERVAL" and (match := _INTERVAL.fullmatch(token)):
                names.update(filter(None, match.group(2, 5)))
    return names


class _Reader:
    """Reads a parse tree from the leaves up, with a method for each rule of the grammar."""

    def __init__(self, text: str, definitions: Mapping[str, Phrase]) -> None:
        self._text = text
        self._definitions = ChainMap[str, Phrase]({}, definitions)  # type: ignore[arg-type]
        self._phrases: dict[int, Phrase] = {}

    def read(self, tree: Any) -> Phrase:
        *definitions, formula = tree.children
        for name, value in (each.children for each in definitions):
            _check_name(str(name))
            if name in self._definitions:
                raise InputError(f"{str(name)!r} is defined twice")
            self._definitions[str(name)] = self._read_all(value)
        return self._read_all(formula)

    def condition(self, tree: Any) -> Operator:
        if (condition := self._phrases[id(tree)].condition) is None:
            raise InputError(f"{self._shown(tree)} is neither a comparison nor a flag")
        return condition

    def _quantity(self, tree: Any) -> Operator:
        if (quantity := self._phrases[id(tree)].quantity) is None:
            raise InputError(
                f"{self._shown(tree)} is not a number, so what uses it as one is neither a "
                "comparison nor a flag"
            )
        return quantity

    def _shown(self, tree: Any) -> str:
        return f"{self._text[tree.meta.start_pos : tree.meta.end_pos]!r:.80}"

    def _read_all(self, tree: Any) -> Phrase:
        for branch in tree.iter_subtrees():
            phrase = getattr(self, f"_{branch.data}")(*branch.children)
            inside = [each for each in branch.children if not isinstance(each, str)]
            levels = max((self._phrases[id(each)].levels for each in inside), default=phrase.levels)
            # An operator and its own brackets are one level, and a chain such as a sum is none.
            levels += branch.data in ("brackets", "call") or (
                branch.data == "prefix" and inside[0].data != "brackets"
            )
            if levels > MOST_LEVELS:
                raise InputError(f"it is nested more deeply than the limit of {MOST_LEVELS} levels")
            self._phrases[id(branch)] = phrase._replace(levels=levels)
        return self._phrases[id(tree)]

    def _number(self, text: str) -> Phrase:
        return Phrase(Number((), min(float(text), _HUGE)), None)

    def _name(self, name: str) -> Phrase:
        if name.lower() in TRUTHS:
            return Phrase(Number((), TRUTHS[name.lower()]), None)
        return self._definitions.get(name) or _signal(str(name))

    def _quoted(self, text: str) -> Phrase:
        return _signal(text[1:-1])

    def _brackets(self, inside: Any) -> Phrase:
        return self._phrases[id(inside)]

    def _signed(self, sign: str, operand: Any) -> Phrase:
        return self._apply(np.negative if sign == "-" else np.positive, operand)

    def _arithmetic(self, left: Any, symbol: str, right: Any) -> Phrase:
        return self._apply(ARITHMETIC[symbol], left, right)

    def _call(self, name: str, *arguments: Any) -> Phrase:
        if name in ("min", "max") and len(arguments) > 2:
            first, *others = map(self._quantity, arguments)
            return Phrase(
                reduce(lambda *pair: Arithmetic(pair, FUNCTIONS[name]), others, first), None
            )
        if len(arguments) != (count := FUNCTIONS[name].nin):
            raise InputError(f"{name} takes {count} argument{'s' * (count > 1)}")
        if name != "prev":
            return self._apply(FUNCTIONS[name], *arguments)
        quantity, condition, _ = self._phrases[id(arguments[0])]
        if quantity and not isinstance(quantity, Number):
            quantity = Previous((quantity,))
        return Phrase(quantity, condition and Logic((condition,), "prev"))

    def _apply(self, function: np.ufunc, *arguments: Any) -> Phrase:
        inputs = tuple(map(self._quantity, arguments))
        constants = [each.value for each in inputs if isinstance(each, Number)]
        if len(constants) < len(inputs):
            return Phrase(Arithmetic(inputs, function), None)
        with np.errstate(all="ignore"):
            return Phrase(Number((), float(function(*constants))), None)

    def _comparison(self, *parts: Any) -> Phrase:
        """Also a chain of them, such as `1 < x < 2`."""
        is_previous = self._lift_prev(parts[0], parts[2::2])
        sides = [self._quantity(each) for each in parts[::2]]
        if all(isinstance(each, Number) for each in sides):
            shown = self._text[parts[0].meta.start_pos : parts[-1].meta.end_pos]
            raise InputError(f"{shown!r:.80} names no signal")
        chain: Operator | None = None
        for relation, pair in zip(parts[1::2], pairwise(sides), strict=True):
            link = Comparison(pair, SPELLINGS.get(relation, str(relation)))
            chain = Logic((chain, link), "and") if chain else link
        return Phrase(None, Logic((chain,), "prev") if chain and is_previous else chain)

    def _lift_prev(self, first_side: Any, others: Sequence[Any]) -> bool:
        """Reads `prev(x) + 1 < 2` as `prev(x + 1 < 2)`, which holds at the first row.

        That is how any other prefix is read. It would be wrong with signals both in and after
        the brackets, as in `prev(x) - x < 2`.
        """
        call, *spine = _left_edge(first_side)
        if call.data != "call" or call.children[0] != "prev":
            return False
        if self._mixes_signals(call, spine, others):
            return False
        self._phrases[id(call)] = self._phrases[id(call)]._replace(
            quantity=self._quantity(call.children[1])
        )
        for branch in spine:
            levels = self._phrases[id(branch)].levels
            self._phrases[id(branch)] = self._arithmetic(*branch.children)._replace(levels=levels)
        return True

    def _mixes_signals(self, brackets: Any, spine: list[Any], others: Sequence[Any]) -> bool:
        """Whether a comparison has signals both in its first brackets and after them."""
        after = [*others, *(each.children[-1] for each in spine)]
        return all(
            any(not isinstance(self._quantity(each), Number) for each in trees)
            for trees in (brackets.children[-1:], after)
        )

    def _prefix(self, word: str, *rest: Any) -> Phrase:
        *interval, operand = rest
        if SPELLINGS.get(word, word) in _SHIFTS and operand.data == "comparison":
            first, *spine = _left_edge(operand.children[0])
            if first.data == "brackets" and self._mixes_signals(
                first, spine, operand.children[2::2]
            ):
                warn_once(
                    f"{word} applies to all of {self._shown(operand)}, not only to its first "
                    "brackets. In arithmetic, write prev(...)"
                )
        return self._logic(word, interval, operand)

    def _infix(self, left: Any, word: str, *rest: Any) -> Phrase:
        *interval, right = rest
        if word == "=>" and self._phrases[id(right)].condition is None:
            raise InputError("'=>' means implies; write >= for at least")
        return self._logic(word, interval, left, right)

    def _logic(self, word: str, interval: list[str], *operands: Any) -> Phrase:
        inputs, kind = tuple(map(self.condition, operands)), SPELLINGS.get(word, str(word))
        return Phrase(None, Logic(inputs, kind, *map(self._interval, interval)))

    def _interval(self, text: str) -> TimeBounds:
        if not (match := _INTERVAL.fullmatch(text)):
            raise InputError(
                f"{text:.80} is not an interval such as [0, 2], [0.5s, 2s] or [0, 300ms]"
            )
        begin, begin_name, begin_unit, end, end_name, end_unit = match.groups("")
        return TimeBounds(
            self._bound(begin, begin_name), begin_unit, self._bound(end, end_name), end_unit
        )

    def _bound(self, number: str, name: str) -> float:
        constant = self._name(name).quantity if name else Number((), float(number))
        if not (isinstance(constant, Number) and constant.value >= 0):
            raise InputError(f"{name!r:.80} in an interval must be defined as a number, 0 or more")
        return math.inf if constant.value >= _HUGE else constant.value


def _left_edge(tree: Any) -> list[Any]:
    """The first operand of some arithmetic, and then each operation that it is part of."""
    edge = [tree]
    while edge[-1].data == "arithmetic":
        edge.append(edge[-1].children[0])
    return edge[::-1]


def _signal(name: str) -> Phrase:
    signal = Signal((), name)
    return Phrase(signal, Comparison((signal, _ZERO), "is"))
