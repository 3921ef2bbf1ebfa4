"""What can be disturbed: the other road users' motion, and the ego's perception."""

import math
from collections.abc import Mapping, Sequence

from ast_sampling import Channels, Disturbance, Gaussian, Held, Markov

from ...adapter import Channel
from ..entities import Entity
from .view import Detection

DROPOUT = "sensor_dropout"
PERCEPTION = {
    "sensor_x": Channel("m", 0.0, 0.5, -3.0, 3.0, 1.0),
    "sensor_y": Channel("m", 0.0, 0.2, -1.2, 1.2, 1.0),
    "sensor_speed": Channel("m/s", 0.0, 0.3, -2.0, 2.0, 1.0),
    "sensor_lane": Channel("m", 0.0, 0.05, -0.3, 0.3, 1.0),
    "sensor_delay": Channel("s", 0.0, 0.05, -0.1, 0.5, 1.0),
}
_DRIVING = {
    "speed": Channel("m/s", 0.0, 0.7, -5.0, 5.0, 4.0),
    "lateral": Channel("m", 0.0, 0.15, -1.0, 1.0, 3.0),
}
_WALKING = {
    "speed": Channel("m/s", 0.0, 0.2, -1.0, 1.0, 2.0),
    "lateral": Channel("m", 0.0, 0.15, -1.0, 1.0, 3.0),
}
_KNOT_SECONDS = 0.5  # between the values that a default law draws
_DROPOUT_SECONDS = 0.25
_DROPOUTS = [[0.99, 0.01], [0.5, 0.5]]  # about one in 25 s, which lasts half a second
# However rough a law is, a road user can only follow it this fast.
_MOST_ACCELERATION = 4.0  # m/s²
_MOST_DRIFT = 1.5  # m/s, and at most a third of its speed


def motion_channels(label: str, entity: Entity) -> dict[str, Channel]:
    laws = _WALKING if entity.kind == "Pedestrian" else _DRIVING
    return {f"{label}_{quantity}": law for quantity, law in laws.items()}


def default_law(
    names: Sequence[str], smooth: Mapping[str, Channel], time_step: float
) -> Disturbance:
    def law(name: str) -> Disturbance:
        if name == DROPOUT:
            return Held(Markov([0, 1], _DROPOUTS), max(1, round(_DROPOUT_SECONDS / time_step)))
        unit, mean, std, low, high, memory = smooth[name]
        every = max(1, round(_KNOT_SECONDS / time_step))
        correlation = math.exp(-every * time_step / memory)
        knots = Gaussian(std, mean, low, high, autocorrelation=correlation, units=[unit])
        return Held(knots, every, "linear")

    return Channels({name: law(name) for name in names})


def disturb(entity: Entity, speed: float, lateral: float, time_step: float) -> None:
    """Lead an entity toward these departures from its script. One that stands is left standing."""
    added = entity.speed_disturbance
    if not (entity.speed or added):
        return
    most, change = 0.75 * abs(entity.scripted_speed), _MOST_ACCELERATION * time_step
    added += min(max(speed - added, -change), change)
    entity.speed_disturbance = min(max(added, -most), most)
    drift = min(abs(entity.speed) / 3, _MOST_DRIFT) * time_step
    entity.lateral_disturbance += min(max(lateral - entity.lateral_disturbance, -drift), drift)


def with_recorded(
    action: Sequence[float], recorded: Mapping[str, Sequence[float]], step: int
) -> list[float]:
    """An action, with the errors of perception that an exported failure brings for this step."""
    both = list(action)
    for column, name in enumerate([*PERCEPTION, DROPOUT], -len(PERCEPTION) - 1):
        if step < len(series := recorded.get(name, ())):
            own, more = both[column], series[step]
            both[column] = max(own, more) if name == DROPOUT else own + more
    return both


def misread(seen: Detection, dx: float, dy: float, faster: float) -> Detection:
    name, kind, x, y, heading, speed, length, width, gap, offset, span, along, across = seen
    speed = math.hypot(along + faster, across) if faster else speed
    in_lane = gap + dx, offset + dy, span, along + faster, across
    return Detection(name, kind, x + dx, y + dy, heading, speed, length, width, *in_lane)
