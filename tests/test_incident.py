"""The sentence that says what happened, against scenes whose answer is plain arithmetic."""

from dataclasses import replace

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
        (Scripted(STANDING, 4, time_step=1), "The car hits the pedestrian at 3.55 s, at 36 km/h."),
        (
            Scripted(("Van", 6, 2, 14.9, 0, 5, 0), 2),
            "The car hits Van at 2 s, at a relative speed of 18 km/h.",
        ),
        (
            Scripted(("follower", 4, 2, -13.9, 0, 15, 0), 2),
            "The car collides with the follower at 2 s, at a relative speed of 18 km/h.",
        ),
        # Slower than the car, but it drives into the car's side.
        (
            Scripted(("van", 2, 2, 20, -16.6, 0, 7.5), 2),
            "The car collides with the van at 2 s, at a relative speed of 45 km/h.",
        ),
        # Faster than the car, but it crosses in front, and the car drives into its side.
        (
            Scripted(("van", 2, 6, 22.5, -48, 0, 24), 2),
            "The car hits the van at 2 s, at a relative speed of 94 km/h.",
        ),
        # They touch at 0.5 s, which a trace that begins at 1 s cannot show.
        (
            Scripted(("lead", 4, 2, 5, 0, 8, 0), 1, time_step=1),
            "The car collides with the lead at 1 s.",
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


class Ring(Scripted):
    """On a ring road of 200 m, where x starts again from 0."""

    def simulate(self, actions, s_0):
        index, trace = super().simulate(actions, s_0)
        return index, trace | {name: trace[name] % 200 for name in ("car_x", "x")}


def best_of(simulator):
    result = search(Problem(simulator, Gaussian(1.0), 20), "random", episodes=5, workers=0)
    return what_happened(result.best, result), result.best.impact_speed


@pytest.mark.parametrize("seconds", [4.5, 5, 5.5, 10])  # the lead wraps at 5 s, and the car at 10
def test_a_position_that_wraps_round_hits_nothing_on_its_way(seconds):
    lead = Ring(("lead", 4, 2, 100, 0, 20, 0), seconds, speed=20.0, time_step=0.5)
    assert best_of(lead) == (f"The simulator reports a failure at {seconds:g} s.", None)


def test_a_collision_just_after_a_wrap_has_its_true_speed():
    # The lead wraps before 6 s and the car before 7 s. It gains 10 m/s on a gap of 74 m.
    lead = Ring(("lead", 4, 2, 78, 0, 20, 0), 8, speed=30.0, time_step=1.0)
    words, speed = best_of(lead)
    assert words == "The car hits the lead at 7.4 s, at a relative speed of 36 km/h."
    assert speed == pytest.approx(10)


def test_a_trailer_that_always_overlaps_is_not_hit():
    towed = Scripted(("trailer", 8, 2, -5, 0, 10, 0), 1.5)
    assert best_of(towed) == ("The simulator reports a failure at 1.5 s.", None)


def test_positions_in_feet_give_a_speed_in_feet():
    class InFeet(Scripted):
        def describe_signals(self):
            return replace(super().describe_signals(), units={"car_x": "ft", "x": "ft"})

    words, _ = best_of(InFeet(("wall", 1, 1, 12, 0, 0, 0), 1))
    assert words == "The car hits the wall at 1 s, at an impact speed of 10 ft/s."


class Crowded(Scripted):
    """With several others, each given as `Scripted` takes its one."""

    def describe_signals(self):
        car = Actor("car", "car_x", length=4, width=2, is_ego=True)
        others = [Actor(it[0], f"{it[0]}_x", f"{it[0]}_y", 0, "car", *it[1:3]) for it in self.other]
        return Signals(self.time_step, {}, [car, *others])

    def simulate(self, actions, s_0):
        trace = {}
        for other in self.other:
            index, own = Scripted(other, self.seconds, 10.0, self.time_step).simulate(actions, s_0)
            trace |= {"car_x": own["car_x"], f"{other[0]}_x": own["x"], f"{other[0]}_y": own["y"]}
        return index, trace


TRUCK = ("truck", 4, 2, 23.8, 0, 0, 0)  # 19.8 m from the bumper


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("other", "sentence"),
    [
        (
            ("child", 1, 1, 20.7, 0, 0, 0),
            "The car hits the child at 1.82 s, at 36 km/h, and touches the truck in the same step.",
        ),
        (
            ("cyclist", 1, 1, 11.6, 0, 5, 0),
            "The car hits the truck at 1.98 s, at 36 km/h, and touches the cyclist in the same "
            "step.",
        ),
        # It passes 0.1 m away at a relative 30 m/s, which is not the speed of the impact.
        (("oncoming", 4, 2, 60, 2.1, -20, 0), "The car hits the truck at 1.98 s, at 36 km/h."),
    ],
)
def test_of_several_in_one_step_none_that_is_touched_is_left_out(other, sentence, order):
    words, speed = best_of(Crowded([TRUCK, other][::order], 2, time_step=0.2))
    assert (words, speed) == (sentence, pytest.approx(10))
