"""The function behind `ast-sampling export`."""

import logging
from pathlib import Path
from typing import Annotated

from ..campaigns.result import JOBS, is_campaign
from ..core.errors import InputError
from ..core.flags import Argument, Flag
from ..results.folders import full_path
from ..results.result import Result
from ..results.store import KINDS
from . import history_tables
from .curves import write_events
from .files import Location, Written, output_file, output_folder, whole_file
from .kinds import open_any
from .openscenario import scenarios_of

logger = logging.getLogger(__name__)

_HISTORY = {
    "csv": history_tables.write_csv,
    "json": history_tables.write_json,
    "npz": history_tables.write_npz,
}
FORMATS = ["csv", "json", "npz", "openscenario", "suite", "tensorboard", "junit"]


def export(
    folder: Annotated[Location, Argument("DIR", "a run's folder")],
    format: Annotated[str | None, Flag("FORMAT", ", ".join(FORMATS))] = None,
    *,
    out: Annotated[
        Location | None, Flag("DIR", "the file or folder to write (default: in DIR)")
    ] = None,
    history: Annotated[bool, Flag(None, "write every stored episode, as csv, json or npz")] = False,
) -> Written:
    """Write the kept failures of the run in `folder`, its estimate or its map, for another tool.

        export("runs/first", "csv", out="failures.csv")

    Args:
        format: csv, json, npz, openscenario, suite or tensorboard, or junit for an estimate.
        out: The file to write, or the folder for openscenario and tensorboard. By default it
            is in `folder`.
        history: Write every stored episode instead of the kept failures.
    """
    if (chosen := str(format).lower()) not in FORMATS:
        problem = "the format is missing" if format is None else f"unknown format {format!r}"
        raise InputError(f"{problem}. Give --format one of: {', '.join(FORMATS)}")
    folder = full_path("the run folder", folder)
    if is_campaign(folder):
        raise InputError(f"{folder} is a campaign. Export one of the runs in {folder / JOBS}")
    kind, found = open_any(folder)
    result = found if isinstance(found, Result) else found.run
    if history:
        return _write_history(result, chosen, output_file(out, folder, f"history.{chosen}"))
    if chosen not in (formats := sorted([*kind.writers, *kind.folders])):
        raise InputError(
            f"{KINDS[result.kind]} is written as {', '.join(formats)}, and not as {chosen}"
        )
    if chosen == "openscenario":
        return _write_scenarios(result, folder, out)
    if chosen == "tensorboard":
        path = output_folder(out, folder, chosen)
        return Written(path, [write_events(result, path)])
    name, write = kind.writers[chosen]
    with whole_file(file := output_file(out, folder, name)) as draft:
        write(found, draft)
    return Written(file, [file])


def _write_history(result: Result, format: str, file: Path) -> Written:
    if format not in _HISTORY:
        raise InputError(f"a history is written as {', '.join(_HISTORY)}, and not as {format}")
    if not result.history_extent.episodes:
        raise InputError(
            f"the run in {result.folder} has stored no history: it was made by ast-sampling 0.1 or "
            "with --history-mb 0, or has only just begun"
        )
    if shortfall := result.history_extent.shortfall(result.episodes):
        logger.warning("%s", shortfall)
    with whole_file(file) as draft:
        _HISTORY[format](result, draft)
    return Written(file, [file])


def _write_scenarios(result: Result, folder: Path, out: Location | None) -> Written:
    scenarios, failures = scenarios_of(result), result.best_failures
    if out is not None and (path := full_path("out", out)).suffix.lower() == ".xosc":
        files = [path]  # for the best alone
    else:
        path = output_folder(out, folder, "openscenario")
        files = [path / f"failure-{rank + 1:02}.xosc" for rank in range(len(failures))]
    contents = {file: scenarios.of(each) for file, each in zip(files, failures, strict=False)}
    for file in contents:
        if file.exists() and any(map(file.samefile, scenarios.sources)):
            raise InputError(f"out: {file} is one of the scenario's own files. Choose another name")
    attached = {files[0].parent / name: content for name, content in scenarios.attachments.items()}
    for file, content in (attached | contents).items():
        with whole_file(file) as draft:
            draft.write_bytes(content)
    return Written(path, list(contents))
