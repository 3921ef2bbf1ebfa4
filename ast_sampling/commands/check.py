"""`ast-sampling check`."""

from typing import Any

from ..analysis.check import CheckOptions, check_problem
from ..analysis.defects import CheckReport
from ..core.flags import takes
from ..problems.loading import controlled, locate
from .parameters import Controller, ProblemArgument


@takes(CheckOptions.model_fields)
def check(
    problem: ProblemArgument, *, controller: Controller = None, **options: Any
) -> CheckReport:
    """Look for the mistakes that simulator adapters make. The report is true if there are none.

        report = check("walk.py:problem")
        assert report, report

    Args:
        problem: A `Problem`, a built-in name, a .toml or .xosc file, or `file.py:name`.
        controller: What drives a scenario's ego: `file.py:Name`, an FMU, a command or an object.
        episodes: How many different ones to try.
        budget: That of a search, whose time the report estimates.
        seed, workers, timeout, startup_timeout: As for `search`.
    """
    settings = CheckOptions.read(options, "option")
    settings.pool().warn_of_unused(options)
    problem = controlled(problem, controller)
    return check_problem(locate(problem, settings.pool().import_timeout).problem, settings)
