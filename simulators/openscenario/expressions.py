"""OpenSCENARIO's `${...}` expressions. They are parsed, and never evaluated as Python."""

import math
import operator
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from lark import Lark, Token, Tree, UnexpectedInput

from .document import UnresolvedValue, Value, as_number, as_text

MOST_CHARACTERS = 2000

_GRAMMAR = r"""
?either: both | either OR both -> infix
?both: denial | both AND denial -> infix
?denial: sum | NOT denial -> prefix
?sum: product | sum (PLUS | MINUS) product -> infix
?product: signed | product TIMES signed -> infix
?signed: atom | MINUS signed -> prefix
?atom: NUMBER | PARAMETER | NAME | "(" either ")" | NAME "(" either ("," either)* ")" -> call
OR: "or"
AND: "and"
NOT: "not"
PLUS: "+"
MINUS: "-"
TIMES: "*" | "/" | "%"
PARAMETER: /\$\w+/
NAME: /[A-Za-z]+/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
%ignore /\s+/
"""
_CONSTANTS: dict[str, Value] = {"pi": math.pi, "true": True, "false": False}
_LOGIC: dict[tuple[str, int], Callable[..., Any]] = {
    ("not", 1): operator.not_,
    ("and", 2): operator.and_,
    ("or", 2): operator.or_,
}
_ARITHMETIC: dict[tuple[str, int], Callable[..., Any]] = {
    ("-", 1): operator.neg,
    ("+", 2): operator.add,
    ("-", 2): operator.sub,
    ("*", 2): operator.mul,
    ("/", 2): operator.truediv,
    ("%", 2): math.fmod,
    ("pow", 2): math.pow,
    ("min", 2): min,
    ("max", 2): max,
    ("abs", 1): abs,
    ("round", 1): round,
    ("sign", 1): lambda number: (number > 0) - (number < 0),
    **{
        (name, 1): getattr(math, name)
        for name in ("floor", "ceil", "sqrt", "sin", "cos", "tan", "asin", "acos", "atan")
    },
}

LookUp = Callable[[str], Value]
_Compiled = Callable[[LookUp], Value]


def evaluate(text: str, look_up: LookUp) -> Value:
    """The value of what stands between `${` and `}`. `look_up` gives each parameter's."""
    try:
        return _parsed(text)(look_up)
    except RecursionError:
        raise UnresolvedValue("the expression is nested too deeply") from None


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, start="either", parser="lalr")


@lru_cache(maxsize=4096)
def _parsed(text: str) -> _Compiled:
    if len(text) > MOST_CHARACTERS:
        raise UnresolvedValue(f"an expression may have at most {MOST_CHARACTERS} characters")
    try:
        return _compiled(_parser().parse(text))
    except UnexpectedInput as error:
        is_cut_short = getattr(getattr(error, "token", None), "type", None) == "$END"
        fault = "ends too early" if is_cut_short else f"is wrong at {text[error.pos_in_stream :]!r}"
        raise UnresolvedValue(f"the expression {fault}") from None


def _compiled(node: Tree[Token] | Token) -> _Compiled:
    if isinstance(node, Tree):
        parts = list(node.children)
        name = str(parts.pop(1 if node.data == "infix" else 0))
        return _operation(name, [_compiled(each) for each in parts])
    if node.type == "PARAMETER":
        parameter = node[1:]
        return lambda look_up: look_up(parameter)
    constant = as_number(str(node)) if node.type == "NUMBER" else _CONSTANTS.get(str(node))
    if constant is None:
        hint = f". A parameter is written ${node}" if node.type == "NAME" else ""
        raise UnresolvedValue(f"{node} is no number{hint}")
    return lambda look_up: constant


def _operation(name: str, operands: list[_Compiled]) -> _Compiled:
    key = (name, len(operands))
    if key not in _LOGIC and key not in _ARITHMETIC:
        raise UnresolvedValue(f"there is no function {name} of {len(operands)} argument(s)")

    def logic(look_up: LookUp) -> Value:
        values = [operand(look_up) for operand in operands]
        if not all(isinstance(value, bool) for value in values):
            raise UnresolvedValue(f"{name} takes true or false, not {_listed(values)}")
        return _LOGIC[key](*values)

    def arithmetic(look_up: LookUp) -> Value:
        values = [operand(look_up) for operand in operands]
        numbers = [as_number(value) for value in values]
        if None in numbers:
            raise UnresolvedValue(f"{name} takes numbers, not {_listed(values)}")
        try:
            result = float(_ARITHMETIC[key](*numbers))
        except (ArithmeticError, ValueError):
            result = math.nan
        if not math.isfinite(result):
            raise UnresolvedValue(f"{name} has no finite value for {_listed(values)}")
        return result

    return logic if key in _LOGIC else arithmetic


def _listed(values: list[Value]) -> str:
    return " and ".join(map(as_text, values))
