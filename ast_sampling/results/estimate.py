"""How often a problem fails, as read from its store: the figures, the verdict and the wording."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar, NamedTuple, Self

from ..core.arrays import Tree
from ..core.errors import InputError
from ..core.wording import counted
from .folders import reading
from .ranges import has_ranges
from .result import Result, read_result
from .run_data import RunData
from .store import KINDS, Store, strict
from .summary import next_steps
from .verdict import Doubt, Outcome, Verdict, exit_status_of, judge

RECORD = "estimate"
METHOD_NAMES = {
    "monte-carlo": "Plain Monte Carlo",
    "subset": "Subset simulation",
    "importance": "Importance sampling",
    "kriging": "Sampling guided by kriging",
    "log": "Replaying the log",
}
_PARTS = ("by_mode", "by_requirement", "by_severity", "wider_spread")
_VAGUE = 100  # times the estimate: with such an upper bound, that is the news
_MOST_ROWS = 8  # of a table in the summary


@dataclass(frozen=True)
class Interval:
    """An estimated `value`, with its 95% interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of_all(cls, figures: Sequence[Self]) -> Self:
        """For several seeds. Only one of them may have met a mode, so the interval holds all."""
        return cls(
            fmean(each.value for each in figures),
            min(each.low for each in figures),
            max(each.high for each in figures),
        )

    def times(self, factor: float) -> Self:
        return type(self)(self.value * factor, self.low * factor, self.high * factor)

    def __str__(self) -> str:
        if not self.value:
            return f"at most {self.high:.3g}"
        return f"{self.value:.3g} ({self.low:.3g} to {self.high:.3g})"


class Table(NamedTuple):
    """Some of an estimate's parts. A row has a name, the figures if there are any, and a note."""

    key: str
    title: str
    rows: list[tuple[str, Interval | None, str]]


@dataclass(frozen=True)
class Estimate:
    """How often a problem fails under its own disturbance. `str(estimate)` says it in plain words.

    Attributes:
        probability: That one episode fails. An error counts as a survival.
        low, high: Its 95% interval. An error counts as a failure in `high` alone.
        method: The one that gave the estimate. Never "auto".
        steps, episodes, errors, ruled_out: The totals, exploring included.
        warnings: Reasons to doubt it, in plain words.
        diagnostics: The method's own figures; see docs/estimating.md.
        assumption: What `high` rests on, or None if nothing.
        plain_high: The upper bound that assumes nothing.
        is_share: Whether only ranges vary, so that each figure is a share of them.
        has_ranges: Whether any input is a range, whose values are then taken as equally likely.
        among_valid: The probability given that an episode is not ruled out.
        by_mode, by_requirement, by_severity: Parts of the probability, by name.
        wider_spread: The probability if that channel alone were spread 20% more widely, or None.
        wider_spread_basis: How each of those was got, or why it cannot be told.
        status: "finished", "time limit" or "unfinished".
        doubt: Why no gate can pass on it, or None.
        verdict, reason: What the gate `high_below` makes of it, if there is one, and why.
        repeated_episodes: Those run beside the sample, to check that an episode repeats.
    """

    problem: str
    probability: float
    low: float
    high: float
    method: str
    steps: int
    episodes: int
    errors: int
    ruled_out: int
    warnings: list[str]
    diagnostics: dict[str, float]
    assumption: str | None = None
    plain_high: float = 1.0
    is_share: bool = False
    among_valid: Interval | None = None
    by_mode: dict[str, Interval] = field(default_factory=dict)
    by_requirement: dict[str, Interval] = field(default_factory=dict)
    by_severity: dict[str, Interval] = field(default_factory=dict)
    wider_spread: dict[str, Interval | None] = field(default_factory=dict)
    wider_spread_basis: dict[str, str] = field(default_factory=dict)
    encounters_per_hour: float | None = None
    has_ranges: bool = False
    high_below: float | None = None
    status: str = "finished"
    doubt: str | None = None
    verdict: Outcome | None = None
    reason: str | None = None
    repeated_episodes: int = field(default=0, compare=False)
    folder: Path | None = field(default=None, compare=False)
    _next_steps: list[str] = field(default_factory=list, compare=False, repr=False)
    # What `compare` needs of one that was not saved. As a field, it would be in `asdict`.
    run: ClassVar[RunData | None] = None

    @property
    def interval(self) -> Interval:
        return Interval(self.probability, self.low, self.high)

    @property
    def per_hour(self) -> Interval | None:
        """The failures an hour, if `encounters_per_hour` is given."""
        return self.interval.times(self.encounters_per_hour) if self.encounters_per_hour else None

    @property
    def exit_status(self) -> int:
        """0, unless `high_below` is set: then 1 if it is not met, and 3 for no verdict."""
        return exit_status_of([self.verdict] if self.verdict else [])

    def judged(self, verdict: Verdict, high_below: float | None) -> Self:
        outcome, reason = (verdict.outcome, verdict.reason) if high_below else (None, None)
        doubt = verdict.doubt.reason if verdict.doubt else None
        return replace(self, high_below=high_below, doubt=doubt, verdict=outcome, reason=reason)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        public = {name: value for name, value in asdict(self).items() if name[0] != "_"}
        rate, folder = self.per_hour, self.folder
        return strict(
            public | {"per_hour": rate and asdict(rate), "folder": folder and str(folder)}
        )

    def to_record(self) -> Tree:
        """The figures. The rest is read from the run, whose settings may change."""
        names = [each.name for each in fields(self)]
        values = asdict(self)
        return {name: values[name] for name in names[: names.index("encounters_per_hour")]}

    def __fspath__(self) -> str:
        if self.folder is None:
            raise InputError("this estimate was not saved; estimate with out=")
        return str(self.folder)

    def __str__(self) -> str:
        cost = f"{counted(self.steps, 'step')} in {counted(self.episodes, 'episode')}"
        first = [self.headline(), f"{METHOD_NAMES[self.method]} took {cost}.", *self.remarks()]
        paragraphs = [
            [*first, *(f"WARNING: {warning}" for warning in self.caveats())],
            *(list(_table_in_words(each)) for each in self.tables()),
            [f"{_GATE[self.verdict]}: {self.reason}".partition("\n")[0]] if self.verdict else [],
            self._next_steps,
        ]
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)

    def headline(self) -> str:
        subject, kind = f"An episode of {self.problem} fails with probability", ""
        if self.is_share:
            subject = f"The share of the ranges in which {self.problem} fails is"
            kind = " It is a probability only if all their values are equally likely."
        elif self.has_ranges:
            kind = " That takes every value in a range as equally likely."
        bound = f"{subject} at most {self.high:.4g} (the upper end of a 95% interval)."
        if not self.probability:
            return f"{bound}{kind}"
        if self.assumption is None and self.high > _VAGUE * self.probability:
            return f"{bound} The failures that were found add up to {self.probability:.2g}.{kind}"
        interval = f"95% interval: {self.low:.4g} to {self.high:.4g}"
        return f"{subject} {self.probability:.4g} ({interval}).{kind}"

    def remarks(self) -> list[str]:
        """What goes with the headline: what it assumes, and the same figure in other terms."""
        lines = [self._bound_in_words()]
        if self.ruled_out:
            lines.append(f"Ruled out, and so no failures: {counted(self.ruled_out, 'episode')}.")
            lines.append(f"Among valid episodes it is {self.among_valid or 'not known'}.")
        if rate := self.per_hour:
            exposure = f"{self.encounters_per_hour:g}"
            lines.append(f"At {exposure} encounters an hour, failures an hour: {rate}.")
        return lines

    def _bound_in_words(self) -> str:
        if self.assumption is None:
            return "The upper bound is that of counting, and assumes nothing of where it fails."
        return (
            f"The upper bound assumes {self.assumption}. "
            f"The one that assumes nothing is {self.plain_high:.3g}."
        )

    def caveats(self) -> list[str]:
        """The warnings, after any other reason why it cannot be relied on."""
        is_said = self.doubt is None or self.doubt in self.warnings
        is_said |= bool(self.errors) and self.status == "finished"
        return self.warnings if is_said else [str(self.doubt).partition("\n")[0], *self.warnings]

    def tables(self) -> list[Table]:
        """Those that have any rows."""
        titles = (
            "By mode",
            "By requirement",
            "By impact speed",
            "If one channel's spread were 20% larger",
        )
        tables = []
        for key, title in zip(_PARTS, titles, strict=True):
            notes = self.wider_spread_basis if key == "wider_spread" else {}
            rows = [(name, each, notes.get(name, "")) for name, each in getattr(self, key).items()]
            tables += [Table(key, title, rows)] if rows else []
        return tables


_GATE = {"passed": "PASSED", "failed": "FAILED", "error": "NO VERDICT", "unfinished": "NO VERDICT"}


def _table_in_words(table: Table) -> Iterator[str]:
    yield f"{table.title}:"
    told = [(name, each, note) for name, each, note in table.rows if each]
    if len(told) > _MOST_ROWS:
        told.sort(key=lambda row: -row[1].value)
    width = max((len(name) for name, _, _ in told[:_MOST_ROWS]), default=0)
    for name, each, note in told[:_MOST_ROWS]:
        yield f"  {name:{min(width, 50)}}  {each}{note and f', {note}'}"
    if len(told) > _MOST_ROWS:
        yield f"  and {len(told) - _MOST_ROWS:,} smaller ones"
    untold: dict[str, list[str]] = {}
    for name, figures, note in table.rows:
        if figures is None:
            untold.setdefault(note, []).append(name)
    for note, names in untold.items():
        more = f" and {len(names) - _MOST_ROWS:,} more" * (len(names) > _MOST_ROWS)
        yield f"  It cannot be told for {', '.join(names[:_MOST_ROWS])}{more}: {note}."


def open_estimate(folder: str | os.PathLike[str]) -> Estimate:
    """The estimate in `folder`, finished or not.

        assert open_estimate("runs/rate").high < 0.2

    This runs no code from the folder, and needs no simulator.
    """
    with Store.open(folder) as store:
        return read_estimate(store)


def read_estimate(store: Store) -> Estimate:
    return read_with_run(store)[0]


def read_with_run(store: Store) -> tuple[Estimate, Result]:
    """The estimate, and the failures, errors and history that its run has kept."""
    if (kind := store.kind) != RECORD:
        reader = "open_run" if kind == "search" else f"open_{kind}"
        raise InputError(f"{store.folder} holds {KINDS[kind]}, and no estimate. Use {reader}")
    # The run first: if it ends meanwhile, a partial answer is not taken for the finished one.
    run, record = read_result(store), store.read_one("run", RECORD)
    with reading(store.folder):
        parts = {
            key: {name: each and Interval(**each) for name, each in record[key].items()}
            for key in _PARTS
        }
        valid = record["among_valid"] and Interval(**record["among_valid"])
        estimate = Estimate(
            **record | parts | {"among_valid": valid},
            encounters_per_hour=run.settings["encounters_per_hour"],
            has_ranges=has_ranges(run.problem),
            status=run.status,
            repeated_episodes=run.repeated_episodes,
            folder=run.folder,
            _next_steps=next_steps(run) if run.folder else [],
        )
        limit = run.settings["high_below"]
        estimate = estimate.judged(judge_estimate(estimate, run, limit), limit)
        str(estimate)  # reads most fields, so that damage shows here and not in later use
    data = {each.name: getattr(run, each.name) for each in fields(RunData)}
    object.__setattr__(estimate, "run", RunData(**data))  # which, unlike a Result, pickles
    return estimate, run


def judge_estimate(
    estimate: Estimate,
    run: Result,
    high_below: float | None,
    max_errors: int | None = None,
    fault: str | None = None,
) -> Verdict:
    """The arguments after `high_below` are as for `judge`, whose doubts hold here too."""
    doubt = judge(replace(run, kind="search"), None, max_errors, fault).doubt
    # A search can vouch for a failure in a fresh simulator. A frequency rests on every episode.
    odd = run.irregularity
    is_spoilt = odd is not None and odd.cause != "noise"
    if is_spoilt:
        doubt = Doubt("error", "No verdict: an episode does not repeat", str(odd))
    elif run.status == "time limit" and not (doubt and run.errors):
        reason = "The time limit came before the budget was spent. Raise it, or resume."
        doubt = Doubt("unfinished", "No verdict yet: the estimate is not finished", reason)
    elif doubt is None and estimate.among_valid is None:
        reason = "Every episode that was drawn from the problem's own law was ruled out."
        doubt = Doubt("error", "No verdict: no valid episode was drawn", reason)
    verdict = judge_bound(estimate.interval, high_below, doubt, estimate.assumption, not is_spoilt)
    if verdict.outcome == "failed" and estimate.errors:
        return verdict._replace(reason=f"{verdict.reason} Errors count as failures in that bound.")
    if verdict.outcome == "passed" and estimate.ruled_out:
        among = f"Among the others it is {estimate.among_valid}."
        return verdict._replace(
            reason=f"{verdict.reason} Ruled-out episodes count as safe. {among}"
        )
    return verdict


def judge_bound(
    figure: Interval,
    limit: float | None,
    doubt: Doubt | None,
    assumption: str | None,
    can_trust_low: bool = True,
) -> Verdict:
    """Whether the upper end of a probability, or of a rate, is under `limit`."""
    if limit is not None and figure.low >= limit and can_trust_low:
        return Verdict("failed", f"It is {figure}, which is not under {limit:g}.", doubt)
    if doubt:
        return Verdict(doubt.outcome, doubt.reason, doubt)
    if limit is None:
        return Verdict("passed", f"It is {figure}, and no limit is set.", None)
    bound = f"The upper bound, {figure.high:.4g}, is"
    if figure.high < limit:
        resting = f" It assumes {assumption}." if assumption else ""
        return Verdict("passed", f"{bound} under {limit:g}.{resting}", None)
    advice = " A larger budget may bring it under." * (figure.value < limit)
    return Verdict("failed", f"{bound} not under {limit:g}.{advice}", None)
