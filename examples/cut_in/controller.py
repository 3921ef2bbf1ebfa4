"""A cruise control that follows whatever is in its lane."""

import math


class Cruise:
    def __call__(self, view):
        acceleration = min(view.set_speed - view.speed, 1.5)
        for other in view.objects:
            is_in_the_way = abs(other.offset) < 1.0
            if other.gap > 0 and is_in_the_way:
                spare = other.gap - 3 - 1.5 * view.speed
                closing = view.speed - other.speed_along
                acceleration = min(acceleration, 0.3 * spare - closing)
        turn = view.lane.curvature - 0.01 * view.lane.offset - 0.2 * view.lane.heading
        return max(acceleration, -6.0), math.atan(view.wheelbase * turn)
