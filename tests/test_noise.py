"""A noisy simulator is noticed and measured, and its best failure recurs."""

from pathlib import Path

import numpy as np
import pytest
from helpers import findings, interrupt_after
from scipy.stats import norm

from ast_sampling import (
    ASTSimulator,
    Gaussian,
    Interrupted,
    Problem,
    Solver,
    assert_no_failure,
    compare,
    explain,
    export,
    replay,
    resume,
    search,
    write_report,
)
from ast_sampling.runs import recorder, searching

slow = pytest.mark.slow
LEAST = 9**2 / 4 / 2  # the surprise of four equal steps that add up to 9


class Crane(ASTSimulator):
    """Fails if the wind in steps 3 to 6, and some noise, add up to `limit`. Or else by a fluke."""

    def __init__(self, noise=0.0, flukes=0.0, limit=9.0, seed=0):
        self.noise, self.flukes, self.limit = noise, flukes, limit
        self.rng = np.random.default_rng(seed)

    def draw(self, count):
        return self.rng.normal(size=count), self.rng.random(count)

    def simulate_batch(self, actions, s_0):
        normals, uniforms = self.draw(len(actions))
        swing = actions[:, 2:6, 0].sum(axis=1) + self.noise * normals
        fails = (swing >= self.limit) | (uniforms < self.flukes)
        return np.where(fails, 7, -1), {"distance": np.maximum(self.limit - swing, 0)}


def crane(*arguments, channels=1, **options):
    return Problem(Crane(*arguments, **options), Gaussian(np.ones(channels)), horizon=8)


def true_rate(failure, noise):
    return norm.cdf(failure.actions[2:6, 0].sum(), loc=9, scale=noise)


class Sweep(Solver):
    """Tries the right shape at sizes from `low` to `high` times the least that fails."""

    low, high = 0.95, 1.15
    heard = []  # noqa: RUF012

    def iterate(self, evaluate, rng):
        for _ in range(100):  # so that no checkpoint comes between the batches
            Sweep.heard.append(evaluate.noise)
            sizes = rng.uniform(self.low, self.high, (evaluate.batch or 5, 1))
            evaluate(2.25 * sizes * np.array([0, 0, 1, 1, 1, 1, 0, 0]))


@pytest.fixture(autouse=True)
def sweep_is_a_solver(monkeypatch):
    load = searching.load_plugin
    monkeypatch.setattr(Sweep, "heard", [])
    monkeypatch.setattr(
        searching, "load_plugin", lambda *name: Sweep if name[1] == "sweep" else load(*name)
    )


def sweep(problem, episodes=300, **options):
    return search(problem, "sweep", episodes=episodes, workers=0, **options)


@pytest.mark.parametrize(("episodes", "checks"), [(30, 2), (100, 3), (300, 4)])
def test_a_steady_simulator_pays_next_to_nothing(episodes, checks):
    result = sweep(crane(), episodes)
    assert result.history.is_replay.sum() == checks + len(result.best_failures)
    assert (result.noise, set(Sweep.heard), result.best.rate) == (0, {0}, 1)


def test_the_solver_knows_the_noise_from_the_start():
    result = sweep(crane(0.1, limit=100), 700, fail_if_found=True)
    assert set(Sweep.heard) == {result.noise} != {0}
    assert (result.irregularity.cause, result.exit_status) == ("noise", 0)
    assert result.judged > 665  # nothing is held back for a failure that never comes


def test_the_noise_is_measured_without_bias():
    results = [sweep(crane(0.1, limit=100, seed=seed), 200, seed=seed) for seed in range(10)]
    variances = [each.to_dict()["noise"] ** 2 for each in results]
    assert 0.6 < np.mean(variances) / 0.1**2 < 1.5  # chi-squared, with 40 degrees of freedom


@pytest.mark.parametrize(
    ("episodes", "batch", "seeds"),
    [
        (300, None, 2),
        *(pytest.param(*each, 12, marks=slow) for each in [(300, None), (100, None), (320, 32)]),
    ],
)
def test_the_best_failure_recurs_and_is_nearly_the_likeliest_that_does(episodes, batch, seeds):
    results = [
        sweep(crane(0.1, seed=seed), episodes, batch=batch, seed=seed) for seed in range(seeds)
    ]
    bests = [each.best for each in results]
    rates = [true_rate(each, 0.1) for each in bests]
    assert min(rates) >= 0.5
    assert np.median([each.surprise for each in bests]) < 1.06 * LEAST
    assert np.mean([each.rate for each in bests]) == pytest.approx(np.mean(rates), abs=0.1)
    for result in results:
        assert result.best.verified
        assert result.history.is_replay.sum() <= 0.16 * episodes >= 0.16 * result.episodes


def test_a_lucky_failure_is_scaled_up_and_its_rate_is_stated(monkeypatch):
    monkeypatch.setattr(Sweep, "high", 0.995)
    result = sweep(crane(0.1), out="run")
    history, best = result.history, result.best
    assert history.surprises[~history.is_replay].max() < LEAST < best.surprise < 1.1 * LEAST
    assert result.to_dict()["best"]["rate"] == best.recurrences / best.replays
    words = f"{best.recurrences} of {best.replays} replays, a rate of {best.rate:.0%}"
    assert words in str(result)
    assert words in Path(write_report("run")).read_text(encoding="utf-8")
    # Nothing that recurs half the time is this likely, but something did fail.
    with pytest.raises(AssertionError, match="an unverified failure"):
        assert_no_failure(crane(0.1), surprise_below=LEAST, solver="sweep", episodes=300, workers=0)


def test_flukes_are_repeated_during_the_search_and_crowd_nothing_out(monkeypatch):
    monkeypatch.setattr(Sweep, "low", 0.1)
    result = sweep(crane(flukes=0.04), 1000, keep=3)
    history = result.history
    assert ((history.outcomes == "failed") & (history.surprises < LEAST)).sum() > 20
    assert history.is_replay[100:850].sum() > 20
    assert result.best.verified
    assert LEAST <= result.best.surprise < 1.06 * LEAST


class Saturated(Crane):
    """Far from failing, only a signal shows the noise."""

    def simulate_batch(self, actions, s_0):
        indices, info = super().simulate_batch(actions, s_0)
        room = np.tile(info["distance"][:, None], 8)
        return indices, {"distance": info["distance"].clip(max=5), "room": room}


def test_noise_that_the_undisturbed_distance_hides_is_allowed_for():
    result = sweep(Problem(Saturated(0.1), Gaussian(1.0), horizon=8), 100)
    assert result.best.replays >= 3
    assert true_rate(result.best, 0.1) >= 0.5


def test_a_recurrence_or_two_do_not_verify_where_others_missed(monkeypatch):
    monkeypatch.setattr(Sweep, "high", 1.0)
    kept = sweep(crane(0.3), 45, keep=8).best_failures  # too few episodes for the early check
    assert {each.recurrences for each in kept} == {0, 1}
    assert not any(each.verified for each in kept)


def test_batches_of_repeats_are_few(monkeypatch):
    sizes, repeat = [], searching.Evaluator.repeat_paths

    def counting(evaluate, inputs, *fresh):
        sizes.append(len(inputs))
        return repeat(evaluate, inputs, *fresh)

    monkeypatch.setattr(searching.Evaluator, "repeat_paths", counting)
    assert sweep(crane(0.1), 320, batch=32).best.verified
    assert len(sizes) == 4  # to notice the noise, to measure it, to probe and to count


DRAWN = Path("drawn")


class Scripted(Crane):
    """Its noise depends only on how many episodes have run, in any process."""

    def draw(self, count):
        with DRAWN.open("a") as file:
            first = file.tell()
            file.write("." * count)
        rng = np.random.default_rng(0)
        return rng.normal(size=1000)[first:][:count], rng.random(1000)[first:][:count]


@pytest.mark.parametrize(
    "episode", [150, *(pytest.param(each, marks=slow) for each in (2, 270, 293))]
)
def test_a_resumed_search_repeats_the_same_episodes(episode, monkeypatch):
    monkeypatch.setattr(recorder, "CHECKPOINT_SECONDS", 0)
    problem = Problem(Scripted(0.1), Gaussian(1.0), horizon=8)
    whole = sweep(problem)
    DRAWN.unlink()
    with pytest.raises(Interrupted):
        sweep(problem, out="run", on_progress=interrupt_after(8 * episode))
    Sweep.heard.clear()
    assert findings(resume("run", problem=problem)) == findings(whole)
    assert set(Sweep.heard) <= {whole.noise}


def test_an_extended_search_knows_the_noise():
    first = sweep(crane(0.1), 100, out="run")
    Sweep.heard.clear()
    second = resume("run", problem=crane(0.1), episodes=300)
    assert set(Sweep.heard) == {first.noise} != {0}
    assert true_rate(second.best, 0.1) >= 0.5


def test_a_suite_tries_a_noisy_failure_more_than_once():
    result = sweep(crane(0.1), 100, keep=1, out="run")
    export("run", "suite", out="suite.json")
    seldom = crane(0.1, limit=result.best.actions[2:6].sum() + 0.01)  # just under half the time
    for stored in ("run", "suite.json"):
        report = replay(stored, problem=seldom, workers=0)
        assert report.exit_status == 1
        assert 0 < report.paths[result.best.episode]["recurrences"] < 8
        assert replay(stored, problem=crane(0.1, limit=11), workers=0).exit_status == 0


def test_a_fluke_neither_raises_an_alarm_nor_hides_one(monkeypatch):
    monkeypatch.setattr(Sweep, "low", 0.1)
    old, again = (sweep(crane(0.01, 0.02, seed=seed), seed=seed) for seed in (1, 2))
    worse = sweep(crane(0.01, 0.02, limit=7), seed=1)
    assert [
        compare(*pair).scenarios[0].change for pair in [(old, again), (again, old), (old, worse)]
    ] == ["same", "same", "likelier"]


@slow
@pytest.mark.parametrize(("noise", "flukes"), [(0.1, 0), (0.3, 0), (0, 0.01)])
def test_explain_names_no_cause_that_is_noise(noise, flukes):
    problem = crane(noise, flukes, channels=3)
    search(problem, "cma-es", episodes=400, keep=4, workers=0, out="run")
    (mode,) = explain("run", problem=problem).modes
    assert np.argwhere(mode.simplified.actions).tolist() == [[step, 0] for step in range(2, 6)]
    assert true_rate(mode.simplified, noise or 1e-9) >= 0.5
    assert mode.simplified.surprise < (1.05 + noise) * LEAST


class Descent(Sweep):
    """Its failures get likelier, or its survivors closer, until episode `until`."""

    def iterate(self, evaluate, rng):
        left = max(self.until - evaluate.tally.episodes, 0) / 40
        evaluate(np.full((1, 8), 2.3 + left if self.fails else 2.2 - left))


@pytest.mark.parametrize("fails", [True, False])
@pytest.mark.parametrize("until", [25, 40])
def test_it_says_whether_it_was_still_improving(until, fails, monkeypatch):
    solver = type("Descent", (Descent,), {"until": until, "fails": fails})
    monkeypatch.setattr(searching, "load_plugin", lambda *_: solver)
    result = sweep(crane(), 40, out="run")
    page = Path(write_report("run")).read_text(encoding="utf-8")
    said = ["still improving" in text for text in (str(result), page)]
    assert [result.to_dict()["still_improving"], *said] == [until == 40] * 3


class Rounded(ASTSimulator):
    """Its noise seldom shows, so that repeats often agree by chance."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def simulate_batch(self, actions, s_0):
        swing = (actions.sum(axis=(1, 2)) + self.rng.normal(0, 0.3, len(actions))).round()
        return np.where(swing >= 6, 3, -1), {"distance": 6 - swing}


@slow
def test_whatever_the_cause_is_called_a_survival_counts_against_single_replays():
    doubted = 0
    for seed in range(8):
        problem = Problem(Rounded(seed), Gaussian(1.0), horizon=4)
        result = search(problem, "cma-es", episodes=100, workers=0, seed=seed, out=f"{seed}")
        is_leak = result.irregularity and result.irregularity.cause == "leak"
        if any(each.recurrences < each.replays for each in result.best_failures):
            doubted += 1
            assert is_leak or not any(it.verified and it.replays < 3 for it in result.best_failures)
        if result.irregularity:
            assert '"is_noisy": true' in export(result, "suite").path.read_text()
    assert doubted
