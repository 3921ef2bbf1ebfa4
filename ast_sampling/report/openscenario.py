"""A failure as an ASAM OpenSCENARIO 1.2 file, in which each actor follows its trajectory."""

import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ..core.arrays import Floats
from ..core.errors import InputError
from ..core.plugins import require_extra
from ..core.signals import Actor
from ..results.result import Result
from ..results.run_data import Failure
from ..results.scenario_files import failures_in_scenario, scenario_file
from .text import xml_text
from .traces import finest_poses

logger = logging.getLogger(__name__)

# The standard asks for these, and a run knows none of them. The limits never bind.
_HEIGHTS = {"car": 1.5, "truck": 3.5, "bicycle": 1.7, "pedestrian": 1.8}
_LIMITS = {"max_speed": 1000, "max_acceleration": 1000, "max_deceleration": 1000}
_PEDESTRIAN_MASS, _WHEEL_DIAMETER, _STEERING = 80, 0.6, 0.5
_AXLE = 0.3  # from a vehicle's centre to each axle, in its lengths


def scenarios_of(result: Result) -> "Scenarios":
    """A run on a scenario file is handed back as that file, by the plug-in that reads it."""
    if (failures := failures_in_scenario(result)) is not None:
        return failures
    if file := scenario_file(result):
        logger.warning("The simulator is your own, so only poses are exported, and not %s", file)
    return Scenarios(result)


class Scenarios:
    """Makes the files of one run's failures. Refuses a run that has no trajectories.

    Attributes:
        attachments: Other files that they need, by their paths from a scenario's folder.
        sources: The files that they were made from.
    """

    def __init__(self, result: Result) -> None:
        self.attachments: dict[Path, bytes] = {}
        self.sources: set[Path] = set()
        self._name, self._actors = result.problem["name"], result.signals.actors
        if not self._actors or result.signals.time_step is None:
            raise InputError(
                f"OpenSCENARIO needs actors' poses and a time step, and the run of {self._name} "
                f"has no {'time step' if self._actors else 'poses'}. Give them in the simulator's "
                "describe_signals() and run it again, or export csv, json or npz"
            )
        self._time_step = result.signals.time_step
        require_extra("openscenario", "the format openscenario", "scenariogeneration")
        from scenariogeneration import xosc

        self._xosc = xosc

    def of(self, failure: Failure) -> bytes:
        xosc, steps = self._xosc, len(failure.actions)
        entities, start = xosc.Entities(), xosc.Init()
        act = xosc.Act("replay", self._at(0))
        for name, actor in zip(_entity_names(self._actors), self._actors, strict=True):
            poses = finest_poses(actor, failure.trace, steps)
            if not np.isnan(poses).all():
                entities.add_scenario_object(name, self._entity(name, actor))
                origins = _moved(poses, -_centre_ahead(actor))
                act.add_maneuver_group(self._movement(name, origins, len(poses) // steps, start))
        if not entities.scenario_objects:
            raise InputError(
                f"the trace of episode {failure.episode} lacks the signals that the simulator's "
                "describe_signals() gives as its actors' poses"
            )
        board = xosc.StoryBoard(start, self._at(self._time(steps), "stop"))
        board.add_act(act)
        scenario = xosc.Scenario(
            f"Failure of {xml_text(self._name)} in episode {failure.episode}",
            "ast-sampling",
            xosc.ParameterDeclarations(),
            entities,
            board,
            xosc.RoadNetwork(),
            xosc.Catalog(),
            osc_minor_version=2,
        )
        ElementTree.indent(root := scenario.get_element())
        return ElementTree.tostring(root, "utf-8", xml_declaration=True)

    def _entity(self, name: str, actor: Actor) -> Any:
        xosc, height = self._xosc, _HEIGHTS[actor.kind]
        box = xosc.BoundingBox(
            actor.width, actor.length, height, _centre_ahead(actor), 0, height / 2
        )
        if actor.kind == "pedestrian":
            return xosc.Pedestrian(name, _PEDESTRIAN_MASS, xosc.PedestrianCategory.pedestrian, box)
        front, rear = (
            xosc.Axle(steering, _WHEEL_DIAMETER, actor.width, x * actor.length, _WHEEL_DIAMETER / 2)
            for steering, x in ((_STEERING, 2 * _AXLE), (0, 0))
        )
        category = getattr(xosc.VehicleCategory, actor.kind)
        return xosc.Vehicle(name, category, box, front, rear, **_LIMITS)

    def _movement(self, name: str, poses: Floats, rate: int, start: Any) -> Any:
        """The actor's entry, path and exit. One that is there from the first step joins `start`.

        There are `rate` poses a step.
        """
        xosc, steps = self._xosc, np.flatnonzero(~np.isnan(poses[:, 0])).tolist()
        places = [xosc.WorldPosition(x, y, 0, heading) for x, y, heading in poses[steps].tolist()]
        times = [self._time(step, rate) for step in steps]
        actions = {}
        if steps[0]:
            actions["enters"] = times[0], xosc.AddEntityAction(name, places[0])
        else:
            # A trace has no row for time 0, so the actor starts a row's travel short of the first.
            speed = _first_speed(poses[steps], times)
            x, y, heading = _moved(poses[:1], -speed * times[0])[0].tolist()
            at_once = xosc.TransitionDynamics(
                xosc.DynamicsShapes.step, xosc.DynamicsDimension.time, 0
            )
            start.add_init_action(name, xosc.TeleportAction(xosc.WorldPosition(x, y, 0, heading)))
            start.add_init_action(name, xosc.AbsoluteSpeedAction(speed, at_once))
        actions["moves"] = times[0], self._following(f"path of {name}", times, places)
        if steps[-1] < len(poses) - 1:
            actions["leaves"] = self._time(steps[-1] + 1, rate), xosc.DeleteEntityAction(name)
        maneuver = xosc.Maneuver(f"maneuver of {name}")
        for verb, (time, action) in actions.items():
            event = xosc.Event(f"{name} {verb}", xosc.Priority.parallel)
            event.add_action(verb, action)
            event.add_trigger(self._at(time))
            maneuver.add_event(event)
        group = xosc.ManeuverGroup(f"group of {name}")
        group.add_actor(name)
        group.add_maneuver(maneuver)
        return group

    def _following(self, name: str, times: list[float], places: list[Any]) -> Any:
        xosc = self._xosc
        if len(places) == 1:  # a polyline needs two
            return xosc.TeleportAction(places[0])
        path = xosc.Trajectory(name, closed=False)
        path.add_shape(xosc.Polyline(times, places))
        clock = xosc.ReferenceContext.absolute
        return xosc.FollowTrajectoryAction(path, xosc.FollowingMode.position, clock, 1, 0)

    def _time(self, row: int, rate: int = 1) -> float:
        return round((row + 1) * self._time_step / rate, 12)

    def _at(self, time: float, point: str = "start") -> Any:
        xosc = self._xosc
        reached = xosc.SimulationTimeCondition(time, xosc.Rule.greaterOrEqual)
        return xosc.ValueTrigger(f"at {time} s", 0, xosc.ConditionEdge.none, reached, point)


def _centre_ahead(actor: Actor) -> float:
    """From its origin, which the standard puts at the middle of a vehicle's rear axle."""
    return 0.0 if actor.kind == "pedestrian" else _AXLE * actor.length


def _moved(poses: Floats, ahead: float) -> Floats:
    x, y, heading = poses.T
    return np.column_stack([x + ahead * np.cos(heading), y + ahead * np.sin(heading), heading])


def _first_speed(poses: Floats, times: list[float]) -> float:
    """Along the first heading, so it is negative in reverse. One pose tells no speed."""
    if len(poses) < 2:
        return 0.0
    (dx, dy, _), heading = poses[1] - poses[0], poses[0, 2]
    return float(dx * np.cos(heading) + dy * np.sin(heading)) / (times[1] - times[0])


def _entity_names(actors: Sequence[Actor]) -> list[str]:
    """Distinct names, without the standard's own syntax: `$parameter` and `scope::name`."""
    names: list[str] = []
    for actor in actors:
        name = re.sub(r"^\$|::", "_", xml_text(actor.name)) or actor.kind
        while name in names:
            name += "_"
        names.append(name)
    return names
