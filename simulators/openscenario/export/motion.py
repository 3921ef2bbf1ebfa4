"""Everyone's poses in a stored failure, and for a while after it, with no controller running."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ast_sampling import InputError

from ...adapter import Floats
from ..conditions import Condition
from ..document import Element
from ..ego.channels import disturb
from ..entities import Entity
from ..player import Player
from ..roads.curves import shifted

AFTERMATH = 10.0  # s for which the others go on, since another controller may meet them later
_AGREEMENT = 1e-3  # m
_JUMP = 20.0  # m/s beyond its speed, at which an entity has been put somewhere and has not driven


class Stored(NamedTuple):
    """What a run keeps of one failure. `labels` has each entity's name in signals and channels."""

    ego: str
    labels: Mapping[str, str]
    trace: Mapping[str, Floats]
    channels: Mapping[str, Floats]
    steps: int


class Motion(NamedTuple):
    """For each entity, rows of time, x, y, heading and speed, which are NaN while it is absent.

    `came_true` has the time at which each watched condition first held.
    """

    rows: dict[str, Floats]
    came_true: dict[Element, float]


def replayed(player: Player, stored: Stored, waits: bool, watched: Sequence[Element]) -> Motion:
    """Play the scenario with the ego on its stored path, and the others disturbed as they were.

    After the failure the ego goes straight on, and the last disturbance is held. An ego that
    `waits` follows the script until the scenario activates its controller.
    """
    ego, time_step, last = player.entities[stored.ego], player.time_step, stored.steps - 1
    conditions = {each: Condition(each, player.world) for each in watched}
    while player.world.last_checks:
        player.world.last_checks.pop()()
    came_true: dict[Element, float] = {}
    rows = {name: [_row(player, each)] for name, each in player.entities.items()}
    for step in range(stored.steps + math.ceil(AFTERMATH / time_step)):
        for element, condition in conditions.items():
            if condition.holds():
                came_true.setdefault(element, player.time)
        row = min(step, last)
        for name, label in stored.labels.items():
            if name != stored.ego:
                series = (stored.channels.get(f"{label}_{each}") for each in ("speed", "lateral"))
                speed, lateral = (0.0 if each is None else float(each[row]) for each in series)
                disturb(player.entities[name], speed, lateral, time_step)
        ego.is_driven = ego.is_driven or ego.controller_active or not waits
        x, y, heading, speed = _logged(stored, ego, row)
        ahead = (step - row) * time_step * speed - ego.centre_x
        ego.drive(*shifted(x, y, heading, ahead, -ego.centre_y), heading, speed)
        player.step()
        for name, entity in player.entities.items():
            rows[name].append(_row(player, entity))
            if step <= last and entity.is_present:
                _check(stored, entity, step, player.time)
    del rows[stored.ego][stored.steps + 1 :]
    return Motion({name: np.array(each) for name, each in rows.items()}, came_true)


def unbroken(rows: Floats) -> Iterator[Floats]:
    """The stretches between which an entity is absent or teleported.

    One that starts after time 0 gets a row before its first, from which it arrives at its speed.
    """
    time_step, speeds = rows[1, 0], np.maximum(abs(rows[1:, 4]), abs(rows[:-1, 4]))
    is_smooth = np.hypot(*np.diff(rows[:, 1:3], axis=0).T) <= (1.5 * speeds + _JUMP) * time_step
    for part in np.split(rows, np.flatnonzero(~is_smooth) + 1):
        time, x, y, heading, speed = part[0]
        if math.isnan(x) or (len(part) == 1 and not time):
            continue
        before = [time - time_step, *shifted(x, y, heading, -speed * time_step, 0), heading, speed]
        yield np.vstack([before, part]) if time else part


def _row(player: Player, entity: Entity) -> list[float]:
    state = [entity.x, entity.y, entity.heading, entity.speed]
    return [player.time, *(state if entity.is_present else [math.nan] * 4)]


def _logged(stored: Stored, entity: Entity, row: int) -> list[float]:
    label = stored.labels[entity.name]
    return [float(stored.trace[f"{label}_{each}"][row]) for each in ("x", "y", "heading", "speed")]


def _check(stored: Stored, entity: Entity, row: int, time: float) -> None:
    if (apart := math.dist(entity.centre, _logged(stored, entity, row)[:2])) > _AGREEMENT:
        raise InputError(
            f"the scenario no longer plays as it did in the run: at {time:g} s, {entity.name} is "
            f"{apart:.2g} m from where it was. Restore its road and catalogs, or run it again"
        )
