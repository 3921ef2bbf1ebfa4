"""Reads a CSV table however it was saved, and refuses to guess where it is ambiguous."""

import csv
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import InputError
from .text_files import MAX_FILE_BYTES, read_text

_LINE = re.compile(r".*\n|.+")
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


def is_number(text: str) -> bool:
    return bool(_marks_that_fit(text.translate(_TYPESET)))


def _marks_that_fit(text: str) -> list[str]:
    return [mark for mark, number in _NUMBERS.items() if number.fullmatch(text)]


class Table:
    """The text of a table, and where its headings are. Rows are split as they are asked for.

    Attributes:
        heading_line: The line that the headings are on.
    """

    delimiters = "\t;,|"
    comment: re.Pattern[str] | None = None

    def __init__(self, file: Path, most_bytes: int = MAX_FILE_BYTES) -> None:
        text = read_text(file, most_bytes).replace("\ufeff", "").replace("\u200b", "")
        if "\0" in text:
            raise InputError("the file is not text; save it as CSV")
        if declared := _DECLARED_DELIMITER.match(text):
            self.delimiters = declared[1]
            text = "\n" * declared[0].count("\n") + text[declared.end() :]
        self.text = text
        self.delimiter, self.heading_line, self.headings = self.find_headings()

    def find_headings(self) -> tuple[str, int, list[str]]:
        """The delimiter, the headings' line, and the headings."""
        delimiter = max(self.delimiters, key=lambda each: _fit(self.text, each))
        rows = dict(split_rows(self.text, delimiter))
        line = _heading_line(rows)
        return delimiter, line, rows.get(line, [])

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Those under the headings, each with its line."""
        last = None
        for line, row in split_rows(self.text, self.delimiter, True, self.comment):
            if line > self.heading_line and row != self.headings:
                yield (last := (line, row))
        if last and (label := next(filter(None, last[1]))).lower().rstrip(":") in _FOOTERS:
            raise InputError(
                f"row {last[0]}, {label!r}, seems to sum up the others. Remove or rename it"
            )

    def check_width(self, line: int, row: list[str]) -> None:
        if not fits(row, self.headings):
            raise InputError(
                f"row {line} has {len(row)} cells for {len(self.headings)} headings. Is a cell "
                "missing, or does one hold the separator without quotes?"
            )


def read_table(file: Path) -> dict[int, dict[str, Cell]]:
    """The cells that are not empty, by heading, for each row under the headings, by number."""
    table = Table(file)
    if not (table.headings and (rows := dict(table.rows()))):
        raise InputError("the table needs a row of headings, and a row for each variant")
    mark = decimal_mark((cell for row in rows.values() for cell in row), table.delimiter)
    return {number: _cells(number, row, table, mark) for number, row in rows.items()}


def split_rows(
    text: str, delimiter: str, strict: bool = True, comment: re.Pattern[str] | None = None
) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row that is not blank, with the line that it starts on."""
    text = re.sub(rf'" +(?={re.escape(delimiter)}|$)', '"', text, flags=re.MULTILINE)
    start = 1

    def lines() -> Iterator[str]:  # a StringIO would take four bytes for each character
        for number, match in enumerate(_LINE.finditer(text), 1):
            line = match[0].replace("\t", " ").strip() if delimiter == " " else match[0]
            yield "" if comment and number == start and comment.match(line) else line

    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        for row in reader:
            if any(cells := list(map(str.strip, row))):
                yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"row {start} cannot be read ({error}). Are its quotes paired?") from None


def fits(row: list[str], headings: list[str]) -> bool:
    return not (any(headings[len(row) :]) or any(row[len(headings) :]))


def _fit(text: str, delimiter: str) -> tuple[int, int]:
    """How well `delimiter` makes a table of the text: by rows that fit, and then by columns."""
    rows = dict(split_rows(text, delimiter, strict=False))
    headings = rows.get(line := _heading_line(rows), [])
    if len(headings) < 2:
        return 0, 0
    below = (row for at, row in rows.items() if at > line and row != headings)
    return sum(len(row) == len(headings) for row in below), len(headings)


def _heading_line(rows: dict[int, list[str]]) -> int:
    """The first of the fullest rows of words, or 0. Whatever is above is a title."""
    words = {at: row for at, row in rows.items() if all(map(_HEADING.fullmatch, filter(None, row)))}
    if not words:
        return 0
    first = max(words, key=lambda at: sum(map(bool, words[at])))
    if sum(map(bool, rows[first])) == 1:  # as full as a title, so go by where the numbers start
        numbers = (at for at, row in rows.items() if at > first and _marks_that_fit(max(row)))
        end = next(numbers, first + 1)
        first = max(at for at in words if at < end)
    return first


def decimal_mark(cells: Iterable[str], delimiter: str) -> str | None:
    """The one mark that the numbers show, or else the one that goes with the delimiter."""
    fitting = (_marks_that_fit(cell.translate(_TYPESET)) for cell in cells)
    shown = {marks[0] for marks in fitting if len(marks) == 1}
    if shown:
        return shown.pop() if len(shown) == 1 else None
    return {",": ".", ";": ","}.get(delimiter)


def _cells(number: int, row: list[str], table: Table, mark: str | None) -> dict[str, Cell]:
    table.check_width(number, row)
    cells = {}
    for column, (heading, text) in enumerate(zip(table.headings, row, strict=False), 1):
        if text and (not heading or heading in cells):
            fault = f"repeats the heading {heading!r}" if heading else "has no heading"
            raise InputError(f"row {number} has {text!r:.40} in column {column}, which {fault}")
        if text:
            cells[heading] = Cell(text, mark)
    return cells
