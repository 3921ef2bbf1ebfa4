"""How each kind of run is shown and exported."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..results.boundary import read_boundary
from ..results.estimate import read_with_run
from ..results.explanation import open_explanation
from ..results.result import Result, read_result
from ..results.store import Store
from ..runs.suite import write_suite
from . import estimates, maps, maps_tables, tables
from .modes import modes_of
from .progress import progress_charts

Writer = tuple[str, Callable[[Any, Path], object]]
"""A file's name by default, and the function that writes what `Kind.read` gave to it."""


class Kind(NamedTuple):
    """What `read` gives is a `Result`, or has one as its `run`.

    Attributes:
        values: Those of its `template`.
        writers: The formats of one file.
        folders: The formats of several.
    """

    read: Callable[[Store], Any]
    template: str
    values: Callable[[Any], dict[str, Any]]
    writers: Mapping[str, Writer]
    folders: tuple[str, ...] = ("openscenario", "tensorboard")


def _kept_failures(result: Result) -> dict[str, Any]:
    explanation = open_explanation(result)
    return {"result": result, "explanation": explanation, "modes": modes_of(result, explanation)}


_BY_NAME = {
    "search": Kind(
        read_result,
        "run.html",
        lambda result: _kept_failures(result) | {"progress": progress_charts(result)},
        {
            "csv": ("failures.csv", tables.write_csv),
            "json": ("failures.json", tables.write_json),
            "npz": ("failures.npz", tables.write_npz),
            "suite": ("suite.json", write_suite),
        },
    ),
    "estimate": Kind(
        lambda store: estimates.EstimateView(*read_with_run(store)),
        "estimate.html",
        lambda view: _kept_failures(view.run) | {"view": view, "estimate": view.estimate},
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
        "boundary.html",
        maps.page_values,
        {name: (f"episodes.{name}", write) for name, write in maps_tables.WRITERS.items()},
        folders=(),
    ),
}


def open_any(folder: Path) -> tuple[Kind, Any]:
    with Store.open(folder) as store:
        kind = _BY_NAME[store.kind]
        return kind, kind.read(store)
