"""Plays OpenSCENARIO files on OpenDRIVE roads, with a controller driving the ego."""

from .ego.cruise import CruiseControl, keep_lane
from .ego.sensor import Sensor
from .ego.vehicle import Vehicle
from .ego.view import Detection, LaneView, View
from .simulator import AVOIDABLE, OpenScenario

__all__ = [
    "AVOIDABLE",
    "CruiseControl",
    "Detection",
    "LaneView",
    "OpenScenario",
    "Sensor",
    "Vehicle",
    "View",
    "keep_lane",
]
