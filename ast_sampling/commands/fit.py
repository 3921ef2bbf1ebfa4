"""`ast-sampling fit`, and its result."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from .. import __version__
from ..core.arrays import Tree
from ..core.disturbances.base import Disturbance
from ..core.disturbances.channels import as_disturbance
from ..core.disturbances.fitted import Fitted
from ..core.errors import InputError
from ..core.flags import Argument, Flag, takes
from ..core.options import Count, Whole
from ..core.validate import MAX_HORIZON
from ..core.wording import counted
from ..fitting.diagnostics import Diagnosis, diagnose
from ..fitting.law_files import as_written, text_of
from ..fitting.learning import Learned, extremes_of, learn
from ..fitting.log import Log
from ..fitting.log_options import LogOptions
from ..fitting.log_sources import is_file, named_logs
from ..fitting.matching import matched
from ..fitting.reading import read_log
from ..problems.loading import ProblemLike
from ..problems.problem_file import holds_a_law, load_law
from ..report.files import output_file, whole_file
from ..report.fit_page import write_fit_page
from ..results.estimate import Estimate
from ..results.store import strict
from ..runs.settings import Settings
from .logged_windows import replay_windows
from .parameters import Location

_MOST_WARNINGS = 6  # in the summary


class _Options(LogOptions):
    horizon: Annotated[
        Count, Field(le=MAX_HORIZON), Flag("STEPS", "the problem's, over which sums are checked")
    ] = 100
    seed: Annotated[Whole, Flag("N", "for the draws that are set beside the log")] = 0


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """A law, and how well it fits a log. `str(fit)` says it in plain words.

    Attributes:
        disturbance: For a `Problem`, as its disturbance or its initial state.
        candidates: Each law that was tried, with its log-likelihood a step on held-out trips.
        replayed: What `replay` gave, if the command was asked for it.
    """

    disturbance: Disturbance
    log: Log
    diagnosis: Diagnosis
    candidates: list[Tree] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    replayed: Estimate | None = None

    exit_status = 0

    @property
    def warnings(self) -> list[str]:
        """What the law misses, and where the log is too short to tell."""
        return self.diagnosis.warnings

    def save(self, out: Location) -> list[Path]:
        """Write the law to a .toml file, and a page on its fit beside that."""
        file, page = _paths(out)
        if self.candidates:
            assert isinstance(self.disturbance, Fitted)
            with whole_file(file) as draft:
                draft.write_text(text_of(self.disturbance), encoding="utf-8")
        rows = [
            {
                "channels": ", ".join(each["channels"]),
                "law": each["law"] + " (chosen)" * each["is_chosen"],
                "held-out log-likelihood a step": f"{each['log_likelihood']:.4f}",
            }
            for each in self.candidates
        ]
        facts, notes = self._facts(), self.log.notes
        write_fit_page(
            page,
            title=file.stem,
            facts=facts,
            candidates=rows,
            notes=notes,
            diagnosis=self.diagnosis,
        )
        return [file, page] if self.candidates else [page]

    def replay(self, problem: ProblemLike, **options: Any) -> Estimate:
        """How often `problem` fails on the log's own windows. The options are `estimate`'s."""
        if given := options.keys() & {"budget", "episodes"}:
            raise InputError(f"every window of the log is replayed, so leave out {given.pop()}")
        return replay_windows(self.log, problem, Settings.read_for("log", options))

    def _facts(self) -> dict[str, str]:
        log, names = self.log, [name for name, _ in self.log.sources]
        size = counted(len(log.values), "event" if log.lengths.max() == 1 else "step")
        if log.lengths.max() > 1:
            size += f" of {log.time_step:g} s, or {log.hours:.3g} hours," if log.hours else ""
            size += f" in {counted(int(log.trips.max()) + 1, 'trip')}"
        shown = ", ".join(names) if len(names) < 4 else f"{names[0]} and {len(names) - 1} more"
        chosen = (each for each in self.candidates if each["is_chosen"])
        laws = {f"Law of {', '.join(each['channels'])}": each["law"] for each in chosen}
        keys = {
            f"Values of {log.names[at]}": ", ".join(f"{i} is {it}" for i, it in enumerate(own))
            for at, own in log.categories.items()
        }
        return {"Log": f"{shown}: {size}"} | laws | keys

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        log = self.log
        return strict(
            _source(log)
            | {"channels": log.names, "time_step": log.time_step, "notes": log.notes}
            | {"candidates": self.candidates, **self.diagnosis.to_dict()}
            | {"saved": list(map(str, self.files))}
            | {"replayed": self.replayed and self.replayed.to_dict()}
        )

    def __str__(self) -> str:
        facts = [f"{heading}: {text}." for heading, text in self._facts().items()]
        misses, diagnosis = self.diagnosis.misses, self.diagnosis
        verdict = "The law DOES NOT FIT the log." if misses else "No check found a miss."
        warnings = [f"WARNING: {each}" for each in misses[:_MOST_WARNINGS] + diagnosis.cautions]
        paragraphs = [[*facts, *self.log.notes], [verdict, *warnings, diagnosis.reach]]
        if self.replayed:
            paragraphs.append([str(self.replayed)])
        saved = " and ".join(os.path.relpath(each) for each in self.files)
        paragraphs.append(
            [f"Saved in {saved}" if saved else "Nothing is saved. Give out to keep it."]
        )
        return "\n\n".join(map("\n".join, paragraphs))

    def __repr__(self) -> str:
        return f"<Fit: {'; '.join(self._facts().values())}>"


@takes(_Options.model_fields)
def fit(
    logs: Annotated[Any, Argument("LOG...", "files of text, Parquet or MDF")],
    *,
    out: Annotated[
        Location | None, Flag("FILE", "the .toml file to write; a page on the fit goes beside it")
    ] = None,
    law: Annotated[
        Any, Flag("LAW", "auto, gaussian for independent steps, or a law's file to check")
    ] = "auto",
    replay: Annotated[
        ProblemLike | None, Flag("PROBLEM", "then run the log's own windows through this problem")
    ] = None,
    **options: Any,
) -> Fit:
    """Learn a law of disturbance from logs, and say how well it fits them.

        fitted = fit("drives.csv", columns=["acceleration"], time="time", out="lead.toml")
        print(fitted.disturbance, fitted.warnings)

    Args:
        logs: A file, a DataFrame, a mapping of columns or an array, or a list of those.
        columns: Each a heading, `rate(NAME)` or `A - B`. `CHANNEL=...` names it.
        time, group, new_trip: The columns of the clock, of a trip's name, and of a trip's start.
        time_unit, frame_rate, date_order, decimal: For what the file leaves in doubt.
        time_step, horizon: Those of the problem that the law is for.
        events: Each row is one occurrence of a scenario, and the law is for an initial state.
        law: "auto" picks the best. Any law, or the file of one, is only checked against the log.
        replay: A problem to run the log's own windows through.
        seed: For the draws that are set beside the log.
        out: The .toml file to write. A page on the fit goes beside it.
    """
    settings = _Options.read(options, "option")
    logs = [*logs] if isinstance(logs, Iterator) else logs
    is_learned = isinstance(law, str) and law in ("auto", "gaussian")
    if out is not None:
        sources = [Path(each).resolve() for each in named_logs(logs).values() if is_file(each)]
        if overwritten := [each for each in _paths(out) if each.resolve() in sources]:
            raise InputError(f"out: {overwritten[0]} is one of the logs")
        if is_learned and _holds_something_else(file := _paths(out)[0]):
            raise InputError(f"out: {file} exists, and is no fitted law. Choose another name")
    if is_learned:
        log = read_log(logs, settings)
        found = _fitted(
            log, learn(log, settings.horizon, settings.seed, law == "gaussian"), settings
        )
    else:
        given = load_law(law) if is_file(law) else as_disturbance(law, "law")
        log, _ = matched(read_log(logs, settings), given)
        found = Fit(given, log, diagnose(given, log, settings.horizon, settings.seed))
    if out is not None:
        found = replace(found, files=found.save(out))
    return found if replay is None else replace(found, replayed=found.replay(replay))


def _paths(out: Location) -> tuple[Path, Path]:
    file = output_file(out, Path.cwd(), "law.toml")
    if file.suffix.lower() == ".html":
        raise InputError("out names the law's file, such as law.toml. The page goes beside it")
    return file, file.with_suffix(".html")


def _holds_something_else(file: Path) -> bool:
    return file.is_file() and file.stat().st_size > 0 and not holds_a_law(file)


def _source(log: Log) -> Tree:
    sizes = {"hours": log.hours, "steps": len(log.values), "trips": int(log.trips.max()) + 1}
    return sizes | {"sha256": dict(log.sources)}


def _fitted(log: Log, learned: Learned, settings: _Options) -> Fit:
    labels: Tree = {"units": log.units, "time_step": log.time_step}
    diagnosis, logged = learned.diagnosis, extremes_of(log)
    for name, own in logged.items():
        own["misses"] = diagnosis.misses_of(name)
        own["horizon"] = settings.horizon if log.lengths.max() > 1 else None
    source = {"laws": [each.name for each in learned.chosen], **_source(log)}
    source |= {"options": settings.model_dump(exclude_defaults=True), "version": __version__}
    law = as_written(Fitted(log.names, learned.laws, **labels, source=source, logged=logged))
    candidates = [
        {
            "channels": each.channels,
            "law": each.name,
            "log_likelihood": each.score,
            "is_chosen": each in learned.chosen,
        }
        for each in learned.candidates
    ]
    return Fit(law, log, diagnosis, candidates)
