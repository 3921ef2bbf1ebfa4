"""SUMO under test, through libsumo. docs/environments.md gives the model."""

from pathlib import Path

from ast_sampling import Problem

from .simulator import Sumo

__all__ = ["Sumo", "crossing"]


def crossing() -> Problem:
    """SUMO's driver follows a car past a crossing where a pedestrian is about to wait."""
    config = Path(__file__).with_name("data") / "crossing.sumocfg"
    simulator = Sumo(config, "ego", vehicles=["lead"], pedestrians=["pedestrian"])
    return Problem(simulator, simulator.disturbance(), horizon=50, name="sumo-crossing")
