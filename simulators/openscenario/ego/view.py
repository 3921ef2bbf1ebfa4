"""What a controller is given at each step, in metres, seconds and radians. Left is positive."""

from typing import NamedTuple


class LaneView(NamedTuple):
    """The ego's lane, which follows its route or trajectory through junctions.

    Attributes:
        offset: Of the ego's rear axle from the centre line.
        heading: Of the ego, relative to the lane.
        curvature, curvature_ahead: At the rear axle, and where it will be in half a second.
    """

    offset: float
    heading: float
    curvature: float
    curvature_ahead: float
    width: float


class Detection(NamedTuple):
    """An object that the sensor sees.

    Attributes:
        kind: "car", "truck", "bicycle", "pedestrian" or "obstacle".
        x, y, heading: Of its centre, from the middle of the ego's front bumper. x is forward.
        speed: Over the ground.
        gap: Along the lane, from the ego's front to its near end. Negative once that is passed.
        offset: Of its centre from the centre line of the ego's lane.
        span: How much room it takes across the lane.
        speed_along, speed_across: Its velocity over the ground, along the lane and across it.
    """

    name: str
    kind: str
    x: float
    y: float
    heading: float
    speed: float
    length: float
    width: float
    gap: float
    offset: float
    span: float
    speed_along: float
    speed_across: float


class View(NamedTuple):
    """The ego's own state, its lane, and the objects in sight, the nearest first.

    In reverse, all of it faces the way of travel, as do the commands. So speeds are never negative.

    Attributes:
        set_speed: The speed that the scenario asks of the ego.
        steering: The angle of the front wheels.
        x, y, heading: Of the rear axle, in the world.
    """

    time: float
    time_step: float
    speed: float
    set_speed: float
    acceleration: float
    steering: float
    x: float
    y: float
    heading: float
    length: float
    width: float
    wheelbase: float
    is_reversing: bool
    lane: LaneView
    objects: tuple[Detection, ...]

    @property
    def lead(self) -> Detection | None:
        """The nearest object ahead that is in the ego's way, or within 0.3 m of it."""
        lead = None
        for each in self.objects:
            beside = abs(each.offset - self.lane.offset) - (each.span + self.width) / 2
            if beside < 0.3 and each.x > 0 and (lead is None or each.gap < lead.gap):
                lead = each
        return lead
