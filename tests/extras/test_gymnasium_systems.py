import copy
import re
import sys
from dataclasses import dataclass
from typing import NamedTuple

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from helpers import ROOT, cli, cli_json, run

from ast_sampling import Gaussian, InputError, Problem, Uniform, check, load_problem, search
from ast_simulators import GymnasiumSystem

EXAMPLE = ROOT / "examples" / "cart_pole"
NOTHING = np.empty(0)


def damp(observation):
    return [-0.5 * observation[2]]


def pendulum(channels, **arguments):
    return GymnasiumSystem("Pendulum-v1", damp, channels, **{"failure": "terminated"} | arguments)


class Echo(gymnasium.Env):
    """Shows the same nested observation, and reports the action that it got."""

    observation_space = spaces.Dict(
        grid=spaces.Box(0, 255, (2, 2), np.uint8),
        pair=spaces.Tuple([spaces.Discrete(3), spaces.Box(-1, 1, (1,))]),
    )
    action_space = spaces.Discrete(3, start=-1)

    def reset(self, seed=None, options=None):
        return {"grid": np.full((2, 2), 250, np.uint8), "pair": (1, np.zeros(1, np.float32))}, {}

    def step(self, action):
        return self.reset()[0], 0.0, False, False, {"got": action}


def test_the_example_is_safe_undisturbed_and_fails_when_searched(tmp_path):
    result = cli_json("run", f"{EXAMPLE}.toml", "--budget", "5000", cwd=tmp_path)
    assert not result["nominal_fails"]
    assert result["best"]["verified"]
    assert check(f"{EXAMPLE}.py:problem", episodes=6)
    assert "verified failure" in run([sys.executable, f"{EXAMPLE}.py"], tmp_path).stdout


def test_disturbances_are_those_of_a_loop_written_by_hand():
    actions = np.random.default_rng(0).normal([10, 0, 0], [1, 2, 0.5], (30, 3))
    system = pendulum(["env.g", "action[0]", "observation[2]"], seed=3, initial_state=["env.l"])
    _, trace = system.simulate(actions, np.array([1.2]))

    env = gymnasium.make("Pendulum-v1")
    env.unwrapped.l = 1.2
    observation, _ = env.reset(seed=3)
    for row, (gravity, push, error) in enumerate(actions):
        env.unwrapped.g = gravity
        torque = np.clip(-0.5 * (observation[2] + error) + push, -2, 2)
        observation, reward, *_ = env.step([torque])
        assert trace["observation"][row] == pytest.approx(observation, abs=1e-4)
        assert (trace["action"][row, 0], trace["reward"][row]) == pytest.approx(
            (torque, reward), abs=1e-3
        )
    assert system.describe_signals().time_step == 0.05


def test_nested_and_whole_numbered_spaces_stay_within_themselves():
    seen = []
    channels = ["observation.grid[0][1]", "observation.pair[0]", "observation.pair[1]", "action"]
    system = GymnasiumSystem(
        Echo, lambda it: seen.append(it) or 1, channels, signals={"got": "info.got"}
    )
    _, trace = system.simulate(np.array([[9.0, 2.2, 0.5, 1.0]]), NOTHING)
    assert seen[0]["grid"].tolist() == [[250, 255], [250, 250]]
    assert seen[0]["pair"] == (0, [0.5])
    assert trace["got"].tolist() == [-1]


def test_the_initial_state_can_set_the_seed_and_resets_options():
    system = pendulum(["action"], initial_state=["seed", "options.x_init"])
    expected, _ = gymnasium.make("Pendulum-v1").reset(seed=7, options={"x_init": 0.1})
    np.testing.assert_array_equal(system.reset(np.array([7, 0.1])), expected)


def test_a_state_that_becomes_a_tuple_is_set_in_every_episode_and_step():
    def push(observation):
        return 2

    channels, initial = ["env.state[1]"], ["env.state[0]"]
    car = GymnasiumSystem(
        "MountainCar-v0", push, channels, initial_state=initial, failure="terminated"
    )
    for start in (-0.6, -0.4):
        _, trace = car.simulate(np.full((3, 1), 0.01), np.array([start]))
        x = start
        for row in trace["observation"]:  # Moore's dynamics, from a speed of 0.01 at each step
            x += 0.01 + 0.001 - 0.0025 * np.cos(3 * x)
            assert row[0] == pytest.approx(x)
    problem = Problem(car, Gaussian(0.001), 5, initial_state=Uniform(-0.6, -0.4))
    assert search(problem, "random", episodes=20, workers=0).errors == 0


class Point(NamedTuple):
    x: float
    y: float


@dataclass(frozen=True)
class Body:
    place: Point


class Rigid(Echo):
    gravity = 9.8

    def __init__(self):
        self.state, self.cells = (Body(Point(0.0, 0.0)), (1.0, 2.0)), np.zeros(2, int)


def test_nested_values_that_cannot_change_are_replaced_and_put_back():
    env = Rigid()
    channels = ["env.state[0].place.y", "env.state[0].place[0]", "env.state[1][1]"]
    system = GymnasiumSystem(
        lambda: env, lambda _: 0, [*channels, "env.__class__.gravity"], failure="terminated"
    )
    system.simulate(np.array([[3.0, 4.0, 5.0, 1.6]]), NOTHING)
    assert (env.state, Rigid.gravity) == ((Body(Point(4, 3)), (1, 5)), 1.6)
    assert env.state[0].place.y == 3
    system.close()
    assert (env.state, Rigid.gravity) == (Rigid().state, 9.8)


def test_a_tuple_of_unlike_parts_is_traced_by_position():
    system = GymnasiumSystem(Echo, lambda _: 0, ["action"], failure="terminated")
    pair = system.simulate(np.zeros((2, 1)), NOTHING)[1]["observation"]["pair"]
    assert (pair["0"].tolist(), pair["1"].tolist()) == ([1, 1], [[0], [0]])


@pytest.mark.parametrize(
    ("arguments", "option"),
    [
        ({"seed": 3, "initial_state": ["seed"]}, "seed"),
        ({"options": {"low": 0}, "initial_state": ["options.low"]}, "options.low"),
        ({"units": {"observation.grid": "m", "sped": "m/s"}}, "units.sped"),
        ({"distance": "reward", "signals": {"distance": "action"}}, "signals.distance"),
        ({"initial_state": ["env.cells[0]"]}, "a fraction in env.cells[0]"),
    ],
)
def test_an_argument_with_no_effect_is_warned_of(arguments, option, caplog):
    system = GymnasiumSystem(Rigid, abs, ["action"], failure="terminated", **arguments)
    system.reset(np.full(len(system.initial_state), 0.5))
    assert [message.partition(" has no effect")[0] for message in caplog.messages] == [option]


class Integrator:
    def __init__(self):
        self.total = 0.0

    def __call__(self, observation):
        self.total += observation[2]
        return [-0.1 * self.total]


@pytest.mark.parametrize("controller", [Integrator, Integrator()])
def test_a_controllers_memory_does_not_leak_between_episodes(controller):
    system = GymnasiumSystem(
        "Pendulum-v1", controller, ["env.m"], distance=lambda it: 9 + it.reward
    )
    report = check(Problem(system, Gaussian(0.1, mean=1, low=0.5), 8), workers=0, episodes=4)
    assert report, report


def test_the_environments_own_end_is_a_survivor_unless_it_is_the_failure():
    def cart(**verdict):
        system = GymnasiumSystem("CartPole-v1", lambda _: 1, ["observation"], **verdict)
        index, trace = system.simulate(np.zeros((100, 1)), NOTHING)
        return index, len(trace["reward"])

    index, steps = cart(failure="terminated")
    assert 5 < steps == index + 1 < 15
    assert cart(failure="truncated") == (-1, steps)


def test_requirements_can_read_named_signals():
    problem = load_problem(f"{EXAMPLE}.toml").replace(requirements="always(abs(position) < 0.6)")
    result = search(problem, budget=2500, workers=0)
    assert not result.nominal_fails
    assert abs(result.best.trace["position"][-1]) >= 0.6


def test_it_renders_and_can_be_copied_after_use():
    system = GymnasiumSystem(
        "CartPole-v1",
        lambda _: 0,
        ["env.gravity"],
        failure="terminated",
        env_arguments={"render_mode": "rgb_array"},
    )
    first = system.simulate(np.full((5, 1), 3.0), NOTHING)
    assert system.render().shape == (400, 600, 3)
    np.testing.assert_equal(copy.deepcopy(system).simulate(np.full((5, 1), 3.0), NOTHING), first)
    system.close()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"env": "Pendulun-v1"}, "Did you mean: `Pendulum`"),
        ({"env": dict}, "must make a gymnasium.Env"),
        ({"env_arguments": {"gravity": 3}}, "gravity"),
        ({"controller": "me.py:act"}, 'controller = { use = "file.py:name" }'),
        ({"channels": "action"}, "must be a list of names"),
        ({"channels": ["observations[0]"]}, "Did you mean 'observation'"),
        ({"channels": ["observation[3]"]}, "not within the shape (3,)"),
        ({"channels": ["env.max_torq"]}, "Did you mean 'max_torque'"),
        ({"channels": ["env"]}, "say which value"),
        ({"failure": "info.crashed"}, "unknown name in info.crashed"),
        ({"failure": "reward < 0"}, "is not an address"),
        ({"failure": None}, "say what a failure is"),
        ({"seed": -1}, "seed must be"),
        ({"time_step": 0}, "time_step must be"),
    ],
)
def test_bad_arguments_are_refused_by_name(arguments, message):
    usual = {"env": "Pendulum-v1", "controller": damp, "channels": ["action"]}
    arguments = usual | {"failure": "terminated"} | arguments
    with pytest.raises(InputError, match=re.escape(message)):
        search(Problem(GymnasiumSystem(**arguments), Gaussian([1.0]), 5), budget=100, workers=0)


def test_an_action_needs_one_value_for_each_channel():
    with pytest.raises(InputError, match="must match in number and order"):
        search(Problem(pendulum(["action", "env.g"]), Gaussian([1.0]), 5), budget=100, workers=0)


def test_a_wrong_channel_in_a_file_is_bad_input(tmp_path):
    file = tmp_path / "case.toml"
    file.write_text(f"base = '{EXAMPLE}.toml'\nsimulator.channels = ['action', 'env.force']")
    assert "force_mag" in cli("run", file, cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize("entry_point", ["Own", "CartPoleEnv"])
def test_an_id_that_the_script_registers_reaches_the_workers(entry_point, tmp_path):
    script = f"""if True:
        import gymnasium
        from gymnasium.envs.classic_control import CartPoleEnv
        from ast_sampling import Gaussian, Problem, search
        from ast_simulators import GymnasiumSystem

        class Own(CartPoleEnv): pass
        gymnasium.register("Own-v0", entry_point={entry_point})
        system = GymnasiumSystem("Own-v0", lambda o: int(o[2] > 0), ["observation[2]"], failure="terminated")
        problem = Problem(system, Gaussian(0.05), horizon=20)
        print(*(search(problem, "random", episodes=20, workers=n).failures for n in (0, 1)))
    """  # noqa: E501
    alone, with_a_worker = run([sys.executable, "-c", script], tmp_path).stdout.split()
    assert alone == with_a_worker != "0"


def test_a_gate_on_signals_that_nothing_requires_has_no_verdict():
    system = GymnasiumSystem("Pendulum-v1", damp, ["action"], signals={"spin": "observation[2]"})
    problem = Problem(system, Gaussian(0.1), horizon=5)
    assert search(problem, episodes=20, workers=0).verdict == "error"
    required = problem.replace(requirements="always(spin < 99)")
    assert search(required, episodes=20, workers=0).verdict == "passed"


def test_a_system_is_searched_by_its_initial_state_alone():
    car = GymnasiumSystem(
        "MountainCar-v0", lambda _: 2, initial_state=["env.state[0]"], failure="terminated"
    )
    # It reaches the flag, at 0.5, in two steps only from just below it.
    best = search(Problem(car, None, 2, Uniform(0.4, 0.52)), episodes=30, workers=0).best
    assert best.verified
    assert best.initial_state[0] > 0.49
