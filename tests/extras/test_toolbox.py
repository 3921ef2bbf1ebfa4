import sys
import threading

import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from helpers import ROOT, findings, run, write
from toolbox_toys import Puck, PuckReward, PuckSpaces, puck

from ast_sampling import (
    BatchSampler,
    FixedSequencePolicy,
    InputError,
    check,
    resume,
    search,
)
from ast_sampling.core.plugins import plugin_names
from ast_sampling.interop.toolbox import ASTReward, ASTSimulator, from_toolbox

LOOPS = pytest.mark.parametrize("open_loop", [True, False], ids=["open", "closed"])
LEARNERS = ("ppo", "trpo", "backward")


def play(problem, actions, **options):
    policy = FixedSequencePolicy(problem, actions)
    with BatchSampler(problem, policy, workers=0, **options) as sampler:
        return sampler.obtain_samples(0, 1)[0]


class Spaces:
    def __init__(self, action_space):
        self.action_space = action_space


@LOOPS
@pytest.mark.parametrize("solver", sorted(plugin_names("solver")))
@pytest.mark.exhaustive
def test_every_solver_finds_a_failure_with_the_toolboxs_return(solver, open_loop):
    options = {}
    if solver in LEARNERS:
        options = {"policy": "mlp", "hidden_size": 8, "batch_size": 500}
        options["loop"] = "open" if open_loop else "closed"
    problem = puck(open_loop, hole=(2.0, -1.0))
    result = search(problem, solver, episodes=130, workers=0, solver_options=options)
    best = result.best
    assert (best.verified, result.errors) == (True, 0)
    assert np.linalg.norm(best.actions.sum(axis=0) - [2, -1]) <= 1
    assert np.abs(best.actions).max() <= 1
    assert best.return_ == pytest.approx(-np.linalg.norm(best.actions[:-1], axis=1).sum())


@pytest.mark.parametrize("solver", ["auto", "cem", "cma-es"])
@pytest.mark.exhaustive
def test_the_rewards_heuristic_alone_leads_to_a_needle(solver):
    def failures(heuristic):
        problem = puck(hole=(7.0, -5.0), radius=0.05, heuristic=heuristic)
        options = {"episodes": 1500 if solver == "cem" else 400, "stop_at_first_failure": True}
        return search(problem, solver, workers=0, **options).failures

    assert failures(heuristic=1000)
    assert not failures(heuristic=0)


@LOOPS
def test_rewards_of_a_survivor_and_of_a_failure(open_loop):
    problem = puck(open_loop, hole=(3.0, 0.0), max_path_length=3)
    survivor = play(problem, [[0.6, 0.8], [-0.6, 0.2], [0.0, 3.0]])
    assert survivor["rewards"] == pytest.approx([-1, -(0.4**0.5), -15_000])
    assert survivor["distance"] == pytest.approx(-survivor["return"])
    failure = play(problem, [[1.0, 0.0], [1.0, 0.0]])
    assert failure["rewards"].tolist() == [-1, 0]
    assert (failure["failure_index"], failure["distance"]) == (1, 0)
    positions = failure["env_infos"]["trace" if open_loop else "position"]
    assert positions.tolist() == [[1, 0], [2, 0]]


class OwnWords(Puck):
    """Uses our reserved names for its own ends, and its own names for ours."""

    def get_reward_info(self):
        x = self._position[0]
        return {"distance": x, "step": self._path_length, "hit": self.is_goal(), "object": self}


class Decoding(ASTReward):
    def give_reward(self, action, **kwargs):
        info = kwargs["info"]
        assert isinstance(info["object"], OwnWords)
        flags = 100 * info["hit"] + 1000 * info["is_terminal"]
        return np.array([[info["distance"] + 10 * info["step"] + flags]])


@pytest.mark.parametrize(("open_loop", "first"), [(True, 10), (False, 11)])
def test_the_reward_gets_the_simulators_own_info_as_in_the_toolbox(open_loop, first):
    simulator = OwnWords((3.0, 0.0), open_loop=open_loop, max_path_length=3)
    problem = from_toolbox(simulator, Decoding(), PuckSpaces(), [0, 0])
    assert play(problem, [[1, 0], [1, 0]])["rewards"].tolist() == [first, 122]
    survivor, lesser = play(problem, [[1, 0]]), play(problem, [[0.5, 0]])
    assert survivor["rewards"][-1] == 1031
    assert 0 < survivor["distance"] < lesser["distance"]


@pytest.mark.parametrize("blackbox", [True, False])
def test_a_closed_loop_policy_sees_the_state_unless_it_is_a_black_box(blackbox):
    problem = puck(False, blackbox_sim_state=blackbox)
    seen = play(problem, [[0.5, 0.25]], loop="closed")["observations"][1, -2:]
    assert seen.tolist() == ([0, 0] if blackbox else [0.5, 0.25])


@pytest.mark.parametrize(("fixed", "s_0"), [(True, None), (False, None), (False, [9, 9])])
def test_an_initial_state_that_is_not_fixed_is_drawn_from_the_observation_space(fixed, s_0):
    simulator = Puck(fixed_initial_state=fixed, max_path_length=1)
    with BatchSampler(from_toolbox(simulator, PuckReward(), PuckSpaces(), s_0), workers=0) as each:
        paths = each.obtain_samples(0, 100)
    assert -0.5 <= paths.initial_states.min() < -0.45
    assert 0.2 < paths.initial_states.max() <= 0.25
    np.testing.assert_array_equal(paths.env_infos["trace"], paths.initial_states + paths.actions)


class Strict(ASTSimulator):
    def __init__(self, space, diagnostics=None):
        self.space, self.diagnostics = space, diagnostics
        super().__init__(max_path_length=2)

    def simulate(self, actions, s_0):
        assert all(self.space.contains(each.astype(self.space.dtype)) for each in actions)
        assert actions.dtype.kind == self.space.dtype.kind
        return -1, self.diagnostics

    def get_reward_info(self):
        return None


class Flat(ASTReward):
    def give_reward(self, action, **kwargs):
        return -1


@pytest.mark.parametrize(
    "space",
    [
        Box(-0.1, 0.3, (2, 3)),
        Box(np.float32([-np.inf, 2, 1, -3.4028235e38]), np.float32([np.inf, np.inf, 1, -4])),
        Box(-2, 2, (2,), int),
        Discrete(3, start=4),
        MultiDiscrete([2, 5]),
    ],
    ids=str,
)
def test_actions_lie_in_the_space_and_have_its_shape(space):
    problem = from_toolbox(Strict(space), Flat(), Spaces(space), [0])
    with BatchSampler(problem, workers=0) as sampler:
        paths = sampler.obtain_samples(0, 100)
    assert not paths.errors
    assert np.abs(paths.actions).max() < 10
    assert np.ptp(paths.actions[:, 0]) > 0.3


@pytest.mark.parametrize(
    ("diagnostics", "names"),
    [
        (None, set()),
        ("done", set()),
        ([], set()),
        ([[1], [1, 2]], set()),
        ([{"x": 1}, {"x": 2}], {"x"}),
        ({"distance": [4, 5], "total": 3}, {"own_distance"}),
    ],
)
def test_simulate_may_return_any_diagnostics(diagnostics, names):
    space = Box(-1, 1, (1,))
    path = play(from_toolbox(Strict(space, diagnostics), Flat(), Spaces(space), [0]), [[0]])
    assert (path["outcome"], path["distance"]) == ("survived", 2)
    assert path["env_infos"].keys() == names | {"reward"}


@LOOPS
def test_check_passes(open_loop):
    report = check(puck(open_loop), workers=0)
    assert report, report


def test_a_simulator_that_cannot_be_pickled_is_given_as_a_function():
    def build():
        simulator = Puck(max_path_length=10)
        simulator.lock = threading.Lock()
        return simulator

    problem = from_toolbox(build, PuckReward(), PuckSpaces(), [0, 0])
    ours, theirs = search(problem, episodes=60, workers=2), search(puck(), episodes=60, workers=0)
    assert findings(ours) == findings(theirs)


def test_resume_sees_the_wrapped_parameters():
    search(puck(), episodes=20, workers=0, out="run")
    changes = {"radius": 2.0, "heuristic": 5.0, "open_loop": False}
    for name, value in changes.items():
        with pytest.raises(InputError, match=f"{name} was"):
            resume("run", problem=puck(**{name: value}), episodes=40)
    assert resume("run", problem=puck(), episodes=40).episodes > 30


def test_resume_sees_the_wrapped_source(tmp_path):
    toys = (ROOT / "tests/extras/toolbox_toys.py").read_text()
    write(tmp_path / "wrapped.py", toys)
    script = "import wrapped, ast_sampling as a; a.{}, episodes={}, workers=0)"
    run([sys.executable, "-c", script.format("search(wrapped.puck(), out='run'", 9)], tmp_path)
    write(tmp_path / "wrapped.py", toys.replace("-10_000", "-999"))
    again = script.format("resume('run', problem=wrapped.puck()", 20)
    error = run([sys.executable, "-c", again], tmp_path, status=1).stderr
    assert "the source of wrapped.py has changed" in error


class Forgetful(Puck):
    def __init__(self):
        pass


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"simulator": object()}, "subclass of ast_sampling.interop.toolbox.ASTSimulator"),
        ({"simulator": Forgetful()}, "must call super"),
        ({"simulator": ASTSimulator()}, "open_loop=True, so it must define simulate"),
        ({"simulator": ASTSimulator(open_loop=False)}, "must define closed_loop_step"),
        ({"simulator": Puck(max_path_length=0)}, "max_path_length must be at least 1"),
        ({"reward": PuckReward}, "reward must be an instance"),
        ({"reward": ASTReward()}, "must define give_reward"),
        ({"spaces": None}, "must have an action_space"),
        ({"spaces": PuckSpaces}, "action_space must be a Box"),
        ({"spaces": Spaces(Dict())}, "action_space must be a Box"),
        ({"spaces": Spaces(Box(0, 1)), "s_0": None}, "must have an observation_space"),
        ({"s_0": ["left"]}, "s_0 must be numbers"),
    ],
)
def test_bad_input_is_named(changes, message):
    arguments = {"simulator": Puck(), "reward": PuckReward(), "spaces": PuckSpaces(), "s_0": [0, 0]}
    with pytest.raises(InputError, match=message):
        from_toolbox(**arguments | changes)


def test_the_example(tmp_path):
    output = run([sys.executable, ROOT / "examples/toolbox_wrapper.py"], tmp_path).stdout
    assert "Found a verified failure of Drone" in output
