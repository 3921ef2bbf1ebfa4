"""Parses the text of a formula.

RTAMT parses the logic and the intervals. It never sees the arithmetic or the names, since it reads
`a - b + c` as `a - (b + c)` and `a/b` as one name, rejects `a - 1`, and reserves words such as `s`.
"""

import ast
import re
import sys
import typing
import warnings
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np

from ..choices import one_of, suggest
from ..errors import InputError
from ..plugins import require_extra
from .operators import Predicate, Term

UNBOUNDED = 1e300
"""How `inf` in an interval gets past RTAMT."""

_MOST_TOKENS = 2000
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_BOUND = rf"\s*({_NUMBER}|inf)\s*([mun]?s)?\s*"
_INTERVAL = re.compile(rf"\[{_BOUND}[,:]{_BOUND}\]", re.ASCII)
_TOKEN = re.compile(
    rf"(?P<number>(?a:{_NUMBER}))|(?P<quoted>`[^`]+`)|(?P<word>[^\W\d]\w*(?:\.\w+|\[\d+\])*)"
    r"|(?P<interval>\[[^\]]*\])|(?P<logic><->|->|&&?|\|\|?|!(?!=))"
    r"|(?P<symbol>[<>=]=|!==?|\*\*|[-+*/<>(),≤≥≠])|(?P<stray>\S)"
)
_PREFIXES = {
    *("not", "always", "eventually", "historically", "once", "rise", "fall"),
    *("next", "prev", "s_next", "s_prev", "G", "F", "H", "O", "X", "Y", "sX", "sY"),
}
_INFIXES = {"and", "or", "implies", "iff", "xor", "until", "unless", "since", "U", "W", "S"}
_SPELLINGS = {"&&": "&", "||": "|", "!==": "!=", "≠": "!=", "≤": "<=", "≥": ">=", "W": "unless"}
_TRUTHS = {"true": "1.0", "false": "0.0"}
_FUNCTIONS = {
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "pow": np.power,
    "min": np.minimum,
    "max": np.maximum,
}
_ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_RELATIONS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="}


class Syntax(NamedTuple):
    """RTAMT's tree, the comparisons that each of its variables stands for, and their signals."""

    tree: Any
    conditions: dict[str, list[Predicate]]
    signals: list[str]


class _Token(NamedTuple):
    kind: str  # a group of _TOKEN, or "signal"
    text: str


def parse(formula: str) -> Syntax:
    require_extra("stl", "a formula", "rtamt")
    tokens = _with_brackets_sorted(list(_classified(_split(formula))))
    signals = list(dict.fromkeys(token.text for token in tokens if token.kind == "signal"))
    conditions: dict[str, list[Predicate]] = {}
    logic = []
    for is_logic, run in groupby(tokens, lambda token: token.kind == "logic"):
        if is_logic:
            logic += [token.text for token in run]
        else:
            variable = f"p{len(conditions)}"
            conditions[variable] = _condition(list(run), signals)
            logic.append(f"({variable})")
    return Syntax(_parse_logic(" ".join(logic), list(conditions)), conditions, signals)


def _split(formula: str) -> list[_Token]:
    matches = _TOKEN.finditer(formula.strip().removesuffix(";"))
    tokens = [_Token(str(match.lastgroup), match.group()) for match in matches]
    if not tokens:
        raise InputError("it is empty")
    if len(tokens) > _MOST_TOKENS:
        raise InputError(f"it is longer than the limit of {_MOST_TOKENS:,} words and symbols")
    for kind, text in tokens:
        if kind == "stray":
            raise InputError(f"{text!r} has no meaning here" + "; compare with ==" * (text == "="))
    return tokens


def _classified(tokens: list[_Token]) -> Iterator[_Token]:
    """Tells operators from signals by where they stand, so that no name is reserved."""
    follows_operand = False
    for (kind, text), after in pairwise([*tokens, _Token("end", "")]):
        if kind == "word":
            starts_operand = after.text in ("(", "!") or (
                after.kind in ("word", "quoted", "number", "interval")
                and after.text not in _INFIXES
            )
            if text in (_INFIXES if follows_operand else _PREFIXES if starts_operand else ()):
                kind = "logic"
            elif follows_operand:
                raise InputError(f"{text!r} is not an operator. {suggest(text, _INFIXES)}")
            elif after.text == "(" or after.kind == "interval":
                kind, text = "symbol", one_of("operator", text, {*_FUNCTIONS, *_PREFIXES})
            elif text.lower() in _TRUTHS:
                kind, text = "number", _TRUTHS[text.lower()]
            else:
                kind = "signal"
        elif kind == "quoted":
            kind, text = "signal", text[1:-1]
        elif kind == "interval":
            kind, text = "logic", _interval(text)
        if kind != "signal":
            text = _SPELLINGS.get(text, text)
        if (kind, text) == ("logic", "unless") and after.kind != "interval":
            text += _interval("[0, inf]")  # RTAMT needs one
        follows_operand = kind in ("signal", "number") or text == ")"
        yield _Token(kind, text)


def _interval(text: str) -> str:
    if not (match := _INTERVAL.fullmatch(text)):
        raise InputError(f"{text} is not an interval such as [0, 2], [0.5s, 2s] or [0, 300ms]")
    begin, begin_unit, end, end_unit = match.groups("")
    first, last = (min(float(bound), UNBOUNDED) for bound in (begin, end))
    return f"[{first} {begin_unit}, {last} {end_unit}]"


def _with_brackets_sorted(tokens: list[_Token]) -> list[_Token]:
    """Brackets belong to the logic if there is any between them, and else to the arithmetic."""
    opened, last_logic = [], -1
    for i, token in enumerate(tokens):
        if token.kind == "logic":
            last_logic = i
        elif token == ("symbol", "("):
            opened.append(i)
        elif token == ("symbol", ")"):
            if not opened:
                raise InputError("it has a ')' too many")
            if (start := opened.pop()) < last_logic:
                tokens[start], tokens[i] = _Token("logic", "("), _Token("logic", ")")
    if opened:
        raise InputError("a '(' is never closed")
    return tokens


def _condition(tokens: list[_Token], signals: list[str]) -> list[Predicate]:
    """A flag, a comparison, or a chain of them such as `1 < x < 2`."""
    shown = " ".join(token.text for token in tokens)
    refusal = InputError(f"{shown!r} is neither a comparison nor a flag")

    def as_python(kind: str, text: str) -> str:
        if kind == "signal":
            return f"_{signals.index(text)}"
        return repr(min(float(text), UNBOUNDED)) if kind == "number" else text

    def term(node: ast.expr) -> Term:
        match node:
            case ast.Constant(float(value)):
                return value
            case ast.Name(name) if name not in _FUNCTIONS:
                return signals[int(name[1:])]
            case ast.UnaryOp(operator, operand):
                return _ARITHMETIC[type(operator)], term(operand)
            case ast.BinOp(left, operator, right):
                return _ARITHMETIC[type(operator)], term(left), term(right)
            case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
                if len(arguments) != (count := _FUNCTIONS[name].nin):
                    raise InputError(f"{name} takes {count} argument{'s' * (count > 1)}")
                return _FUNCTIONS[name], *map(term, arguments)
        raise refusal

    try:
        tree = ast.parse(" ".join(as_python(*token) for token in tokens), mode="eval").body
    except SyntaxError:
        raise refusal from None
    if isinstance(tree, ast.Name) and tree.id not in _FUNCTIONS:
        return [Predicate(term(tree), "is")]
    if not isinstance(tree, ast.Compare):
        raise refusal
    if not any(token.kind == "signal" for token in tokens):
        raise InputError(f"{shown!r} names no signal")
    sides = pairwise(map(term, [tree.left, *tree.comparators]))
    return [
        Predicate(left, _RELATIONS[type(relation)], right)
        for relation, (left, right) in zip(tree.ops, sides, strict=True)
    ]


def _parse_logic(logic: str, variables: list[str]) -> Any:
    sys.modules.setdefault("typing.io", typing)  # gone in Python 3.13; RTAMT's parser imports it
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        from rtamt import RTAMTException
        from rtamt.syntax.ast.parser.stl.specification_parser import StlAst

    parser = StlAst()
    for variable in variables:
        parser.declare_var(variable, "float")
    parser.spec = logic
    try:
        parser.parse()
    except RTAMTException as error:
        place = re.search(r"1:(\d+): Syntax", str(error))
        rest = logic[int(place[1]) :].split() if place else []
        where = f"before {rest[0]!r}" if rest else "at the end"
        raise InputError(f"something is missing or misplaced {where}") from None
    if len(parser.specs) != 1:
        raise InputError("an operator such as 'and' is missing between two of its parts")
    return parser.specs[0]
