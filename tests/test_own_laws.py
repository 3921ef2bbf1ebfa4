"""An outsider's law gets all that the built-in ones do."""

import os

import numpy as np
import pytest
from helpers import ROOT, cli_json, write
from own_laws import Drift, Laplace, LateGust, SteppedTwoLags, Tickets, TwoLags, UnitInnovations
from scipy import signal
from toys import StepWalk, Walk, walk

from ast_sampling import (
    ASTSimulator,
    BatchSampler,
    Channels,
    Disturbance,
    Gaussian,
    GaussianLSTMPolicy,
    GaussianMLPPolicy,
    InputError,
    NominalPolicy,
    Policy,
    Problem,
    StepSampler,
    check,
    estimate,
    explain,
    load_problem,
    resume,
    search,
)

# Each law, and the same as a linear filter: its numerator and denominator.
FILTERS = {
    "two lags, whole": (TwoLags(), [1], [1, -1.2, 0.5]),
    "two lags, stepped": (SteppedTwoLags(), [1], [1, -1.2, 0.5]),
    "hidden state": (Drift(), [1, -2 / 3], [1, -1]),
    "as a channel": (Channels({"a": TwoLags()}), [1], [1, -1.2, 0.5]),
}


@pytest.mark.parametrize(("law", "numerator", "denominator"), FILTERS.values(), ids=FILTERS)
class TestALawWithMemory:
    def test_it_is_the_same_open_loop_and_stepped(self, law, numerator, denominator):
        def actions(disturbance, loop):
            problem = walk(StepWalk(1e9), 12, disturbance=disturbance)
            with BatchSampler(problem, loop=loop, workers=0) as sampler:
                return sampler.obtain_samples(0, 36).actions.reshape(3, 12)

        expected = signal.lfilter(numerator, denominator, actions(Gaussian(1.0), "open"))
        for loop in ("open", "closed"):
            np.testing.assert_allclose(actions(law, loop), expected, atol=1e-12)

    def test_a_networks_draws_pass_through_it(self, law, numerator, denominator):
        problem = walk(StepWalk(1e9), 12, disturbance=law)
        with StepSampler(problem, GaussianMLPPolicy(problem), workers=0) as sampler:
            steps = sampler.obtain_samples(24)
        expected = signal.lfilter(numerator, denominator, steps.agent_infos["draw"].reshape(2, 12))
        np.testing.assert_allclose(steps.actions.reshape(2, 12), expected, atol=1e-9)

    def test_auto_finds_its_likeliest_failure(self, law, numerator, denominator):
        weights = signal.lfilter(numerator, denominator, np.ones(10))  # of each normal in the sum
        optimum = 30**2 / (weights @ weights) / 2
        best = search(walk(Walk(30), 10, disturbance=law), episodes=500, workers=0).best
        assert optimum - 1e-9 <= best.surprise < 1.03 * optimum


def test_one_action_cannot_stand_in_for_a_state():
    with pytest.raises(InputError, match="Drift has a state"):
        Drift().from_normal(np.zeros((1, 1, 1)), previous=np.ones((1, 1)))


def test_a_law_that_looks_ahead_is_not_stepped_as_another():
    class Centred(UnitInnovations):
        def from_normal(self, normals, previous=None):
            return normals - normals.mean(axis=-2, keepdims=True)

    problem = walk(StepWalk(), disturbance=Centred())
    with StepSampler(problem, workers=0) as sampler, pytest.raises(InputError, match="a step at a"):
        sampler.obtain_samples(5)
    assert search(problem, "ga", episodes=200, workers=0).errors == 0  # which runs whole episodes


def test_a_law_with_a_weight_for_each_step_is_stepped_as_itself():
    class Weighted(UnitInnovations):
        def from_normal(self, normals, previous=None):
            return normals * np.array([[1], [2], [3]])

    policy = NominalPolicy(walk(horizon=3, disturbance=Weighted()))
    assert Policy.unroll(policy, np.ones((1, 3))).actions.ravel().tolist() == [1, 2, 3]


def test_an_infinite_action_is_an_error_and_no_failure():
    result = search(walk(Walk(1000), 8, disturbance=Laplace()), "cem", episodes=1000, workers=0)
    assert (result.failures, result.verdict) == (0, "error")
    assert "NaN or infinite" in next(iter(result.saved_errors.values())).message


def test_a_subclass_of_a_built_in_law_is_stepped_and_bounded_as_itself():
    class Summed(Gaussian):
        def from_normal(self, normals, previous=None):
            return normals.cumsum(axis=-2)

    law, previous, state = Summed(1.0, low=-1, high=1), None, None
    for _ in range(3):
        previous, state = law.next_actions(np.ones((1, 1)), previous, state)
    assert previous.item() == 3
    assert law.search_coordinates(3)[0].high > 100


def test_a_law_needs_one_of_the_two_forms():
    members = {name: getattr(UnitInnovations, name) for name in Disturbance.__abstractmethods__}
    with pytest.raises(TypeError, match="must define next_actions or from_normal"):
        type("Formless", (Disturbance,), members)(np.zeros(1), np.ones(1), None, None)


@pytest.mark.parametrize(
    ("law", "horizon", "limit", "optimum"),
    [
        (UnitInnovations(), 1, 6, 18),
        (UnitInnovations(), 1, 60, 1800),
        (Laplace(), 1, 20, 20),
        (LateGust(), 3, 7, 24.5),
        (Channels({"own": UnitInnovations(), "ours": Gaussian(1.0)}), 1, 6, 18),
    ],
    ids=lambda each: type(each).__name__ if isinstance(each, Disturbance) else None,
)
def test_auto_reaches_as_far_as_the_law_does(law, horizon, limit, optimum):
    result = search(walk(Walk(limit), horizon, disturbance=law), episodes=600, workers=0)
    assert result.errors == 0
    assert optimum - 1e-9 <= result.best.surprise < 1.02 * optimum


def test_auto_reaches_as_far_in_the_initial_state():
    problem = walk(Walk(6), 1, disturbance=Gaussian(1e-3), initial_state=UnitInnovations())
    assert search(problem, episodes=300, workers=0).best.surprise == pytest.approx(18, rel=0.02)


class Lottery(ASTSimulator):
    """Fails once three tickets have ended in a 7."""

    def simulate(self, actions, s_0):
        wins = np.cumsum(actions[:, 0] % 10 == 7)
        trace = {"log_probability": np.full(len(wins), -np.log(1000)), "distance": 3 - wins}
        return (int(wins.searchsorted(3)) if wins[-1] >= 3 else -1), trace


def test_any_law_without_a_density_is_treated_as_seeds_are():
    problem = Problem(Lottery(), Tickets(), horizon=3)
    result = search(problem, episodes=1500, workers=0, out="run")
    assert result.best.surprise is None
    assert result.best.log_likelihood == pytest.approx(-3 * np.log(1000))
    assert result.undisturbed_trace == {}
    assert explain("run", problem=problem).modes[0].causes == []
    answer = estimate(problem, episodes=20_000, workers=0)
    assert answer.low < 1e-3 < answer.high < 4 * answer.low
    with pytest.raises(InputError, match="cannot search seeds"):
        search(problem, "cem")
    with pytest.raises(InputError, match="Tickets must be the whole disturbance"):
        Problem(Lottery(), {"ticket": Tickets()}, horizon=3)


def test_a_problem_file_names_a_law_by_its_file_and_notices_a_change_to_it(tmp_path):
    source = write(tmp_path / "my_laws.py", (ROOT / "tests/own_laws.py").read_text())
    text = 'base = "walk1d"\n[disturbance]\ntype = "my_laws.py:Laplace"\nspread = 2\n'
    file = write(tmp_path / "own.toml", text)
    assert load_problem(file).disturbance.spread == 2
    search(file, "random", episodes=10, workers=0, out="run")
    source.write_text(source.read_text().replace("scale=self.spread", "scale=2 * self.spread"))
    with pytest.raises(InputError, match=r"my_laws\.py has changed"):
        resume("run", episodes=20)


@pytest.mark.slow
def test_a_law_plugs_in_by_entry_point(tmp_path):
    write(tmp_path / "site/own-1.dist-info/METADATA", "Name: own\nVersion: 1\n")
    entry = "[ast_sampling.laws]\nown-laplace = own_laws:Laplace\n"
    write(tmp_path / "site/own-1.dist-info/entry_points.txt", entry)
    write(tmp_path / "own.toml", 'base = "walk1d"\ndisturbance.step.type = "own-laplace"')
    path = os.pathsep.join([str(tmp_path / "site"), str(ROOT / "tests")])
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": path}}
    assert "own-laplace" in cli_json("list", "laws", **options)["laws"]
    best = cli_json("run", "own.toml", "--budget", "5k", **options)["best"]
    assert best["surprise"] == pytest.approx(10, rel=0.02)  # the sum of the steps' sizes


class OneLag(UnitInnovations):
    """Written for release 0.1, with an attribute that a method of that name would clash with."""

    step = 0.9

    def from_normal(self, normals, previous=None):
        actions = np.empty_like(normals)
        for row in range(normals.shape[-2]):
            previous = normals[..., row, :] + (0 if previous is None else self.step * previous)
            actions[..., row, :] = previous
        return actions


def test_a_law_goes_on_from_the_action_that_a_policy_really_took():
    class Capped(NominalPolicy):
        def act(self, observations, previous, state, noise):
            actions, state, infos = super().act(observations, previous, state, noise)
            return actions.clip(max=1), state, infos

    policy = Capped(walk(horizon=4, disturbance=OneLag()))
    actions = Policy.unroll(policy, np.array([[5.0, 0, 0, 0]])).actions
    np.testing.assert_allclose(actions.ravel(), [1, 0.9, 0.81, 0.729])


def test_a_policy_may_still_act_on_its_networks_draw():
    class Doubled(GaussianLSTMPolicy):
        def act(self, observations, previous, state, noise):
            infos, state = self.draw(observations, state, noise)
            return 2 * infos["draw"], state, infos

    inputs = Doubled(walk(horizon=3)).unroll(np.ones((1, 3)))
    np.testing.assert_allclose(inputs.actions, 2, atol=0.1)


def test_either_form_may_call_its_parents():
    class Stepping(Gaussian):
        def next_actions(self, normals, previous, state):
            return super().next_actions(2 * normals, previous, state)

    class Whole(Drift):
        def from_normal(self, normals, previous=None):
            return super().from_normal(2 * normals, previous)

    np.testing.assert_allclose(Stepping(3.0).from_normal(np.ones((1, 2, 1))), 6)
    first, state = Whole().next_actions(np.ones((1, 1)), None, None)
    second, _ = Whole().next_actions(np.ones((1, 1)), first, state)
    assert (first.item(), second.item()) == pytest.approx((2, 2 + 2 / 3))


def test_check_says_that_it_does_not_test_a_law():
    assert "check-law" in str(check(walk(disturbance=Laplace()), workers=0))
    assert "check-law" not in str(check(walk(), workers=0))
