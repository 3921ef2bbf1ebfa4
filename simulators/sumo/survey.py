"""One undisturbed run of a scenario, to learn when the ego enters and what there is to draw."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ast_sampling import InputError, Lane, one_of

from .network import Network
from .road_users import Key, RoadUser
from .scenario import Scenario
from .traffic import present

_LONGEST_WAIT = 3600.0
_DRAWN_AROUND_ROUTE = 50.0


@dataclass(frozen=True)
class Survey:
    start_time: float
    first_seen: dict[str, RoadUser]
    lanes: list[Lane]
    network: Network
    unchecked: list[str]
    """The junctions on the ego's route at which SUMO has no collisions."""


def is_over(sumo: Any) -> bool:
    return 0 <= sumo.simulation.getEndTime() <= sumo.simulation.getTime()


def survey(scenario: Scenario, named: Mapping[str, Key]) -> Survey:
    sumo = scenario.load()
    deadline = sumo.simulation.getTime() + _LONGEST_WAIT
    first_seen: dict[str, RoadUser] = {}
    met: dict[Key, Any] = {}
    start_time, lanes, network, unchecked = math.nan, [], Network(sumo), []
    while len(first_seen) < len(named):
        try:
            sumo.simulationStep()
        except (sumo.TraCIException, sumo.FatalTraCIError) as error:  # routes are read as it goes
            raise InputError(f"SUMO cannot run {scenario.path.name}: {error}") from None
        met |= (here := present(sumo))
        for name, key in named.items():
            if key in here and name not in first_seen:
                first_seen[name] = key[0](sumo, network, key[1])
                if name == "ego":
                    start_time, lanes = sumo.simulation.getTime(), _lanes_near(sumo, key[1])
                    passed = map(sumo.edge.getToJunction, sumo.vehicle.getRoute(key[1])[:-1])
                    unchecked = list(filter(network.is_unchecked, passed))
        is_empty = not sumo.simulation.getMinExpectedNumber()
        if is_empty or is_over(sumo) or sumo.simulation.getTime() > deadline:
            break
    for kind, identifier in named.values():
        what = f"{kind.__name__.lower()} in the first hour of {scenario.path.name}:"
        one_of(what, identifier, [each for its_kind, each in met if its_kind is kind])
    return Survey(start_time, first_seen, lanes, network, unchecked)


def _lanes_near(sumo: Any, vehicle: str) -> list[Lane]:
    route = [sumo.lane.getShape(f"{edge}_0") for edge in sumo.vehicle.getRoute(vehicle)]
    points = np.concatenate(route)
    low, high = points.min(axis=0) - _DRAWN_AROUND_ROUTE, points.max(axis=0) + _DRAWN_AROUND_ROUTE
    lanes = []
    for lane in sumo.lane.getIDList():
        shape = np.array(sumo.lane.getShape(lane))
        is_near = (shape.max(axis=0) > low).all() and (shape.min(axis=0) < high).all()
        if (
            is_near
            and np.ptp(shape, axis=0).any()
            and sumo.lane.getAllowed(lane) != ("pedestrian",)
        ):
            lanes.append(Lane(shape.tolist(), sumo.lane.getWidth(lane)))
    return lanes
