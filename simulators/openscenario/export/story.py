"""The XML of a story that replays recorded motion. It is valid in OpenSCENARIO 1.0 to 1.3."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from lxml.builder import E

from ...adapter import Floats
from ..document import as_text
from ..recording import REPLAY_EGO
from .motion import unbroken

STORY = "AST_Replay"
_EARLY = 1e-4  # s: version 1.0 has no greaterOrEqual
_EXACT = 1e-9  # a vertex that is this close to the line between its neighbours adds nothing


def story(rows: dict[str, Floats], ego: str, placed: set[str], minor_version: int) -> Any:
    """Each entity follows its `rows`. Those that are `placed` are in the scene after <Init>."""
    act = E.Act(name=f"{STORY}_Act")
    for number, (name, own) in enumerate(rows.items()):
        prefix = f"{STORY}_{number}"
        events = [
            E.Event(
                *(E.Action(each, name=f"{prefix}_{i}_{k}") for k, each in enumerate(actions)),
                E.StartTrigger(E.ConditionGroup(at(time), *[replaying(True)] * (name == ego))),
                name=f"{prefix}_{i}",
                priority="parallel",
            )
            for i, (time, actions) in enumerate(_events(name, own, name in placed, minor_version))
        ]
        if events:
            actors = E.Actors(E.EntityRef(entityRef=name), selectTriggeringEntities="false")
            maneuver = E.Maneuver(*events, name=f"{prefix}_Maneuver")
            act.append(E.ManeuverGroup(actors, maneuver, name=prefix, maximumExecutionCount="1"))
    act.append(E.StartTrigger(E.ConditionGroup(at(0))))
    return E.Story(act, name=STORY)


def at(time: float) -> Any:
    test = E.SimulationTimeCondition(value=as_text(round(time - _EARLY, 9)), rule="greaterThan")
    return _condition(f"From {time:g} s", test)


def replaying(is_so: bool) -> Any:
    test = E.ParameterCondition(parameterRef=REPLAY_EGO, value=as_text(is_so), rule="equalTo")
    return _condition(REPLAY_EGO, test)


def _condition(name: str, test: Any) -> Any:
    return E.Condition(E.ByValueCondition(test), name=name, delay="0", conditionEdge="none")


def _events(
    name: str, rows: Floats, is_present: bool, minor_version: int
) -> Iterator[tuple[float, list[Any]]]:
    def entity_action(inner: Any) -> Any:
        return E.GlobalAction(E.EntityAction(inner, entityRef=name))

    until = 0.0
    for part in unbroken(rows):
        start = float(part[0, 0])
        if is_present and start > until + _EARLY:
            yield until, [entity_action(E.DeleteEntityAction())]
            is_present = False
        enters = [] if is_present else [entity_action(E.AddEntityAction(_position(part[0])))]
        yield start, [*enters, *map(E.PrivateAction, _following(name, part, minor_version))]
        is_present, until = True, float(part[-1, 0])
    if is_present and np.isnan(rows[-1, 1]):
        yield until, [entity_action(E.DeleteEntityAction())]


def _following(name: str, part: Floats, minor_version: int) -> list[Any]:
    if np.ptp(part[:, 1:4], axis=0).max() <= _EXACT:  # a polyline with no length has no direction
        at_once = E.SpeedActionDynamics(dynamicsShape="step", dynamicsDimension="time", value="0")
        stop = E.SpeedAction(at_once, E.SpeedActionTarget(E.AbsoluteTargetSpeed(value="0")))
        return [E.TeleportAction(_position(part[0])), E.LongitudinalAction(stop)]
    bends = abs(np.diff(part[:, 1:4], 2, axis=0)).max(axis=1, initial=0) > _EXACT
    vertices = [
        E.Vertex(_position(row), time=as_text(round(float(row[0]), 9)))
        for row in part[[True, *bends, True]]
    ]
    path = E.Trajectory(E.Shape(E.Polyline(*vertices)), name=f"Path of {name}", closed="false")
    action = E.FollowTrajectoryAction(
        E.TrajectoryRef(path) if minor_version else path,
        E.TimeReference(E.Timing(domainAbsoluteRelative="absolute", scale="1", offset="0")),
        E.TrajectoryFollowingMode(followingMode="position"),
    )
    return [E.RoutingAction(action)]


def _position(row: Floats) -> Any:
    x, y, heading = map(as_text, row[1:4].tolist())
    return E.Position(E.WorldPosition(x=x, y=y, h=heading))
