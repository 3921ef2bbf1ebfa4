"""Expected values are the outputs of ast-toolbox 2020.9.1.7, in data/crosswalk_traces.json."""

import json

import numpy as np
import pytest
from helpers import ROOT

from ast_sampling import BatchSampler, FixedSequencePolicy, InputError, Problem, search
from ast_simulators import Crosswalk

TRACES = json.loads((ROOT / "tests/data/crosswalk_traces.json").read_text())
WAYS = [{"route": route} for route in ("batch", "paths", "episode", "stepwise")]
WAYS += [{"loop": "closed"}, {"loop": "closed-hidden"}]


@pytest.mark.parametrize("way", WAYS, ids=str)
def test_it_matches_the_toolbox(way):
    for trace in TRACES:
        simulator, actions = Crosswalk(dt=trace["dt"]), trace["actions"]
        problem = Problem(
            simulator, simulator.disturbance(), len(actions), trace["initial_state"], "mahalanobis"
        )
        with BatchSampler(
            problem, FixedSequencePolicy(problem, actions), workers=0, **way
        ) as sampler:
            path = sampler.obtain_samples(0, batch_size=1)[0]
        assert path["failure_index"] == trace["failure_index"]
        assert path["rewards"].sum() == pytest.approx(trace["mahalanobis_return"], rel=1e-9)
        final = {name: path["env_infos"][name][-1] for name in trace["final"]}
        assert final == pytest.approx(trace["final"], rel=1e-9)


def test_the_toolboxs_tutorial_is_reported_as_failing_undisturbed(caplog):
    simulator = Crosswalk()
    problem = Problem(simulator, simulator.disturbance(), 50, [0, -4, 1, 11.17, -35])
    result = search(problem, "random", budget=1000, workers=0)
    assert (result.nominal_fails, result.first_failure_step) == (True, 30)
    assert (result.best.failure_index, result.best.surprise) == (29, 0)
    assert "no disturbance" in caplog.text
    assert "no disturbance" in str(result)


@pytest.mark.parametrize("place", [0, 1])
def test_a_pedestrian_far_from_the_road_changes_nothing(place):
    for trace in TRACES:
        people, actions = [trace["initial_state"][:3]], [np.array(trace["actions"])]
        people.insert(place, [0, -500, 0])
        actions.insert(place, np.zeros_like(actions[0]))
        s_0 = np.concatenate([*people, trace["initial_state"][3:]])
        index, signals = Crosswalk(trace["dt"], pedestrians=2).simulate(np.hstack(actions), s_0)
        assert index == trace["failure_index"]
        assert signals["car_x"][-1] == pytest.approx(trace["final"]["car_x"], rel=1e-9)


def test_the_driver_follows_the_nearest_pedestrian_in_the_road():
    _, alone = Crosswalk().simulate(np.zeros((50, 6)), [0, 0, 0, 11.17, -35])
    _, both = Crosswalk(pedestrians=2).simulate(np.zeros((50, 12)), [30, 0, 0, 0, 0, 0, 11.17, -35])
    np.testing.assert_array_equal(both["car_x"], alone["car_x"])


def test_wrong_shapes_never_reach_the_kernel():
    with pytest.raises(InputError, match="6 channels"):
        Crosswalk().simulate(np.zeros((50, 2)), [0, -6, 1, 11.17, -35])
    with pytest.raises(InputError, match="5 values"):
        Crosswalk().simulate(np.zeros((50, 6)), [0, -6])
