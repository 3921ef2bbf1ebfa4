"""Rewards from actors' poses, against values worked out by hand, and their sums."""

import math

import numpy as np
import pytest
from helpers import findings
from toys import Recording, Walk, walk

from ast_rewards import RSS, Dissimilarity, ImpactSeverity, Surprise, TimeToCollision
from ast_sampling import (
    Actor,
    ASTSimulator,
    BatchSampler,
    Gaussian,
    InputError,
    Problem,
    Signals,
    load_problem,
    resume,
    search,
)

TIME = 0.1 * np.arange(1, 41)


class Scripted(ASTSimulator):
    """Two cars of 4 by 2 m, that follow given tracks; one far away; and one that is not there."""

    def __init__(self, ego, other, heading=0.0, fails_at=-1):
        self.ego, self.other, self.heading, self.fails_at = ego, other, heading, fails_at

    def describe_signals(self):
        size = {"length": 4, "width": 2}
        ego = Actor("ego", "ego.x", "ego.y", is_ego=True, **size)
        other = Actor("other", "other[0]", "other[1]", self.heading, **size)
        gone = Actor("gone", 20, present=0)
        return Signals(0.1, actors=[gone, Actor("parked", 0, 500), ego, other])

    def simulate(self, actions, s_0):
        ego, other = (track + 0j * TIME for track in (self.ego, self.other))
        trace = {"ego": {"x": ego.real, "y": ego.imag}, "other": np.c_[other.real, other.imag]}
        return self.fails_at, trace


def rewards_of(reward, *script, **more):
    problem = Problem(Scripted(*script, **more), Gaussian(1.0), len(TIME), reward=reward)
    with BatchSampler(problem, workers=0) as sampler:
        path = sampler.obtain_samples(0)[0]
    assert not path["rewards"][:-1].any()
    return path["rewards"][-1]


@pytest.mark.parametrize(
    ("ego", "other", "heading", "seconds"),
    [
        (10 * TIME, 54 + 5 * TIME, 0, 6),  # 30 m are left at the end, closing at 5 m/s
        (10 * TIME, 54 + 3j + 5 * TIME, 0, 10),  # in the next lane
        (10 * TIME, 54 + 12 * TIME, 0, 10),  # drawing away
        (10 * TIME, 63 + 1j * (5 * TIME - 30), math.pi / 2, 2),  # crossing, and there at 6 s
        (10 * TIME, 63 + 1j * (5 * TIME - 60), math.pi / 2, 10),  # crossing well behind the ego
    ],
)
def test_time_to_collision(ego, other, heading, seconds):
    assert rewards_of(TimeToCollision(), ego, other, heading) == pytest.approx(-seconds)
    assert rewards_of(TimeToCollision(), ego, other, heading, fails_at=39) == 0


def test_impact_severity_is_the_relative_speed_at_the_failure():
    script = 12 * TIME, 27 + 5j * (TIME - 2), math.pi / 2
    assert rewards_of(ImpactSeverity(), *script, fails_at=19) == pytest.approx(13)
    assert rewards_of(ImpactSeverity(), *script) == 0


@pytest.mark.parametrize(
    ("ego", "other", "fails_at", "blame"),
    [
        (10 * TIME, 34, 29, 1),  # drives into a parked car
        (0, 10 * TIME - 34, 29, 0),  # is hit from behind
        (20 * TIME - 2.5 * TIME**2, 34, 19, 0),  # brakes at 5 m/s² all along, to no avail
        (20 * TIME - 1.5 * TIME**2, 38, 19, 1),  # brakes at only 3 m/s²
        (10 * TIME + 1j * TIME, 10 * TIME + 5j, 29, 1),  # drifts into its neighbour
        (10 * TIME, 10 * TIME + 1j * (5 - TIME), 29, 0),  # the neighbour drifts into it
    ],
)
def test_rss_blames_the_ego_only_for_an_improper_response(ego, other, fails_at, blame):
    assert rewards_of(RSS(), ego, other, fails_at=fails_at) == pytest.approx(blame)


def test_rss_counts_from_the_safe_distance_and_the_response_time():
    # At 10 m/s the safe gap is 5 + 0.25 + 11² / 8 = 20.375 m, so danger begins at 1.0 s. The ego
    # must brake from 1.5 s on, and does so in the steps that end from 2.1 s to the failure at 3 s.
    ego = 10 * TIME - 5 * np.maximum(TIME - 2, 0) * (TIME - 1.9) / 2
    assert rewards_of(RSS(), ego, 34 - 0.1, fails_at=19) == 1
    assert rewards_of(RSS(), ego, 34 - 0.1, fails_at=24) == pytest.approx(6 / 11)


def braking_from(start, speed, braking):
    """The ego's track if it keeps `speed` until the time `start`, and then brakes."""
    return 0.1 * np.cumsum(np.maximum(speed - braking * np.maximum(TIME - start, 0), 0))


@pytest.mark.parametrize(
    ("reward", "first_duty"),
    [
        # Each needs 7.5 + 0.25 + 16² / 8 = 39.75 m to stop. The gap of 100 - 30 t is below 79.5 m
        # from 0.7 s, so the ego must brake from 1.2 s.
        (RSS(), 12),
        # In its own lane it needs 7.75 + 16² / 6 = 50.42 m, and 90.17 m are passed at 0.4 s.
        (RSS(correct_lane_braking=3), 9),
    ],
)
def test_rss_head_on_leaves_room_for_both_to_stop(reward, first_duty):
    def blame(start):
        return rewards_of(reward, braking_from(start, 15, 4.5), 104 - 15 * TIME, math.pi, 34)

    assert blame((first_duty - 1) / 10) == 0
    assert blame(first_duty / 10) == pytest.approx(1 / (36 - first_duty))
    assert blame(2.0) == pytest.approx((21 - first_duty) / (36 - first_duty))


def test_rss_asks_less_braking_in_the_correct_lane_only_against_oncoming_traffic():
    ego, lenient = braking_from(0, 15, 3.5), RSS(correct_lane_braking=3)
    assert rewards_of(RSS(), ego, 54 - 15 * TIME, math.pi, 18) == 1
    assert rewards_of(lenient, ego, 54 - 15 * TIME, math.pi, 18) == 0
    assert rewards_of(lenient, ego, 25, 0, 18) == 1


@pytest.mark.parametrize(
    ("ego", "other", "blame"),
    [
        (0, 34 - 10 * TIME, 0),  # stands, and is hit head-on
        (-10 * TIME, -34, 1),  # reverses into a parked car
        (-5 * TIME, 5 * TIME - 34, 1),  # reverses into one that follows it
        (-5 * TIME, 19 - 10 * TIME, 0),  # backs away from an oncoming car
        (10 * TIME, 64 - 10 * TIME + 1j * np.minimum(9 - 2.4 * TIME, 4), 0),  # which swerves late
    ],
)
def test_rss_blames_the_ego_only_for_its_own_motion_towards_the_other(ego, other, blame):
    assert rewards_of(RSS(), ego, other, fails_at=29) == blame


def test_rewards_compose_by_weights_in_either_form():
    def sample(reward):
        problem = load_problem("crosswalk-easy").replace(reward=reward)
        with BatchSampler(problem, workers=0) as sampler:
            return sampler.obtain_samples(0, 100).rewards

    total = sample(0.5 * (Surprise() + Recording() * 2) + -3 * TimeToCollision())
    expected = 0.5 * sample(Surprise()) + sample(Recording()) - 3 * sample(TimeToCollision())
    np.testing.assert_allclose(total, expected)
    with pytest.raises(InputError, match="weight must be finite"):
        Surprise() * math.nan


@pytest.mark.slow
def test_a_weight_on_severity_finds_a_harder_crash():
    def impact(weight):
        reward = Surprise() + weight * ImpactSeverity()
        problem = load_problem("crosswalk-easy").replace(reward=reward)
        return search(problem, budget=125_000, workers=0).best.trace["car_speed"][-1]

    assert impact(100) > impact(0) + 3


def test_a_simulator_without_actors_is_refused_before_the_search():
    with pytest.raises(InputError, match="needs the simulator's describe_signals"):
        search(walk(reward=Surprise() + RSS()))


def test_dissimilarity_guides_to_both_modes_and_is_not_stored():
    def share_upwards(reward):
        ends = []

        class Spy(Walk):
            def simulate(self, actions, s_0):
                index, x = super().simulate(actions, s_0)
                ends.extend(x[index:][:1] if index >= 0 else ())
                return index, x

        result = search(walk(Spy, reward=reward), "ga", episodes=1500, workers=0)
        assert all(each.return_ == pytest.approx(-each.surprise) for each in result.best_failures)
        return np.mean(np.array(ends[len(ends) // 2 :]) > 0)

    assert abs(share_upwards(Surprise()) - 0.5) > 0.3
    assert abs(share_upwards(Surprise() + 100 * Dissimilarity(scale=5)) - 0.5) < 0.2


@pytest.mark.slow
def test_a_guided_search_is_the_same_with_workers_and_after_an_interruption(monkeypatch):
    def interrupt(progress):
        if progress.tally.episodes > 450:
            raise KeyboardInterrupt

    problem = walk(reward=Surprise() + 10 * Dissimilarity())
    monkeypatch.setattr("ast_sampling.runs.recorder.CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        search(problem, "cem", episodes=900, workers=0, out="run", on_progress=interrupt)
    whole = search(problem, "cem", episodes=900, workers=0)
    assert findings(resume("run", problem=problem, workers=2)) == findings(whole)


def test_a_task_cannot_change_the_clock_that_a_reward_has_read():
    problem = load_problem("crosswalk-easy").replace(reward=ImpactSeverity())
    with BatchSampler(problem, workers=0) as sampler:
        sampler.set_simulator_parameters({"braking": 5.0})
        sampler.obtain_samples(0)
        sampler.set_simulator_parameters({"dt": 0.2})
        with pytest.raises(InputError, match="time step"):
            sampler.obtain_samples(0)


def test_a_reward_given_to_search_is_pointed_to_the_problem():
    with pytest.raises(InputError, match=r"^reward goes in problem\.replace.*takes a name"):
        search("crosswalk-easy", reward=Surprise() + ImpactSeverity())
