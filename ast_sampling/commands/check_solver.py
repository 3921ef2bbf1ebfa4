"""`ast-sampling check-solver`."""

import contextlib
import logging
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ..analysis.defects import CheckReport
from ..core import no_effect
from ..core.errors import InputError
from ..core.flags import Argument, Flag, takes
from ..core.options import Count, Options, Whole
from ..core.plugins import load_plugin
from ..problems.references import resolve
from ..runs import recorder
from ..runs.settings import Settings, SolverSettings
from ..runs.solver_contract import SolverContract
from ..solvers.base import Solver


class _Options(Options):
    solver_options: SolverSettings = Field(default_factory=dict)
    episodes: Annotated[Count, Field(ge=20, le=20_000), Flag("N", "the budget of each search")] = (
        400
    )
    seed: Annotated[Whole, Flag("N", "that of each search")] = 0


@takes(_Options.model_fields)
def check_solver(
    solver: Annotated[
        type[Solver] | str, Argument("SOLVER", "a solver's name, file.py:Class or module:Class")
    ],
    **options: Any,
) -> CheckReport:
    """Test a solver against the contract that budgets and resuming rely on. True if it passes.

        report = check_solver("hill_climber.py:HillClimber", episodes=100)
        assert report, report

    Args:
        solver: A subclass of `Solver`, its name, or `file.py:Class`.
        solver_options: The options to test it with.
        episodes, seed: Those of each small search.
    """
    given, kind = _Options.read(options, "option"), solver
    if isinstance(solver, str):
        kind = resolve(solver, Path.cwd())[0] if ":" in solver else load_plugin("solver", solver)
    if not (isinstance(kind, type) and issubclass(kind, Solver)):
        raise InputError(f"the solver {solver!r:.80} must be a subclass of Solver")
    settings = Settings.read(given.model_dump() | {"solver": kind.__name__, "workers": 0}, "option")
    kind.Options.read(given.solver_options, f"{kind.__name__} option").warn_of_unused(
        given.solver_options
    )
    with contextlib.ExitStack() as quiet:  # its problems are odd on purpose
        for logger in (recorder.logger, no_effect.logger):
            quiet.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        return SolverContract(kind, settings).report()
