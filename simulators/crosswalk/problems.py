"""The three crosswalk benchmarks."""

from ast_sampling import Problem

from .simulator import Crosswalk


def easy() -> Problem:
    """A car and a pedestrian who starts 2 m from its path."""
    return _crosswalk("crosswalk-easy", pedestrian_y=-2.0, dt=0.1, horizon=50)


def medium() -> Problem:
    """A car and a pedestrian who starts 6 m from its path."""
    return _crosswalk("crosswalk-medium", pedestrian_y=-6.0, dt=0.1, horizon=50)


def hard() -> Problem:
    """The medium crosswalk in steps half as long."""
    return _crosswalk("crosswalk-hard", pedestrian_y=-6.0, dt=0.05, horizon=100)


def _crosswalk(name: str, pedestrian_y: float, dt: float, horizon: int) -> Problem:
    simulator = Crosswalk(dt)
    initial_state = [0.0, pedestrian_y, 1.0, 11.17, -35.0]
    return Problem(simulator, simulator.disturbance(), horizon, initial_state, name=name)
