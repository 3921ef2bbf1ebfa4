"""`fit`, on logs of known processes that use none of our laws."""

import json
from pathlib import Path

import numpy as np
import pytest
from exact_problems import Formula
from helpers import ROOT, cli_json
from known_processes import PROCESSES, excursions
from scipy import stats

from ast_sampling import (
    Gaussian,
    InputError,
    Problem,
    Signals,
    check_law,
    estimate,
    fit,
    load_law,
    load_problem,
    search,
)
from ast_sampling.fitting import bootstrap


@pytest.fixture(autouse=True)
def fewer_draws(monkeypatch):
    monkeypatch.setattr(bootstrap, "MOST_VALUES", 300_000)


def trips_of(kind, trips, steps):
    return list(PROCESSES[kind](np.random.default_rng(1), trips, steps))


def draw(law, episodes, steps):
    return law.from_normal(np.random.default_rng(2).standard_normal((episodes, steps, law.size)))


@pytest.mark.slow
@pytest.mark.parametrize("kind", PROCESSES)
def test_a_failure_is_about_as_likely_as_under_the_true_process_and_a_gaussian_is_flagged(kind):
    trips = trips_of(kind, 160, 250)
    truth = excursions(PROCESSES[kind](np.random.default_rng(3), 30_000, 30))
    fitted = fit(trips, horizon=30)
    limit = np.quantile(truth, 0.99)
    rate = (excursions(draw(fitted.disturbance, 10_000, 30)) > limit).mean()
    assert 0.5 < rate / (truth > limit).mean() < 2
    assert not fitted.diagnosis.is_missed
    assert fit(trips, horizon=30, law="gaussian").diagnosis.is_missed


def test_what_varies_between_trips_is_told_from_what_varies_within_one():
    fitted = fit(trips_of("trip-levels", 320, 100))
    (law,) = fitted.disturbance.laws
    found = law.coefficients.sum(), law.innovation.std.item(), law.between.item() ** 0.5
    assert found == pytest.approx((0.5, 1, 0.7), rel=0.08)


def test_a_law_that_misses_is_flagged_there_and_wherever_it_is_used():
    fitted = fit(trips_of("two-lags", 30, 100), law="gaussian", horizon=20, out="law.toml")
    assert "DOES NOT FIT" in str(fitted)
    assert "sums over 20 steps spread" in fitted.warnings[0]
    assert "The law does not fit the log" in Path("law.html").read_text()
    problem = Problem(Formula(lambda a, _: 30 - a[..., 0].cumsum(1)), load_law("law.toml"), 20)
    assert "does not fit its log" in str(search(problem, "random", episodes=60, workers=0))
    longer = str(estimate(problem.replace(horizon=41), episodes=60, workers=0))
    assert "does not fit its log" in longer
    assert "Fit it again with --horizon 41" in longer


@pytest.mark.parametrize("measure", ["delay", "correlation of sums"])
def test_channels_that_depend_on_each_other_late_or_slowly_are_flagged(measure):
    rng = np.random.default_rng(0)
    one, other = rng.normal(size=(2, 200, 60))
    shared = 0.25 * rng.normal(size=(200, 1))
    pair = (one, np.roll(one, 8, 1)) if measure == "delay" else (one + shared, other + shared)
    checks = fit(list(np.stack(pair, axis=2)), law=Gaussian([1, 1]), horizon=30).diagnosis.checks
    assert measure in {each.measure for each in checks if each.is_missed}


def test_a_short_log_is_said_to_be_short_and_any_law_can_be_checked():
    (trip,) = trips_of("two-lags", 1, 400)
    checked = fit(trip, law=Gaussian(100.0))
    assert checked.diagnosis.is_missed
    assert any("independent window" in each for each in checked.warnings)
    assert any("only 1 trip" in each for each in checked.warnings)


class Timed(Formula):
    def __init__(self, limit, time_step=0.1):
        super().__init__(lambda a, _: limit - a[..., -1].cumsum(1))
        self.time_step = time_step

    def describe_signals(self):
        return Signals(time_step=self.time_step)


def test_a_failure_says_when_it_needs_more_than_the_log_holds():
    flags = np.tile([0, 0, 0, 0, 0, 0, 1, 1, 1, 0], 50)
    bursts = fit({"lost": flags}, time_step=0.1, horizon=10).disturbance
    values = np.random.default_rng(0).uniform(-1, 1, 500)
    noise = fit({"push": values}, time_step=0.1, law="gaussian").disturbance

    def summary(law, limit, horizon):
        return str(search(Problem(Timed(limit), law, horizon), episodes=40, workers=0))

    assert "lost is 1 for 5 steps in a row, and the log has at most 3" in summary(bursts, 5, 5)
    assert "beyond anything" not in summary(bursts, 3, 3)
    assert "the log (0.014 hours at 0.1 s a step): push reaches 1.5" in summary(noise, 1.5, 1)
    assert "beyond anything" not in summary(noise, 0.5, 1)
    with pytest.raises(InputError, match=r"Fit it again with --time-step 0\.05"):
        search(Problem(Timed(1, 0.05), noise, 3), episodes=5, workers=0)


def test_the_logs_own_windows_are_replayed():
    trips = np.random.default_rng(0).normal(size=(20, 55))
    fitted = fit(list(trips), columns="push", time_step=0.1, law="gaussian", horizon=10)
    problem = Problem(Timed(4), {"other": Gaussian(9.0), "lead": fitted.disturbance}, 10)
    failing = (trips[:, :50].reshape(100, 10).cumsum(axis=1).max(axis=1) >= 4).sum()
    found = fitted.replay(problem, workers=0)
    assert found.probability == failing / 100
    assert (found.low, found.high) == pytest.approx(stats.binomtest(failing, 100).proportion_ci())
    with pytest.raises(InputError, match="as long as the horizon"):
        fitted.replay(problem.replace(horizon=56), workers=0)
    with pytest.raises(InputError, match="mixes the units km/h and m/s"):
        fit({"push [km/h]": trips.ravel()}, law=Gaussian(1, units="m/s"))


def test_events_keep_how_their_columns_vary_together():
    rng = np.random.default_rng(0)
    is_truck = rng.random(1500) < 0.25
    speed = np.where(is_truck, 22, 30) + rng.normal(0, 2, 1500)
    gap = np.exp(speed / 10 + rng.normal(0, 0.7, 1500))
    table = {"speed": speed, "kind": np.where(is_truck, "truck", "car"), "gap": gap}
    fit(table, columns=list(table), events=True, out="events.toml")
    Path("cut_in.toml").write_text('base = "walk1d"\ninitial_state = "events.toml"')
    law = load_problem("cut_in.toml").space.initial
    assert check_law(law, steps=1)
    assert law.levels()[1] == {0: "car", 1: "truck"}
    speeds, kinds, gaps = draw(law, 20_000, 1)[:, 0].T
    assert kinds.mean() == pytest.approx(0.25, abs=0.03)
    assert speeds[kinds == 1].mean() == pytest.approx(22, abs=0.4)
    assert gaps.min() > 0
    assert np.polyfit(speeds, np.log(gaps), 1)[0] == pytest.approx(0.1, abs=0.015)


@pytest.mark.slow
def test_the_command_writes_a_law_that_a_problem_file_names():
    flags = np.concatenate(trips_of("bursts", 20, 500))[:, 0]
    rows = (f"{i // 500};{i % 500 / 10};{flag:g}".replace(".", ",") for i, flag in enumerate(flags))
    Path("radar.csv").write_text("\n".join(["trip;t;<b>lost", *rows]))
    options = ["--columns", "<b>lost", "--time", "t", "--group", "trip", "--out", "laws/radar.toml"]
    answer = cli_json("fit", "radar.csv", *options, cwd=Path.cwd())
    assert answer["hours"] == pytest.approx(1000 / 3600)
    assert "radar.csv" in Path("laws/radar.toml").read_text()
    assert "<b>lost" not in Path("laws/radar.html").read_text()
    Path("p.toml").write_text('horizon = 5\n[disturbance]\nradar = "laws/radar.toml"')
    problem = load_problem("p.toml")
    assert [each.name for each in problem.files] == ["radar.toml"]
    (law,) = problem.disturbance.parts()
    assert law.transition == pytest.approx(np.array([[0.99, 0.01], [0.2, 0.8]]), rel=0.2)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"x": np.zeros(50)}, "'x' never changes"),
        ({"x": np.sin(np.arange(10))}, "a fit needs 20"),
        ({"x": np.sin(np.arange(50)), "y": 2 * np.sin(np.arange(50))}, "'y' follows exactly"),
    ],
)
def test_a_log_that_says_nothing_is_refused(columns, cause):
    with pytest.raises(InputError, match=cause):
        fit(columns, columns=list(columns))


def test_a_log_or_a_problem_is_never_overwritten():
    Path("log.csv").write_text("x\n1.5\n")
    with pytest.raises(InputError, match="is one of the logs"):
        fit("log.csv", out="log.csv")
    Path("problem.toml").write_text("horizon = 5")
    with pytest.raises(InputError, match="is no fitted law"):
        fit("log.csv", out="problem.toml")


def test_a_stored_law_of_format_1_gives_the_same_likelihood():
    folder = ROOT / "tests/data/law-format-1"
    for name, stored in json.loads((folder / "episodes.json").read_text()).items():
        law, actions = load_law(folder / name), np.array(stored["actions"])
        assert draw(law, 1, len(actions))[0] == pytest.approx(actions)
        assert law.log_likelihood(actions[None]).sum() == pytest.approx(stored["log_likelihood"])
