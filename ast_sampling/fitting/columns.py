"""One column of a log, and its cells as numbers, categories or labels."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from ..core.arrays import Array, Bools, Floats, Ints
from ..core.errors import InputError
from ..problems.csv_files import Cell
from .headings import Heading

MOST_LEVELS = 8
MOST_CATEGORIES = 50
_BLANKS = ("", "-", "--", "\u2013", "NA", "N/A", "#N/A", "#NV", "<NA>", "NaN", "NaT", "null")
MISSING = frozenset(each for word in _BLANKS for each in (word, word.lower(), word.upper()))
_TRUTH = {"false": 0.0, "true": 1.0}
_MEASUREMENT = re.compile(r"[^\w\s]{0,2}\s*\d+([.,:]\d.*|\s*[%°]|\s+\S+/\S+)")


@dataclass(frozen=True)
class Column:
    """Its cells stay as they came until it is known what they are wanted for.

    Attributes:
        content: An array, or a file's cells joined by NUL, in an eighth of a list's memory.
        rows: The number that the user knows each row by.
        mark: The decimal mark, if it is known.
    """

    heading: Heading
    content: Array | str
    rows: Ints
    mark: str | None = "."

    @property
    def kind(self) -> str:
        """As NumPy has it."""
        return "U" if isinstance(self.content, str) else self.content.dtype.kind

    def cells(self) -> list[str]:
        if isinstance(self.content, str):
            return self.content.split("\0")
        return list(map(_text, self.content.tolist()))

    def fault(self, at: int, cause: str) -> InputError:
        cell = self.cells()[at]
        return InputError(
            f"row {self.rows[at]} has {cell!r:.40} for {self.heading.text!r}, {cause}"
        )

    def numbers(self) -> Floats | None:
        """NaN where a cell is missing. None if the column holds text and no number."""
        if self.kind in "biuf":
            return np.asarray(self.content, float)
        cells = self.cells()
        if (plain := _plain_numbers(cells, self.mark)) is not None:
            return plain
        number = lru_cache(10_000)(self._number)
        values, words = np.full(len(cells), np.nan), []
        for at, cell in enumerate(cells):
            try:
                value = number(cell)
            except InputError as error:
                remedy = "" if self.mark == "." else ", or state the mark with decimal"
                raise self.fault(at, f"and {error}{remedy}") from None
            if value is None:
                words.append(at)
            else:
                values[at] = value
        numbers = np.flatnonzero(~np.isnan(values))
        if not words or not len(numbers):
            return None if words else values
        if len(words) > 2 * len(numbers):
            raise self.fault(numbers[0], "which is a number among text. Give it a name")
        raise self.fault(words[0], "which is not a number. Correct it, or leave the cell empty")

    def _number(self, cell: str) -> float | None:
        if cell in MISSING:
            return np.nan
        if cell.lower().lstrip("+-") in ("inf", "infinity"):
            return np.inf
        number = _TRUTH.get(cell.lower(), Cell(cell, self.mark).number())
        return None if number is None else float(str(number))  # a huge int would overflow

    def labels(self) -> tuple[Floats, Sequence[Any]]:
        """For each cell, its place among the distinct ones, or NaN. And those."""
        if self.kind in "biufmM":
            distinct, codes = np.unique(self.content, return_inverse=True)
            return np.where(np.isnan(self.content), np.nan, codes), distinct.tolist()
        cells = self.cells()
        places = {cell: at for at, cell in enumerate(sorted(set(cells) - MISSING))}
        return np.array([places.get(cell, np.nan) for cell in cells], float), list(places)

    def values(self) -> tuple[Floats, tuple[str, ...]]:
        """Numbers, and the categories that they stand for if the column holds text."""
        if self.kind in "mMc":
            raise self.fault(0, "which is not a real number")
        if (numbers := self.numbers()) is not None:
            return numbers, ()
        codes, names = self.labels()
        for code, name in enumerate(names):
            if _MEASUREMENT.fullmatch(name):
                at = int(np.argmax(codes == code))
                raise self.fault(at, "which is not a plain number. A unit belongs in the heading")
        if len(names) > MOST_CATEGORIES:
            cause = f"one of {len(names):,} texts. Categories can be {MOST_CATEGORIES} at most"
            raise self.fault(int(np.argmax(codes >= 0)), cause)
        return codes, tuple(names)

    def refuse_bias(self, values: Floats, has_names: bool, is_kept: Bools) -> None:
        """If other columns go blank with one of its values, as a reading does in a dropout."""
        is_known = np.isfinite(values)
        kept, lost = values[is_known & is_kept], values[is_known & ~is_kept]
        if not (len(lost) and (has_names or has_few_levels(values[is_known]))):
            return
        for level, count in zip(*np.unique(lost, return_counts=True), strict=True):
            expected = len(lost) * np.mean(kept == level)
            if count > 1.3 * expected + 5 * np.sqrt(expected + 0.5):
                raise self.fault(
                    int(np.argmax((values == level) & ~is_kept)),
                    f"and a blank in another column, as have {count - 1:,} more. To leave them out "
                    "would make that value seem rarer. Fit this column on its own",
                )


def _text(cell: Any) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="replace").strip("\0 ")
    return "" if cell is None else str(cell).strip()


def _plain_numbers(cells: list[str], mark: str | None) -> Floats | None:
    """The quick way, for cells that `float` reads as `Cell` does."""
    text = "".join(cells)
    if any(sign in text for sign in ".,_" if sign != mark):
        return None
    numbers = (np.nan if cell in MISSING else float(cell.replace(",", ".")) for cell in cells)
    try:
        return np.fromiter(numbers, float, len(cells))
    except ValueError:
        return None


def has_few_levels(values: Floats) -> bool:
    return bool(np.all(values == np.round(values))) and len(np.unique(values)) <= MOST_LEVELS
