"""How each kind of run is exported."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..results.boundary import read_boundary
from ..results.estimate import read_with_run
from ..results.result import read_result
from ..results.store import Store
from ..runs.suite import write_suite
from . import estimates, maps_tables, tables

Writer = tuple[str, Callable[[Any, Path], object]]
"""A file's name by default, and the function that writes what `Kind.read` gave to it."""


class Kind(NamedTuple):
    """What `read` gives is a `Result`, or has one as its `run`.

    Attributes:
        writers: The formats of one file.
        folders: The formats of several.
    """

    read: Callable[[Store], Any]
    writers: Mapping[str, Writer]
    folders: tuple[str, ...] = ("openscenario", "tensorboard")


_BY_NAME = {
    "search": Kind(
        read_result,
        {
            "csv": ("failures.csv", tables.write_csv),
            "json": ("failures.json", tables.write_json),
            "npz": ("failures.npz", tables.write_npz),
            "suite": ("suite.json", write_suite),
        },
    ),
    "estimate": Kind(
        lambda store: estimates.EstimateView(*read_with_run(store)),
        {
            "csv": ("estimate.csv", estimates.write_estimate_csv),
            "json": ("estimate.json", estimates.write_estimate_json),
            "junit": ("junit.xml", estimates.write_estimate_junit),
            "npz": ("failures.npz", lambda view, file: tables.write_npz(view.run, file)),
            "suite": ("suite.json", lambda view, file: write_suite(view.run, file)),
        },
    ),
    "boundary": Kind(
        read_boundary,
        {name: (f"episodes.{name}", write) for name, write in maps_tables.WRITERS.items()},
        folders=(),
    ),
}


def open_any(folder: Path) -> tuple[Kind, Any]:
    with Store.open(folder) as store:
        kind = _BY_NAME[store.kind]
        return kind, kind.read(store)
