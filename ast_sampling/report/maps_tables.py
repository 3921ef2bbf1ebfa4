"""A boundary map's episodes as CSV, JSON and NPZ, with every value exact. See docs/boundary.md."""

import csv
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array, Tree
from ..results.boundary import Boundary
from .tables import cell, labels_of, write_record
from .text import xml_text


def _with_names(found: Boundary) -> dict[str, Array]:
    table = found.table()
    for parameter in found.parameters.each:
        if parameter.labels:
            places = np.searchsorted(
                parameter.levels, table[key := f"initial_state.{parameter.name}"]
            )
            table[key] = np.array(parameter.labels)[places]
    return table


def _rows(table: dict[str, Array]) -> Iterator[tuple[Any, ...]]:
    return zip(*(column.tolist() for column in table.values()), strict=True)


def write_csv(found: Boundary, file: Path) -> None:
    table = _with_names(found)
    with file.open("w", newline="", encoding="utf-8", errors="backslashreplace") as stream:
        writer = csv.writer(stream)
        writer.writerow(table)
        writer.writerows(map(cell, row) for row in _rows(table))


def write_json(found: Boundary, file: Path) -> None:
    table = _with_names(found)
    rows = (dict(zip(table, row, strict=True)) for row in _rows(table))
    write_record(file, labels_of(found.run) | {"map": found.to_dict()}, "episodes", rows)


def write_npz(found: Boundary, file: Path) -> None:
    """With numbers for names, as the simulator gets them."""
    arrays: Tree = {xml_text(name): column for name, column in found.table().items()}
    with file.open("wb") as stream:  # given a name, NumPy would add a suffix to it
        np.savez_compressed(stream, **arrays)


WRITERS: dict[str, Callable[[Boundary, Path], object]] = {
    "csv": write_csv,
    "json": write_json,
    "npz": write_npz,
}
