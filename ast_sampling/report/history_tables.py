"""A run's history as CSV, JSON and NPZ, with every value exact. See docs/formats.md."""

import csv
from pathlib import Path

import numpy as np

from ..core.arrays import Tree, leaves
from ..results.result import Result
from .tables import cell, labels_of, write_record
from .text import xml_text


def write_csv(result: Result, file: Path) -> None:
    """One row for each episode."""
    table = result.history.table()
    with file.open("w", newline="", encoding="utf-8", errors="backslashreplace") as stream:
        writer = csv.writer(stream)
        writer.writerow(table)
        rows = zip(*(column.tolist() for column in table.values()), strict=True)
        writer.writerows(map(cell, row) for row in rows)


def write_json(result: Result, file: Path) -> None:
    history = result.history
    write_record(file, labels_of(result) | {"left_out": history.left_out}, "episodes", history)


def write_npz(result: Result, file: Path) -> None:
    """The table, and under `steps.` a row for each stored step."""
    history = result.history
    stored = history[history.has_steps]
    steps = {"episode": stored.indices.repeat(stored.lengths), **stored.steps()}
    arrays: Tree = labels_of(result) | {"time_step": result.signals.time_step or np.nan}
    arrays |= {"left_out": history.left_out, **history.table(), **dict(leaves(steps, "steps."))}
    with file.open("wb") as stream:  # given a name, NumPy would add a suffix to it
        np.savez_compressed(stream, **{xml_text(name): each for name, each in arrays.items()})
