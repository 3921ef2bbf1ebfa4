"""What the report shows of an estimate, and the files that it is exported to."""

import csv
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from ..core.errors import InputError
from ..results.estimate import METHOD_NAMES, Estimate, Interval, Table
from ..results.findings import Headline
from ..results.result import Result
from .charts import Axis, Chart
from .junit import Case, write_cases
from .progress import STEPS, curve
from .tables import cell, write_json

_WIDEST_SPAN = 1e6  # of a table's bars, or one tiny lower end would flatten the others


class Bar(NamedTuple):
    """An interval's place in its table's cell, in percent."""

    low: float
    value: float | None
    high: float


class EstimateView(NamedTuple):
    estimate: Estimate
    run: Result

    def headline(self) -> Headline:
        estimate = self.estimate
        measure = "share of the ranges" if estimate.is_share else "probability"
        if estimate.verdict == "failed":
            limit = estimate.high_below or 0
            standing = "not under" if estimate.low >= limit else "not shown to be under"
            return Headline("bad", f"The {measure} is {standing} {limit:g}")
        if estimate.doubt:
            return Headline("unsure", "No verdict" if estimate.verdict else "Not to be relied on")
        if estimate.verdict == "passed":
            return Headline("clear", f"The {measure} is under {estimate.high_below:g}")
        tone: Literal["unsure", "clear"] = "unsure" if estimate.warnings else "clear"
        return Headline(tone, f"{measure.capitalize()}: {estimate.interval}")

    def figures(self) -> dict[str, str]:
        estimate = self.estimate
        figures = {
            "upper bound": f"{estimate.high:.3g}",
            "bound that assumes nothing": f"{estimate.plain_high:.3g}",
        }
        if rate := estimate.per_hour:
            figures["failures an hour, at most"] = f"{rate.high:.3g}"
        counts = {"simulator steps": estimate.steps, "episodes": estimate.episodes}
        counts |= {"ruled out": estimate.ruled_out} if estimate.ruled_out else {}
        return figures | {
            name: f"{it:,}" for name, it in (counts | {"errors": estimate.errors}).items()
        }

    def method(self) -> dict[str, str]:
        figures = self.estimate.diagnostics.items()
        return {"Method": METHOD_NAMES[self.estimate.method]} | {
            name.replace("_", " ").capitalize(): f"{value:,}"
            if isinstance(value, int)
            else f"{value:.4g}"
            for name, value in figures
        }

    def convergence(self) -> list[Chart]:
        styles = {"high": "undisturbed", "low": "undisturbed", "probability": "progress"}
        lines = [curve(self.run, name, style)._replace(name=name) for name, style in styles.items()]
        lines = [line._replace(y=np.where(line.y > 0, line.y, np.nan)) for line in lines]
        if len(self.run.progress) < 2:
            return []
        title = "The estimate and its 95% interval"
        return [Chart(title, "", STEPS, self.run.steps, lines, may_be_log=True)]

    def rows_of(self, table: Table) -> list[tuple[str, Interval | None, str, Bar | None]]:
        """Under the whole estimate, to compare with."""
        whole = "as it is" if table.key == "wider_spread" else "all failures"
        return with_bars([(whole, self.estimate.interval, ""), *table.rows])


def with_bars(
    rows: list[tuple[str, Interval | None, str]],
) -> list[tuple[str, Interval | None, str, Bar | None]]:
    """On one logarithmic scale."""
    ends = [end for _, each, _ in rows if each for end in (each.low, each.high) if end > 0] or [1.0]
    axis = Axis(max(min(ends), max(ends) / _WIDEST_SPAN) / 1.5, max(ends) * 1.5, is_log=True)

    def bar(each: Interval) -> Bar:
        low, value, high = axis.place(np.array([each.low, each.value, each.high])).tolist()
        return Bar(low, value if each.value else None, high)

    return [(name, each, note, bar(each) if each else None) for name, each, note in rows]


def write_estimate_csv(view: EstimateView, file: Path) -> None:
    """A row for each figure, and then for each warning."""
    estimate = view.estimate
    assumes = f"the upper bound assumes {estimate.assumption or 'nothing'}"
    rows: list[tuple[str, str, Interval | None, str]] = [
        ("share" if estimate.is_share else "probability", "", estimate.interval, assumes),
        ("plain_high", "", Interval(np.nan, np.nan, estimate.plain_high), "it assumes nothing"),
        ("among_valid", "", estimate.among_valid, ""),
    ]
    if rate := estimate.per_hour:
        rows.append(
            ("per_hour", "", rate, f"at {estimate.encounters_per_hour:g} encounters an hour")
        )
    rows += [(table.key, *row) for table in estimate.tables() for row in table.rows]
    rows += [("warning", "", None, each) for each in estimate.caveats()]
    with file.open("w", newline="", encoding="utf-8", errors="backslashreplace") as stream:
        writer = csv.writer(stream)
        writer.writerow(["problem", "status", "figure", "name", "value", "low", "high", "note"])
        for figure, name, each, note in rows:
            ends = (each.value, each.low, each.high) if each else ("",) * 3
            writer.writerow(
                map(cell, [estimate.problem, estimate.status, figure, name, *ends, note])
            )


def write_estimate_json(view: EstimateView, file: Path) -> None:
    write_json(view.run, file, view.estimate.to_dict())


def write_estimate_junit(view: EstimateView, file: Path) -> None:
    estimate = view.estimate
    if estimate.verdict is None:
        raise InputError(
            "this estimate has no gate, so there is nothing to pass or fail. Give it one with "
            "resume --high-below, which runs no episode if it is finished"
        )
    name, message = f"high under {estimate.high_below:g}", f"{estimate.reason}\n\n{estimate}"
    case = Case(estimate.problem, name, estimate.verdict, message, view.run.seconds)
    write_cases(estimate.problem, [case], file)
