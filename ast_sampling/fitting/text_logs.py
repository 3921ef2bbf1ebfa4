"""A log in a text file: its comments, its headings and units, and its columns."""

import re
from array import array
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.errors import InputError
from ..problems.csv_files import Table, decimal_mark, fits, split_rows
from .columns import MISSING, Column
from .expressions import parse
from .headings import Heading, is_unit
from .log_options import LogOptions

MOST_BYTES = 500_000_000
_SAMPLE_CHARACTERS, _SAMPLE_LINES = 300_000, 1000  # in which to look for the headings
_CHUNK_CELLS = 50_000
_COMMENT = re.compile(r"[ \t]*(#(?!N/A|NV\b|[A-Z/0]+[!?])|%|//)[#%/]* *")  # not #DIV/0!
_DIGITS_FIRST = re.compile(r"[-+\u2212]?[.,]?\d")
_FRAME_RATE = re.compile(r"(?im)\b(?:frame[ _]?rate|fps)[\s:=]+(\d+(?:\.\d+)?) *(?:fps|hz)?\W*$")


class _Likeness(NamedTuple):
    """How much a row is like the headings, the weightiest sign first."""

    names_found: int
    fits_the_rows: bool
    has_a_delimiter: bool
    cells: int
    is_not_units: bool
    is_not_comment: bool
    precedes_numbers: int
    nearness: int


class TextLog(Table):
    delimiters = "\t;,| "
    comment = _COMMENT

    def __init__(self, file: Path, options: LogOptions) -> None:
        self._options = options
        super().__init__(file, MOST_BYTES)
        self._units = self._find_units()
        self.named = list(map(Heading.read, self.headings, self._units + [""] * len(self.headings)))
        stated = _FRAME_RATE.search("\n".join(self._sample[: self.heading_line]))
        self.frame_rate = float(stated[1]) if stated else None
        self.notes = []
        if not self.heading_line:
            self.notes.append("The table has no headings, so its first row is data.")
        elif min(self._sampled(self.delimiter)) < self.heading_line:
            self.notes.append(f"What is above the headings in row {self.heading_line} is left out.")

    def find_headings(self) -> tuple[str, int, list[str]]:
        lines = self.text[:_SAMPLE_CHARACTERS].split("\n")
        is_cut = len(self.text) > _SAMPLE_CHARACTERS
        self._sample = lines[: min(_SAMPLE_LINES, len(lines) - is_cut)]
        tables = {each: rows for each in self.delimiters if (rows := self._sampled(each))}
        if not tables:
            raise InputError(f"the log has no rows in its first {_SAMPLE_LINES:,} lines")
        found = [each for table in tables.items() for each in self._candidates(*table)]
        firsts = {each: next(iter(rows.values())) for each, rows in tables.items()}
        delimiter = next((each for each in firsts if len(firsts[each]) > 1), next(iter(firsts)))
        if found:
            likeness, layout = max(found, key=lambda each: each[0])
            starts_with_words = not _DIGITS_FIRST.match(firsts[delimiter][0])
            is_above = layout[1] < min(tables[delimiter]) and likeness.cells == len(
                firsts[delimiter]
            )
            if likeness.names_found or starts_with_words or is_above:
                return layout
        return delimiter, 0, [each.text for each in Heading.numbered(len(firsts[delimiter]))]

    def _sampled(self, delimiter: str) -> dict[int, list[str]]:
        return dict(split_rows("\n".join(self._sample), delimiter, False, _COMMENT))

    def _as_headings(self, line: int, delimiter: str, row: list[str] | None) -> list[str]:
        """The cells of a line. A comment, which has no `row`, may be spaced unlike the table."""
        if row is None:
            text = self._sample[line - 1]
            if not (marker := _COMMENT.match(text)):
                return []
            delimiter = delimiter if delimiter in text else " "
            row = next(split_rows(text[marker.end() :], delimiter, False), (0, []))[1]
        if delimiter == " " and not all(map(is_unit, row)):  # "x [m]" is one heading
            return re.sub(r"\0(?=[(\[])", " ", "\0".join(row)).split("\0")
        return row

    def _candidates(
        self, delimiter: str, rows: dict[int, list[str]]
    ) -> Iterator[tuple[_Likeness, tuple[str, int, list[str]]]]:
        numeric = [line for line, row in rows.items() if any(map(_DIGITS_FIRST.match, row))]
        body = [rows[line] for line in (numeric or list(rows))[-20:]]
        for line in range(1, len(self._sample) + 1):
            row = self._as_headings(line, delimiter, rows.get(line))
            filled = [cell for cell in row if cell not in MISSING]
            words = [cell for cell in filled if not _DIGITS_FIRST.match(cell)]
            if not words:
                continue
            names_found = self._names_found(row, words)
            if names_found or words == filled:
                likeness = _Likeness(
                    names_found,
                    2 * sum(fits(each, row) for each in body) >= len(body),
                    delimiter != " " and len(row) > 1,
                    len(filled),
                    not all(map(is_unit, filled)),
                    line in rows,
                    -sum(each < line for each in numeric),
                    line if numeric else -line,
                )
                yield likeness, (delimiter, line, row)

    def _names_found(self, row: list[str], words: list[str]) -> int:
        options, count = self._options, 0
        names = [*(options.columns or ()), *(options.group or ()), options.time, options.new_trip]
        asked = " ".join(filter(None, names)).casefold()
        if not any(word[:1].casefold() in asked for word in words):
            return 0
        headings = list(map(Heading.read, row))
        for name in filter(None, names):
            try:
                count += parse(name, headings) is not None
            except InputError:  # found twice, which is said once the headings are settled
                count += 1
        return count

    def _find_units(self) -> list[str]:
        """The row under the headings, if it has a unit above a number, and no number."""
        rows = self._sampled(self.delimiter)
        below = [line for line in rows if line > self.heading_line]
        if not (self.heading_line and below):
            return []
        for line in range(self.heading_line + 1, below[0] + 1):
            row = self._as_headings(line, self.delimiter, rows.get(line))
            has_numbers = any(_DIGITS_FIRST.match(cell) and not is_unit(cell) for cell in row)
            pairs = (pair for at in below[:20] for pair in zip(row, rows[at], strict=False))
            has_unit = any(is_unit(unit) and _DIGITS_FIRST.match(cell) for unit, cell in pairs)
            if has_unit and not has_numbers and (line in rows or fits(row, self.headings)):
                return row
        return []

    def columns(self, wanted: Sequence[int]) -> dict[int, Column]:
        lines, rows = array("q"), self._whole_rows()
        parts: dict[int, list[str]] = {at: [] for at in wanted}
        sample: list[str] = []
        while chunk := list(islice(rows, 1 + _CHUNK_CELLS // len(self.headings))):
            lines.extend(line for line, _ in chunk)
            for at, part in parts.items():
                cells = [row[at] for _, row in chunk]
                part.append("\0".join(cells))
                sample += cells[:: 1 if len(lines) == len(chunk) else 200]
        if not lines:
            raise InputError("the log has no rows under its headings")
        start = sum(len(each) + 1 for each in self._sample[: lines[0] - 1])
        if comments := len(re.compile(f"\n{_COMMENT.pattern}").findall(self.text, start)):
            self.notes.append(f"Left out as comments among the rows: {comments:,}.")
        self.text = ""
        # Other columns may show the mark, but free text in them must not overrule these.
        others = (cell for row in self._sampled(self.delimiter).values() for cell in row)
        mark = (
            self._options.decimal
            or decimal_mark(sample, "")
            or decimal_mark([*sample, *others], self.delimiter)
        )
        numbers = np.array(lines)
        return {
            at: Column(self.named[at], "\0".join(parts.pop(at)), numbers, mark) for at in wanted
        }

    def _whole_rows(self) -> Iterator[tuple[int, list[str]]]:
        rows, width = self.rows(), len(self.headings)
        for line, row in rows:
            if row == self._units:
                continue
            if len(row) != width:
                # A logger that is switched off leaves half a row.
                if any(self.headings[len(row) :]) and next(rows, None) is None:
                    self.notes.append(f"Row {line}, the last, is cut short and is left out.")
                    return
                self.check_width(line, row)
                row += [""] * (width - len(row))
            yield line, row
