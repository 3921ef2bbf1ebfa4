"""Reads a CSV table however it was saved, and refuses to guess where it is ambiguous."""

import csv
import io
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from ..core.errors import InputError
from ..problems.text_files import read_text

_DELIMITERS = "\t;,|"
_DECLARED_DELIMITER = re.compile(r'\s*"?sep=(.)"?[\t;,]*(?=\n)', re.IGNORECASE)
_FOOTERS = ("total", "totals", "grand total", "sum")
_HEADING = re.compile(r"[^\W\d].*", re.DOTALL)
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")  # 1,234 is about one, or a thousand
_NUMBERS = {
    mark: re.compile(
        rf"[-+]?(?=[{mark}]?\d)(\d*|[1-9]\d{{0,2}}([{other} ']\d{{3}})+)([{mark}]\d*)?(e[-+]?\d+)?",
        re.ASCII | re.IGNORECASE,
    )
    for mark, other in (".,", ",.")
}
_TYPESET = str.maketrans("\u2212\u00a0\u202f\u2009\u2019", "-   '")

_Rows: TypeAlias = dict[int, list[str]]
"""The cells of each row that is not blank, by the line that it starts on."""


@dataclass(frozen=True)
class Cell:
    """Text, until it is known whether a number is wanted. `mark` is the table's decimal mark."""

    text: str
    mark: str | None

    def number(self) -> int | float | None:
        """None if the text is not a number."""
        text = self.text.translate(_TYPESET)
        if (match := _EITHER_WAY.fullmatch(text)) and match[1] != self.mark:
            raise InputError(
                f"{text!r} is ambiguous. Write {text.replace(match[1], '')} or {text}0"
            )
        if not (marks := _marks_that_fit(text)):
            return None
        mark = match[1] if match else marks[0]
        digits = re.sub(rf"[^-+\deE{mark}]", "", text).replace(mark, ".")
        return int(digits) if digits.lstrip("-+").isdecimal() else float(digits)


def _marks_that_fit(text: str) -> list[str]:
    return [mark for mark, number in _NUMBERS.items() if number.fullmatch(text)]


def read_table(file: Path) -> dict[int, dict[str, Cell]]:
    """The cells that are not empty, by heading, for each row under the headings, by number."""
    text = read_text(file)
    if "\0" in text:
        raise InputError("the file is not text; save it as CSV")
    if declared := _DECLARED_DELIMITER.match(text):
        delimiter, text = declared[1], "\n" * declared[0].count("\n") + text[declared.end() :]
    else:
        delimiter = max(_DELIMITERS, key=lambda each: _fit(text, each))
    headings, rows = _split_off_headings(_rows(text, delimiter))
    if not rows:
        raise InputError("the table needs a row of headings, and a row for each variant")
    last = max(rows)
    if (label := next(filter(None, rows[last]))).lower().rstrip(":") in _FOOTERS:
        raise InputError(f"row {last}, {label!r}, seems to sum up the others. Remove or rename it")
    mark = _decimal_mark((cell for row in rows.values() for cell in row), delimiter)
    return {number: _cells(number, row, headings, mark) for number, row in rows.items()}


def _rows(text: str, delimiter: str, strict: bool = True) -> _Rows:
    text = re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', text, flags=re.MULTILINE)
    reader = csv.reader(
        io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict
    )
    rows, line = {}, 1
    try:
        for row in reader:
            cells = [cell.replace("\ufeff", "").replace("\u200b", "").strip() for cell in row]
            if any(cells):
                rows[line] = cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"row {line} cannot be read ({error}). Are its quotes paired?") from None
    return rows


def _fit(text: str, delimiter: str) -> tuple[int, int]:
    """How well `delimiter` makes a table of the text: by rows that fit, and then by columns."""
    headings, rows = _split_off_headings(_rows(text, delimiter, strict=False))
    if len(headings) < 2:
        return 0, 0
    return sum(len(row) == len(headings) for row in rows.values()), len(headings)


def _split_off_headings(rows: _Rows) -> tuple[list[str], _Rows]:
    """The headings are the first of the fullest rows of words. Whatever is above is a title."""
    words = {at: row for at, row in rows.items() if all(map(_HEADING.fullmatch, filter(None, row)))}
    if not words:
        return [], {}
    first = max(words, key=lambda at: sum(map(bool, words[at])))
    if sum(map(bool, rows[first])) == 1:  # as full as a title, so go by where the numbers start
        numbers = (at for at, row in rows.items() if at > first and _marks_that_fit(max(row)))
        end = next(numbers, first + 1)
        first = max(at for at in words if at < end)
    headings = rows[first]
    return headings, {at: row for at, row in rows.items() if at > first and row != headings}


def _decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """The one mark that the numbers show, or else the one that goes with the delimiter."""
    fits = (_marks_that_fit(cell.translate(_TYPESET)) for cell in cells)
    shown = {marks[0] for marks in fits if len(marks) == 1}
    if shown:
        return shown.pop() if len(shown) == 1 else None
    return {",": ".", ";": ","}.get(delimiter)


def _cells(number: int, row: list[str], headings: list[str], mark: str | None) -> dict[str, Cell]:
    if any(headings[len(row) :]) or any(row[len(headings) :]):
        raise InputError(
            f"row {number} has {len(row)} cells for {len(headings)} headings. Is a cell missing, "
            "or does one hold the separator without quotes?"
        )
    cells = {}
    for column, (heading, text) in enumerate(zip(headings, row, strict=False), 1):
        if text and (not heading or heading in cells):
            fault = f"repeats the heading {heading!r}" if heading else "has no heading"
            raise InputError(f"row {number} has {text!r:.40} in column {column}, which {fault}")
        if text:
            cells[heading] = Cell(text, mark)
    return cells
