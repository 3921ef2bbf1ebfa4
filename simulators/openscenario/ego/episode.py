"""One episode: its signals, when it ends, whether it counts, and whether it was avoidable."""

import functools
import logging
from collections.abc import Callable, Sequence

from ast_sampling import worker_index

from ..player import Player
from ..recording import recorded_errors
from .channels import with_recorded
from .controllers import Decide
from .drive import ControlledDrive, ReferenceDrive, Setup
from .script import Script
from .verdict import NOT_JUDGED, Moment, judge

logger = logging.getLogger(__name__)

UNITS = {
    "distance": "m",
    "gap": "m",
    "time_to_collision": "s",
    "impact_speed": "m/s",
    "speed": "m/s",
    "acceleration": "m/s²",
    "steering": "rad",
    "lane_offset": "m",
    "off_road": "",
    "avoidable": "",
    "reference_applies": "",
}
"""The signals that a row starts with. The ego's motion follows, and then each other's."""

_UNRESOLVED = 5.0  # s: with less time to collision at the horizon, the outcome is still open
_MEETING = 100.0  # m: an ego that comes no closer to what it was to meet has not been tested


@functools.cache
def explain_ruling_out(reason: str) -> None:
    if worker_index() == 0:
        logger.warning("An episode was ruled out, as are all in which %s", reason)


class Episode:
    """Steps the controller's drive until it fails, ends or stops counting.

    Args:
        start: Makes a player of the scenario, with this episode's parameters.
        script: What that does by itself. It is asked for only where needed, since it takes a run.
        horizon: The most steps, if that is known.
    """

    def __init__(
        self,
        start: Callable[[], Player],
        script: Callable[[], Script],
        setup: Setup,
        decide: Decide,
        horizon: int | None,
    ) -> None:
        self._start, self._script, self._setup, self._horizon = start, script, setup, horizon
        self.drive = drive = ControlledDrive(start(), setup, decide)
        self._actions: list[Sequence[float]] = []
        self._recorded = recorded_errors(drive.player.values, drive.player.time_step)
        self._verdict = NOT_JUDGED
        self._moments = [Moment.of(drive)]
        self._starts_in_contact = drive.gap <= 0
        self.has_failed = self.has_ended = self.is_ruled_out = False

    def step(self, action: Sequence[float]) -> None:
        drive = self.drive
        if self._recorded:
            action = with_recorded(action, self._recorded, len(self._actions))
        self._actions.append(action)
        drive.step(action)
        self._moments.append(Moment.of(drive))
        has_crashed = drive.hit is not None or drive.is_off_road
        is_over = drive.is_over
        is_cut = len(self._actions) == self._horizon
        is_void = self._starts_in_contact or drive.is_run_into or not drive.entity.is_present
        if has_crashed or is_over or is_cut or is_void or drive.is_past_end:
            if reason := self._reason_to_rule_out(has_crashed, is_over):
                explain_ruling_out(reason)
            self.has_ended, self.is_ruled_out = True, bool(reason)
            self.has_failed = has_crashed and not reason
            if self.has_failed:
                reference = ReferenceDrive(self._start(), self._setup)
                self._verdict = judge(drive, self._moments, reference, self._actions, self._script)

    def row(self) -> list[float]:
        drive, entity = self.drive, self.drive.entity
        speed, (x, y, heading, _, _) = entity.speed, drive.ego.box
        row = [drive.distance, drive.gap, drive.time_to_collision, drive.impact_speed, abs(speed)]
        row += (-entity.acceleration if speed < 0 else entity.acceleration, drive.steering)
        row += (drive.offset, float(drive.is_off_road), *self._verdict, x, y, heading, speed)
        for track in drive.tracks:
            row += (*track.box[:3], track.entity.speed, float(track.is_present))
        return row

    def _reason_to_rule_out(self, has_crashed: bool, is_over: bool) -> str | None:
        """Why an episode that ends here is neither a failure nor a pass."""
        drive = self.drive
        if self._starts_in_contact:
            return "the ego touches another at the start"
        if not drive.entity.is_driven:
            return "the end comes before the scenario activates the ego's controller"
        if has_crashed:
            return None
        if drive.is_run_into:
            return "the ego is hit from behind, or backed into. every_contact makes that a failure"
        if drive.is_past_end and not is_over:
            return "the ego passes the road's end. Lengthen the road, or stop the scenario sooner"
        if not is_over and drive.time_to_collision < _UNRESOLVED:
            return "the horizon comes while the ego is on course to collide. Give a longer one"
        if not drive.entity.travelled:
            return "the ego never moves. The scenario or the controller must give it a speed"
        player, far = drive.player, [each.name for each in drive.tracks if each.closest > _MEETING]
        if is_over and not far and player.motions <= player.begun:
            return None  # without the run that it takes to know the script
        script, cause = self._script(), "the scenario stops" if is_over else "the horizon comes"
        if script.met in far:
            return f"{cause} before the ego is within {_MEETING:g} m of {script.met}"
        if missed := script.manoeuvres - drive.player.begun:
            name, line = min(missed)
            return f"{cause} before {name} begins its action on line {line}"
        if not is_over and drive.player.time < script.contact:
            return "the horizon comes before the scenario's encounter. Give a longer one"
        return None
