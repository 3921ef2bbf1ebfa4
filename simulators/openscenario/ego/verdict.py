"""Whether the reference driver has the controller's collision too. In doubt, it has not."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .drive import Drive, ReferenceDrive
from .reference import DANGER, FORESIGHT
from .script import Script

NOT_JUDGED = -1.0, 0.0

_OVERTIME = 10.0  # s
_TOGETHER = 0.5  # s: two collisions that are so close in time are of one encounter
# How far an ego that drives as it should may differ from the reference driver.
_FASTER = 1.0  # m/s
_CLOSER = 1.0  # m, or a tenth of the gap
_ASIDE = 0.75  # m


class Moment(NamedTuple):
    """The ego's state, and its room and time to collision to each of the others."""

    time: float
    speed: float
    offset: float
    rooms: list[float]
    times: list[float]

    @classmethod
    def of(cls, drive: Drive) -> "Moment":
        ego, tracks = drive.ego, drive.tracks
        rooms = [ego.room_ahead(each) if each.is_present else math.inf for each in tracks]
        times = [ego.time_to_collision(each) if each.is_present else math.inf for each in tracks]
        return cls(drive.player.time, abs(drive.entity.speed), ego.offset, rooms, times)


def judge(
    own: Drive,
    moments: Sequence[Moment],
    reference: ReferenceDrive,
    actions: Sequence[Sequence[float]],
    script: Callable[[], Script],
) -> tuple[float, float]:
    """The signals `avoidable` and `reference_applies`, for a drive that has just failed.

    Args:
        moments: Of that drive, from its start.
        reference: At the start of the same episode.
    """
    if own.hit is None or own.is_off_road:
        return NOT_JUDGED
    theirs = _drive_again(reference, actions, own.player.time, script)
    name, other = own.hit.name, own.tracks.index(own.hit)
    applies = float(reference.covers(name))
    is_hit_too = reference.hit is not None and reference.hit.name == name
    if not (is_hit_too and _is_one_encounter(moments, theirs, other)):
        return 1.0, applies
    since = min(reference.danger_since(name), theirs[-1].time - DANGER)
    onset = max(sum(each.time <= since for each in theirs) - 1, 0)
    if onset >= len(moments) - 1:
        return 1.0, applies
    return (
        NOT_JUDGED if _has_made_it_worse(moments[onset:], theirs[onset], other) else (0.0, applies)
    )


def _drive_again(
    reference: ReferenceDrive,
    actions: Sequence[Sequence[float]],
    failed_at: float,
    script: Callable[[], Script],
) -> list[Moment]:
    moments, last = [Moment.of(reference)], len(actions) - 1
    # What follows the failure is not part of it, so the last disturbance is held.
    for index in itertools.count():
        reference.step(actions[min(index, last)])
        moments.append(Moment.of(reference))
        if reference.hit is not None or (reference.is_over and index >= last):
            break
        # An ego that hurried has met its fate sooner than the reference driver will.
        since = reference.player.time - _OVERTIME
        if since > failed_at and since > script().contact:
            break
    return moments


def _is_one_encounter(own: Sequence[Moment], theirs: Sequence[Moment], other: int) -> bool:
    """Whether, from the first of the two collisions, the second is coming all the time."""
    first, second = sorted((own, theirs), key=len)
    # The reference driver is known to brake by then. The controller may still have had time to.
    limit = DANGER if second is own else FORESIGHT
    between = (each for each in second[len(first) - 1 :] if each.time < second[-1].time - _TOGETHER)
    return all(each.times[other] < limit for each in between)


def _has_made_it_worse(own: Sequence[Moment], theirs: Moment, other: int) -> bool:
    """`own` begins at the moment of `theirs`, when the danger arises."""
    room = theirs.rooms[other]
    if math.isfinite(room) and own[0].rooms[other] < room - max(_CLOSER, room / 10):
        return True
    return any(
        each.speed > theirs.speed + _FASTER or abs(each.offset - theirs.offset) > _ASIDE
        for each in own
    )
