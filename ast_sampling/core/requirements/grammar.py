"""The grammar of formulas. Only a problem that has one imports this, and with it Lark."""

from collections.abc import Iterator
from functools import cache
from itertools import islice, pairwise

from lark import Lark, ParseTree, Token, UnexpectedCharacters, UnexpectedToken
from lark.lark import PostLex

from ..choices import one_of, suggest
from ..errors import InputError
from .vocabulary import FUNCTIONS, NAME, NUMBER, SPELLINGS

MOST_TOKENS = 20_000

# A bracket may hold logic or arithmetic, so the grammar mixes them freely and `syntax` sorts them.
_GRAMMAR = rf"""
start: definition* xor ";"?
definition: NAME "=" xor ";"

?xor:     iff     | xor XOR iff                    -> infix
?iff:     implies | iff IFF implies                -> infix
?implies: or      | implies IMPLIES or             -> infix
?or:      and     | or OR and                      -> infix
?and:     since   | and AND since                  -> infix
?since:   unless  | since SINCE INTERVAL? unless   -> infix
?unless:  until   | unless UNLESS INTERVAL? until  -> infix
?until:   unary   | until UNTIL INTERVAL? unary    -> infix
?unary:   comparison | (PREFIX | WINDOW INTERVAL?) unary -> prefix

?comparison: sum (RELATION sum)*
?sum:     product | sum SIGN product               -> arithmetic
?product: factor  | product SCALE factor           -> arithmetic
?factor:  power   | SIGN factor                    -> signed
?power:   atom    | atom POWER factor              -> arithmetic
?atom:    NUMBER                                   -> number
        | NAME                                     -> name
        | QUOTED                                   -> quoted
        | FUNCTION "(" xor ("," xor)* ","? ")"     -> call
        | "(" xor ")"                              -> brackets

IFF.3:      "<->"
IMPLIES.3:  "->" | "=>"
RELATION.2: /[<>=]=|!==?|[<>≤≥≠]/
POWER.2:    "**"
OR:         "||" | "|"
AND:        "&&" | "&"
PREFIX:     "!"
SIGN:       "+" | "-"
SCALE:      "*" | "/"
NUMBER:     /{NUMBER}/
NAME:       /{NAME}(?:\.\w+|\[\d+\])*/
QUOTED:     /`[^`]+`/
INTERVAL:   /\[[^\]]*\]/
%declare XOR SINCE UNLESS UNTIL WINDOW FUNCTION
%ignore /\s+/
"""


def _spelt(*words: str) -> set[str]:
    return {*words, *(short for short, word in SPELLINGS.items() if word in words)}


_WINDOWS = _spelt("always", "eventually", "historically", "once")
_PREFIXES = _WINDOWS | _spelt("not", "rise", "fall", "next", "prev", "s_next", "s_prev")
_INFIXES = _spelt("and", "or", "implies", "iff", "xor", "until", "unless", "since")
_INFIX_WORDS = {each for each in _INFIXES if each.isalpha()}
_OPERAND_ENDS = ("NAME", "QUOTED", "NUMBER", "RPAR")
_OPERAND_STARTS = ("NAME", "QUOTED", "NUMBER", "LPAR", "PREFIX", "WINDOW", "FUNCTION")
_HINTS = {"=": "; compare with ==", "^": "; write ** for a power", "~": "; write not"}
_HINTS |= dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}", "; write - for minus")


def tree_of(text: str) -> ParseTree:
    try:
        return _parser().parse(text)
    except UnexpectedCharacters as error:
        raise InputError(
            f"{error.char!r} has no meaning here{_HINTS.get(error.char, '')}"
        ) from None
    except UnexpectedToken as error:
        tokens = list(_parser().lex(text))
        place = len(text) if error.token.type == "$END" else error.token.start_pos
        before = [each for each in tokens if (each.start_pos or 0) < (place or 0)]
        raise InputError(_complaint(before, error.token)) from None


def _complaint(before: list[Token], token: Token) -> str:
    kinds = [each.type for each in before]
    statement = kinds[::-1][: [*kinds[::-1], "SEMICOLON"].index("SEMICOLON")]
    unclosed = kinds.count("LPAR") - kinds.count("RPAR")
    where = "at the end" if token.type == "$END" else f"before {str(token)!r:.80}"
    if token.type == "EQUAL":
        return "'=' has no meaning here" + _HINTS["="]
    if token.type == "RPAR" and not unclosed:
        return "it has a ')' too many"
    if token.type == "$END" and unclosed:
        return "a '(' is never closed"
    if token.type == "$END" and "EQUAL" in (statement or kinds):
        return "a formula must follow `name = ...;`" + _HINTS["="]
    if statement and statement[0] in ("RELATION", "SIGN", "SCALE", "POWER"):
        return f"what ends in {str(before[-1])!r} {where} is neither a comparison nor a flag"
    if statement and statement[0] in _OPERAND_ENDS and token.type in _OPERAND_STARTS:
        return f"an operator such as 'and' is missing {where}"
    return f"something is missing or misplaced {where}"


class _Words(PostLex):
    """Tells operators from signals by where they stand, so that no name is reserved."""

    def process(self, stream: Iterator[Token]) -> Iterator[Token]:
        tokens = list(islice(stream, MOST_TOKENS + 1))
        if not tokens:
            raise InputError("it is empty")
        if len(tokens) > MOST_TOKENS:
            raise InputError(f"it is longer than the limit of {MOST_TOKENS:,} words and symbols")
        follows_operand = False
        for token, after in pairwise([*tokens, Token("$END", "")]):
            if token.type == "NAME":
                token = token.update(self._kind(str(token), after, follows_operand))
            follows_operand = token.type in _OPERAND_ENDS
            yield token

    @staticmethod
    def _kind(word: str, after: Token, follows_operand: bool) -> str:
        if follows_operand:
            if word not in _INFIX_WORDS:
                raise InputError(f"{word!r:.80} is not an operator. {suggest(word, _INFIX_WORDS)}")
            return SPELLINGS.get(word, word).upper()
        if word in FUNCTIONS and after.type == "LPAR":
            return "FUNCTION"
        starts_operand = after.type in (*_OPERAND_STARTS, "INTERVAL") and str(after) not in _INFIXES
        if word in _PREFIXES and starts_operand:
            return "WINDOW" if word in _WINDOWS else "PREFIX"
        if after.type in ("LPAR", "INTERVAL"):
            one_of("operator", word, {*FUNCTIONS, *_PREFIXES})
        return "NAME"


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", lexer="basic", postlex=_Words(), propagate_positions=True)
