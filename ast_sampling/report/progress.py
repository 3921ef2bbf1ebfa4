"""Charts of how a search went, against the steps that it had spent."""

import numpy as np

from ..results.ranges import is_inside_ranges
from ..results.result import Result
from .charts import Chart, Line

STEPS = "simulator steps"


def progress_charts(result: Result) -> list[Chart]:
    """Only those that have something to show."""
    measure, title = best_measure(result)
    titles = {
        measure: title,
        "failures": "Failures met" if result.failures else "",
        "errors": "Errors" if result.errors else "",
        "mean_return": "Mean return in training",
    }
    lines = {title: curve(result, name, "progress") for name, title in titles.items() if title}
    return [
        Chart(title, "", STEPS, result.steps, [line], may_be_log=title == titles[measure])
        for title, line in lines.items()
        if np.isfinite(line.y).any()
    ]


def best_measure(result: Result) -> tuple[str, str]:
    """The column of the progress that shows how far the search has come, and its title."""
    if result.best is None:
        return "closest_distance", "Closest distance to failing"
    if is_inside_ranges(result.best, result.problem):  # where surprise ranks nothing
        return "closest_distance", "Closest distance of a survivor"
    if result.best.surprise is None:
        return "best_return", "Return of the best failure"
    return "best_surprise", "Surprise of the best failure"


def curve(result: Result, name: str, style: str) -> Line:
    """A column of the progress, held to the end of the run."""
    rows = result.progress
    steps = [row["steps"] for row in rows] + [result.steps] * bool(rows)
    values = [row.get(name) for row in rows + rows[-1:]]
    return Line(style, np.array(steps, float), np.array(values, float), is_held=True)
