"""The sentence that says what happened, against scenes whose answer is plain arithmetic."""

import numpy as np
import pytest
from toys import walk

from ast_sampling import Actor, ASTSimulator, Gaussian, Problem, Signals, search
from ast_sampling.results.incident import what_happened


class Scripted(ASTSimulator):
    """A 4 m by 2 m car drives along x from 0. It fails at `seconds`, whatever the actions."""

    def __init__(self, other, seconds, speed=10.0, time_step=0.1, extra=None):
        self.other, self.seconds, self.speed = other, seconds, speed
        self.time_step, self.extra = time_step, extra or {}

    def describe_signals(self):
        name, length, width = self.other[:3]
        car = Actor("car", "car_x", length=4, width=2, is_ego=True)
        return Signals(self.time_step, {}, [car, Actor(name, "x", "y", 0, "car", length, width)])

    def simulate(self, actions, s_0):
        times, (x, y, along, across) = (
            self.time_step * np.arange(1, len(actions) + 1),
            self.other[3:],
        )
        trace = {"car_x": self.speed * times, "x": x + along * times, "y": y + across * times}
        trace |= {name: np.full(len(times), value) for name, value in self.extra.items()}
        return round(self.seconds / self.time_step) - 1, trace


def said(problem):
    result = search(problem, "random", episodes=30, workers=0, keep=1)
    return what_happened(result.best, result)


STANDING = ("pedestrian", 1, 1, 38.0, 0, 0, 0)  # 35.5 m from the bumper


@pytest.mark.parametrize(
    ("simulator", "sentence"),
    [
        (Scripted(STANDING, 3.6), "The car hits the pedestrian at 3.6 s, at 36 km/h."),
        # By the end of the step at 4 s, the car's tail is level with them.
        (Scripted(STANDING, 4, time_step=1), "The car hits the pedestrian at 3.6 s, at 36 km/h."),
        (
            Scripted(("Van", 6, 2, 14.9, 0, 5, 0), 2),
            "The car hits Van at 2 s, at a relative speed of 18 km/h.",
        ),
        (
            Scripted(("follower", 4, 2, -13.9, 0, 15, 0), 2),
            "The car collides with the follower at 2 s, at a relative speed of 18 km/h.",
        ),
        (Scripted(STANDING, 2), "The simulator reports a failure at 2 s."),
        (
            Scripted(("pedestrian", 1, 1, 37.6, 0, 0, 0), 3.5),
            "The simulator reports a failure at 3.5 s, with the car all but touching the "
            "pedestrian.",
        ),
        (
            Scripted(STANDING, 2, extra={"impact_speed": 2.0}),
            "The car has a collision at 2 s, at a relative speed of 7.2 km/h.",
        ),
        (
            Scripted(STANDING, 3.6, extra={"impact_speed": 0.0}),
            "The simulator reports a failure at 3.6 s.",
        ),
    ],
)
def test_it_claims_only_what_the_trace_shows(simulator, sentence):
    assert said(Problem(simulator, Gaussian(std=[1.0]), horizon=40)) == sentence


def test_a_requirement_that_breaks_just_short_of_contact_is_no_collision():
    simulator = Scripted(("pedestrian", 1, 1, 37.6, 0, 0, 0), 4)
    rules = {"keeps clear": "always(x - car_x > 2.7)"}
    problem = Problem(simulator, Gaussian(std=[1.0]), horizon=40, requirements=rules)
    assert said(problem) == 'It breaks the requirement "keeps clear" at 3.5 s.'


def test_without_actors_or_a_clock():
    result = search(walk(), "random", episodes=120, workers=0)
    step = len(result.best.actions)
    assert what_happened(result.best, result) == f"The simulator reports a failure at step {step}."
