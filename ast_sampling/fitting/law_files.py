"""Writes a fitted law as text. docs/formats.md gives the format."""

import re
import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from ..core.disturbances.fitted import FORMAT, Fitted
from ..problems.problem_file import ProblemReader
from ..problems.tables import law_table

_DIGITS = 10
_LIST_OF_NUMBERS = re.compile(r"(?m)\[\n((?: +(?:[-+\w.]+|\"[^\"\n]*\"),\n)+) *\]")


def text_of(law: Fitted) -> str:
    table = law_table(law)
    text = tomli_w.dumps(_plain({"type": table["type"], "format": FORMAT} | table))
    return _LIST_OF_NUMBERS.sub(lambda it: f"[{_on_one_line(it[1])}]", text)


def as_written(law: Fitted) -> Fitted:
    """The law that its text gives, so that saving it changes no result."""
    return ProblemReader(Path.cwd()).law("law", tomllib.loads(text_of(law)))


def _on_one_line(lines: str) -> str:
    return " ".join(line.strip(" ") for line in lines[:-2].split("\n"))


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return _plain(value.tolist())
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items() if not _says_nothing(key, each)}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, str):  # a file's name may not be Unicode
        return value.encode(errors="replace").decode()
    is_rounded = isinstance(value, float) and not value.is_integer()
    return float(f"{value:.{_DIGITS}g}") if is_rounded else value


def _says_nothing(key: str, value: Any) -> bool:
    return value is None or (
        key in ("units", "between", "misses") and not np.any(np.array(value, bool))
    )
