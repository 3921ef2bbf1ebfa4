"""highway-env under test. docs/environments.md gives the model."""

from ast_sampling import Problem

from .simulator import Highway

__all__ = ["Highway", "cut_in"]


def cut_in() -> Problem:
    """A slower car cuts in ahead of highway-env's IDM/MOBIL driver."""
    simulator = Highway()
    return Problem(simulator, simulator.disturbance(), horizon=60, name="highway-cut-in")
