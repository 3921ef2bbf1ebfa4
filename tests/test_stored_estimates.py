"""Estimates as runs: stored, resumed, gated, reported and in campaigns."""

import csv
import html
import json
import pickle
import shutil
import signal
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import get_args
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import COMMAND, ROOT, cli, cli_json, interrupt_after, wait_for, write, write_problem
from scipy import stats
from toys import FaultyWalk, StepWalk, Walk, walk

import ast_sampling as ast
from ast_sampling import ASTSimulator, Gaussian, InputError, Interrupted, Problem, Uniform
from ast_sampling.analysis.probability.plan import Method
from ast_sampling.engine.worker.state import Worker
from ast_sampling.results.store import Store
from ast_sampling.runs.settings import METHODS

tail = stats.norm.sf


class Above(ASTSimulator):
    """Fails when its one input passes `limit`."""

    def __init__(self, limit=2.0):
        self.limit = limit

    def simulate_batch(self, actions, s_0):
        margins = self.limit - actions[:, 0, 0]
        return np.where(margins <= 0, 0, -1), {"distance": margins}


def above(limit=2.0, **changes):
    return Problem(Above(limit), Gaussian([1.0], names=["x"]), 1, name="above", **changes)


def run(problem, episodes=400, method="monte-carlo", **options):
    return ast.estimate(problem, episodes=episodes, method=method, **{"workers": 0} | options)


def stopped(problem, steps, **options):
    with pytest.raises(Interrupted) as stop:
        run(problem, on_progress=interrupt_after(steps), **options)
    return stop.value.result


def test_every_method_is_an_option():
    assert set(METHODS) == set(get_args(Method))


def test_a_saved_estimate_opens_as_it_was_returned_and_saving_changes_nothing():
    saved = run(above(), out="rate")
    assert saved == ast.open_estimate("rate") == run(above())
    assert (saved.folder, saved.status, saved.exit_status) == (
        Path("rate").absolute(),
        "finished",
        0,
    )
    assert pickle.loads(pickle.dumps(run(above()))) == saved
    stored = ast.open_run(saved)
    outcomes = stored.history.outcomes
    assert (len(outcomes), (outcomes == "failed").mean()) == (400, saved.probability)
    assert stored.draws.failed.tolist() == (outcomes == "failed").tolist()
    assert stored.best_failures
    assert all(each.verified and each.actions[0, 0] >= 2 for each in stored.best_failures)
    with pytest.raises(InputError, match="already holds a run"):
        run(above(), out="rate")


@pytest.mark.slow
def test_neither_kind_of_run_is_read_as_the_other():
    run(above(9), out="rate")
    stored = ast.open_run("rate")
    assert stored.verdict == "error"
    assert "open_estimate" in str(stored)
    assert "No failure" not in str(stored)
    ast.search(above(), episodes=30, workers=0, out="search")
    with pytest.raises(InputError, match="holds a search"):
        ast.open_estimate("search")
    with pytest.raises(InputError, match="a search, which has no option high_below"):
        ast.resume("search", problem=above(), high_below=0.1)
    with pytest.raises(InputError, match="Its gate is high_below"):
        ast.resume("rate", problem=above(9), fail_if_found=True)
    with pytest.raises(InputError, match="not as junit"):
        ast.export("search", "junit")


@pytest.mark.parametrize(
    "method",
    [
        "monte-carlo",
        *(pytest.param(each, marks=pytest.mark.slow) for each in METHODS if each != "monte-carlo"),
    ],
)
def test_an_interrupted_estimate_has_an_answer_and_resumes_to_the_same(method):
    problem, options = above(2.5), {"method": method, "episodes": 600}
    whole = run(problem, **options)
    for steps in (40, 500):
        partial = stopped(problem, steps, out=f"at-{steps}", high_below=0.9, **options)
        assert partial == ast.open_estimate(partial)
        assert (partial.status, partial.exit_status) == ("unfinished", 3)
        assert steps < partial.episodes <= 600
        assert "not finished" in str(partial)
        resumed = ast.resume(partial, problem=problem)
        assert replace(resumed, high_below=None, verdict=None, reason=None) == whole
    assert partial.low < tail(2.5) < partial.high < 0.5


@pytest.mark.slow
def test_an_extension_keeps_its_episodes_and_does_not_depend_on_an_interruption():
    problem = above()
    first, longer = run(problem, out="whole"), run(problem, 1200)
    extended = ast.resume(first, problem=problem, episodes=1200)
    assert extended.interval == longer.interval
    assert extended.high - extended.low < first.high - first.low
    assert ast.resume(stopped(problem, 100, out="cut"), problem=problem, episodes=1200) == extended
    assert ast.open_run(extended).history.indices.tolist() == list(range(1200))
    with pytest.raises(InputError, match="can only grow"):
        ast.resume(first, problem=problem, episodes=500)
    with pytest.raises(InputError, match="the problem has changed"):
        ast.resume(first, problem=above(3), episodes=2000)
    assert ast.open_estimate(first) == extended


def test_a_time_limit_gives_no_verdict_until_it_is_resumed():
    cut = run(above(), out="rate", time_limit=1e-9, high_below=0.5)
    assert (cut.status, cut.verdict, cut.exit_status, cut.high) == (
        "time limit",
        "unfinished",
        3,
        1,
    )
    assert ast.resume(cut, problem=above(), time_limit=600) == run(above(), high_below=0.5)


@pytest.mark.slow
def test_a_journal_of_other_points_is_not_believed(monkeypatch):
    """Another processor would ask for other points. Another seed does so on this one."""
    monkeypatch.setattr("ast_sampling.runs.recorder.CHECKPOINT_SECONDS", np.inf)
    problem = above(1)
    stopped(problem, 300, out="rate")
    with Store.open("rate", to_write=True) as store:
        assert store.read("journal")[0]
        checkpoint, settings = (store.read_one("run", key) for key in ("checkpoint", "settings"))
        assert checkpoint["estimation"] is None
        store.write({"run": {"settings": settings | {"seed": 1}}})
    assert ast.resume("rate", problem=problem) == run(problem, seed=1, out="fresh")
    ours, theirs = ast.open_run("rate"), ast.open_run("fresh")
    assert ours.history.distances.tolist() == theirs.history.distances.tolist()
    assert [it.to_dict() for it in ours.best_failures] == [
        it.to_dict() for it in theirs.best_failures
    ]


def test_a_journal_of_the_same_points_saves_running_them(monkeypatch):
    problem, sizes = above(), []
    done = stopped(problem, 300, out="rate").episodes
    original = Worker.finish

    def counting(self, inputs, *others):
        sizes.append(len(inputs))
        return original(self, inputs, *others)

    monkeypatch.setattr(Worker, "finish", counting)
    checks = (
        ast.resume("rate", problem=problem).repeated_episodes - 1
    )  # but for the first sitting's
    assert sum(sizes) == 400 - done + checks


@pytest.mark.slow
@pytest.mark.parametrize(
    "sent", [signal.SIGKILL, pytest.param(signal.SIGTERM, marks=pytest.mark.exhaustive)]
)
def test_the_command_saves_and_resumes_after_a_signal(sent, tmp_path):
    body = """
        class Slow(Walk):
            def simulate(self, actions, s_0):
                time.sleep(0.02 * os.path.exists("slow"))
                return super().simulate(actions, s_0)

        problem = walk(Slow(8))
    """
    arguments = ["estimate", write_problem(tmp_path, body), "--method", "monte-carlo"]
    arguments += ["--episodes", "1500", "--high-below", "0.01"]
    (tmp_path / "slow").touch()
    with subprocess.Popen([*COMMAND, *arguments], cwd=tmp_path, stdout=subprocess.PIPE) as process:
        folder = wait_for(lambda: next(tmp_path.glob("runs/*/run.db"), None)).parent
        wait_for(lambda: ast.open_estimate(folder).episodes)
        process.send_signal(sent)
        said = process.communicate()[0].decode()
    assert process.returncode == (130 if sent == signal.SIGTERM else -sent)
    assert ("95% interval" in said) == (sent == signal.SIGTERM)
    assert ast.open_estimate(folder).status == "unfinished"
    (tmp_path / "slow").unlink()
    resumed = cli_json("resume", folder, "--workers", 2, cwd=tmp_path, status=1)
    whole = cli_json(*arguments, "--workers", 0, cwd=tmp_path, status=1)
    for name in ("folder", "repeated_episodes"):
        del resumed[name], whole[name]
    assert resumed == whole


# Gates


@pytest.mark.parametrize(
    ("limit", "verdict", "status"), [(0.01, "passed", 0), (0.009, "failed", 1), (None, None, 0)]
)
def test_the_gate_is_on_the_upper_bound(limit, verdict, status):
    result = run(above(9), high_below=limit)
    assert result.high == pytest.approx(1 - 0.025 ** (1 / 400))  # 0.00918
    assert (result.verdict, result.exit_status) == (verdict, status)


class Leaky(Walk):
    """Each episode makes the next one safer."""

    def simulate(self, actions, s_0):
        self.limit += 0.05
        return super().simulate(actions, s_0)


class Latching(Walk):
    """After its first failure it stands still, which the undisturbed episode cannot show."""

    has_failed = False

    def simulate(self, actions, s_0):
        index, x = super().simulate(actions * (not self.has_failed), s_0)
        self.has_failed |= index >= 0
        return index, x


class Aimless(Walk):
    has_own_failure = False


@pytest.mark.parametrize(
    ("problem", "reason"),
    [
        (walk(FaultyWalk(["raise"], limit=99), 3), "ended in an error"),
        (walk(Walk(99), 3, validity=lambda *_: False), "ruled out"),
        (walk(Aimless(99), 3), "Nothing says what a failure is"),
        (walk(Latching(1), 3), "State leaks"),
        (walk(lambda: Leaky(3), 3), "State leaks"),
        (walk(Leaky(3), 3), "State leaks"),
    ],
)
def test_a_low_bound_is_no_pass_unless_it_is_earned(problem, reason):
    result = run(problem, high_below=0.5)
    assert result.high < 0.5
    assert (result.verdict, result.exit_status) == ("error", 3)
    assert reason in result.reason
    assert "NO VERDICT" in str(result)
    ungated = run(problem)
    assert (ungated.exit_status, ungated.doubt) == (0, result.doubt)
    assert reason in str(ungated)


@pytest.mark.slow
def test_errors_can_be_allowed_and_hide_no_failure():
    assert (
        run(walk(FaultyWalk(["raise"], limit=99), 3), high_below=0.5, max_errors=50).verdict
        == "passed"
    )
    assert run(walk(FaultyWalk(["raise"], limit=1), 3), high_below=0.1).verdict == "failed"


def test_a_pass_says_what_it_would_be_among_valid_episodes():
    result = run(above(1, validity=lambda s_0, actions, trace: actions[0, 0] > 0), high_below=0.25)
    assert result.verdict == "passed"
    assert result.among_valid.low < 2 * tail(1) < result.among_valid.high
    assert f"Among the others it is {result.among_valid}" in result.reason


def test_a_noisy_simulator_can_pass():
    class Noisy(Walk):
        rng = np.random.default_rng(0)

        def simulate(self, actions, s_0):
            return super().simulate(actions + self.rng.normal(0, 0.1, actions.shape), s_0)

    assert run(walk(Noisy(4), 3), high_below=0.5).verdict == "passed"


@pytest.mark.slow
def test_noise_that_shows_only_in_the_verdict_is_no_leak():
    class Coin(ASTSimulator):
        def __init__(self):
            self.rng = np.random.default_rng(0)

        def simulate(self, actions, s_0):
            return (0 if self.rng.random() < 0.3 else -1), {}

    for seed in range(3):
        result = run(walk(Coin, 1), 100 + seed, high_below=0.6, seed=seed)
        assert (result.verdict, result.warnings) == ("passed", [])


def test_a_finished_estimate_takes_a_new_gate_and_exposure_without_an_episode():
    first = run(above(), out="rate")
    again = ast.resume(first, problem=above(), high_below=1e-3, encounters_per_hour=30)
    assert (again.verdict, again.repeated_episodes) == ("failed", first.repeated_episodes)
    assert again.per_hour == ast.Interval(30 * first.probability, 30 * first.low, 30 * first.high)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"high_below": 0}, "high_below must be greater than 0"),
        ({"high_below": 5}, "high_below must be less"),
        ({"high_below": True}, "high_below must be a number"),
        ({"encounters_per_hour": "nan"}, "encounters_per_hour"),
        ({"severity_bands": [5, 1]}, "severity_bands must rise"),
        ({"fail_if_found": True}, "fail_if_found"),
    ],
)
def test_bad_options_are_named_and_leave_no_folder(options, message):
    with pytest.raises(InputError, match=message):
        run(above(), out="rate", **options)
    assert not Path("rate").exists()


# Other commands


@pytest.mark.slow
def test_its_failures_can_be_replayed_explained_and_searched_from():
    problem = walk(StepWalk(4), 4)
    saved = run(problem, out="rate")
    assert ast.replay(saved, problem=problem).exit_status == 1
    assert ast.replay(saved, problem=walk(StepWalk(40), 4)).exit_status == 0
    modes = ast.explain(saved, problem=problem, budget=1500).modes
    assert {np.sign(mode.simplified.actions.sum()) for mode in modes} == {-1, 1}
    assert modes[0].sentence in ast.write_report(saved).path.read_text()
    assert ast.search(problem, "random", episodes=12, workers=0, start_from=saved).best
    assert ast.open_estimate(saved) == saved


def test_the_report_and_the_exports_hold_the_figures_and_keep_text_as_text():
    name, rule = "=1+1 <b>", "@rule <i>"
    problem = walk(StepWalk(99), 3, requirements={rule: "always(body.x < 3)"}, name=name)
    saved = run(problem, out="rate", high_below=1e-3, encounters_per_hour=2)
    page = ast.write_report(saved).path.read_text()
    for words in (
        f"{saved.high:.3g}",
        "is not under 0.001",
        "@rule &lt;i&gt;",
        "20% larger",
    ):
        assert words in page
    assert "<b>" not in page
    assert "No failure found" not in page

    with ast.export(saved, "csv").path.open(encoding="utf-8") as file:
        rows = {(row["figure"], row["name"]): row for row in csv.DictReader(file)}
    assert float(rows["probability", ""]["high"]) == saved.high
    assert float(rows["per_hour", ""]["value"]) == 2 * saved.probability
    assert rows["by_requirement", f"'{rule}"]["problem"] == f"'{name}"
    data = json.loads(ast.export(saved, "json").path.read_text())
    assert data.items() >= saved.to_dict().items()
    assert data["failures"][0]["violated"] == [rule]
    case = ElementTree.parse(ast.export(saved, "junit")).find("*/testcase")
    assert (case.get("classname"), case[0].tag) == (name, "failure")
    assert len(np.load(ast.export(saved, "npz"))["episode"]) == len(data["failures"])
    assert len(ast.export(saved, "csv", history=True).path.read_text().splitlines()) == 401
    with pytest.raises(InputError, match="no gate"):
        ast.export(run(problem, 10, out="ungated"), "junit")


class Corner(ASTSimulator):
    def simulate(self, actions, s_0):
        margin = max(0.8 - s_0[0], 0.5 - s_0[1])
        return (0 if margin <= 0 else -1), {"distance": np.full(len(actions), margin)}


def corner():
    ranges = {"speed": Uniform(0, 1), "wet": Uniform(0, 1)}
    return Problem(Corner(), None, 2, initial_state=ranges, name="corner")


def test_where_only_ranges_vary_it_is_a_share_of_them():
    saved = run(corner(), out="share")
    assert saved.is_share
    assert saved.low < 0.2 * 0.5 < saved.high
    assert "share of the ranges" in str(saved)
    assert "Share of the ranges" in ast.write_report(saved).path.read_text()
    assert not run(above(), 10).is_share


def test_a_probability_over_ranges_and_noise_says_what_it_assumes():
    mixed = corner().replace(disturbance=Gaussian(1.0))
    assert "takes every value in a range as equally likely" in str(run(mixed, 10))
    assert "equally likely" not in str(run(above(), 10))


@pytest.mark.slow
def test_a_search_of_ranges_alone_is_reported_and_exported():
    found = ast.search(corner(), episodes=60, workers=0, out="ranges")
    (mode, *_) = ast.explain(found, problem=corner(), budget=300).modes
    page = ast.write_report(found).path.read_text()
    assert mode.sentence in page
    assert mode.standing in html.unescape(page)
    assert "has surprise 0" not in page
    table = ast.campaign({"problems": [corner()], "episodes": 60, "workers": 0})
    assert "in ranges" in str(table)
    assert "in ranges" in ast.write_report(table.folder).path.read_text()
    for form in ("csv", "json", "npz", "suite"):
        assert ast.export(found, form).path.stat().st_size
        assert form == "suite" or ast.export(found, form, history=True).path.stat().st_size


@pytest.mark.slow
def test_a_map_is_resumed_reported_and_exported_as_a_map():
    ast.boundary(corner(), 20, workers=0, out="map")
    with pytest.raises(InputError, match="limit for a map"):
        ast.resume("map", problem=corner(), episodes=10**7)
    assert set(ast.resume("map", problem=corner(), episodes=24).importance) == {"speed", "wet"}
    assert "Boundary map" in ast.write_report("map").path.read_text()
    assert len(ast.export("map", "csv").path.read_text().splitlines()) == 25
    with pytest.raises(InputError, match="not as suite"):
        ast.export("map", "suite")
    with pytest.raises(InputError, match="keeps no failures"):
        ast.replay("map", problem=corner())


# Campaigns

VARIANTS = [
    {"name": "town", "limit": 1.0, "encounters_per_hour": 2},
    {"name": "road", "limit": 2.0, "encounters_per_hour": 10},
]


def campaign(**keys):
    description = {"problems": [above()], "variants": VARIANTS, "solvers": [], "workers": 0}
    description |= {"estimate": {"method": "monte-carlo", "episodes": 1000}}
    return ast.campaign(description | keys, out="campaign")


@pytest.mark.slow
def test_a_campaign_sums_its_scenarios_and_not_their_seeds():
    result, truth = campaign(seeds=2, rate_below=1), 2 * tail(1) + 10 * tail(2)
    rate = result.rate.per_hour
    assert rate.low < truth < rate.high < 1.6 * truth
    assert rate.value == pytest.approx(
        sum(job.estimate.probability * job.encounters_per_hour for job in result.jobs) / 2
    )
    assert result.jobs[0].estimate.interval == run(above(1), 1000).interval
    assert result.exit_status == 0

    saved = {file: file.stat().st_mtime_ns for file in Path("campaign").rglob("run.db")}
    stricter = campaign(seeds=2, rate_below=0.5, encounters_per_hour=1)
    assert saved == {file: file.stat().st_mtime_ns for file in Path("campaign").rglob("run.db")}
    assert (stricter.exit_status, {job.verdict for job in stricter.jobs}) == (1, {"passed"})
    assert ElementTree.parse("campaign/junit.xml").getroot().get("failures") == "1"
    assert ast.open_campaign("campaign").to_dict()["rate_verdict"] == "failed"
    assert (
        "Not shown to be under 0.5 failures an hour"
        in ast.write_report("campaign").path.read_text()
    )


@pytest.mark.slow
def test_a_scenario_without_an_exposure_is_named_and_the_rate_cannot_pass():
    result = campaign(variants=[VARIANTS[0], {"name": "lane", "limit": 3.0}], rate_below=5)
    assert result.rate.per_hour.high < 5
    assert result.exit_status == 3
    assert "above [lane, simulator.limit=3.0], which has no encounters_per_hour" in str(result)
    assert campaign(
        variants=[VARIANTS[0], {"name": "lane", "limit": 3.0}],
        rate_below=5,
        encounters_per_hour={"lane": 0},
    )


@pytest.mark.slow
def test_a_scenario_whose_estimate_is_in_doubt_is_not_summed():
    problems = {"sound": walk(Walk(99), 2), "faulty": walk(FaultyWalk(["raise"], limit=99), 2)}
    result = campaign(
        problems=problems, variants=[{}], encounters_per_hour=1, episodes=200, estimate=True
    )
    assert (list(result.rate.scenarios), list(result.rate.left_out)) == (["sound"], ["faulty"])
    assert result.exit_status == 3


@pytest.mark.slow
def test_estimates_run_beside_searches_under_a_rule_of_their_own():
    result = campaign(solvers=["random"], episodes=50, surprise_below=0, high_below=0.1)
    assert [(job.kind, job.verdict) for job in result.jobs] == [
        ("search", "passed"), ("estimate", "failed"), ("search", "passed"), ("estimate", "passed"),
    ]  # fmt: skip
    with Path("campaign/results.csv").open(encoding="utf-8") as file:
        highs = [row["high"] for row in csv.DictReader(file)]
    assert highs[::2] == ["", ""]
    assert float(highs[1]) == result.jobs[1].estimate.high
    assert f"{result.jobs[3].estimate.high:.3g}" in ast.write_report("campaign").path.read_text()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"estimate": False, "solvers": ["auto"], "variants": [{}], "high_below": 0.1},
            "needs estimates",
        ),
        ({"estimate": False}, "solvers is empty"),
        ({"surprise_below": 3}, "needs searches"),
        ({"estimate": {"metod": "subset"}}, "Did you mean 'method'"),
        ({"estimate": {"method": "subsett"}}, "Did you mean 'subset'"),
        ({"grid": {"horizon": [1, 2]}}, "fits 2 scenarios"),
        ({"encounters_per_hour": {"town": 1}}, "twice"),
        ({"encounters_per_hour": {"twon": 1}}, "Did you mean 'town'"),
        ({"encounters_per_hour": -1}, "from 0 up"),
    ],
)
def test_a_mistake_about_estimates_is_refused_before_any_job(keys, message):
    with pytest.raises(InputError, match=message):
        campaign(**keys)
    assert not Path("campaign").exists()


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_campaign_command_reads_exposures_from_a_table_on_two_workers(tmp_path):
    write(tmp_path / "rows.csv", "name;threshold;Encounters per hour\nnarrow;10;0,5\nwide;15;4\n")
    text = 'problems = ["walk1d"]\nvariants = "rows.csv"\nsolvers = []\nworkers = 2\n'
    write(tmp_path / "c.toml", text + 'rate_below = 1e-3\n[estimate]\nmethod = "monte-carlo"\n')
    data = cli_json("campaign", "c.toml", cwd=tmp_path, status=1)
    highs = [job["high"] for job in data["jobs"]]
    assert data["rate"]["per_hour"]["high"] == pytest.approx(0.5 * highs[0] + 4 * highs[1])
    assert "95% interval" in cli("resume", data["jobs"][0]["folder"], cwd=tmp_path).stdout


# What was stored. Never make these files again: every later release must open them.


def test_the_stored_estimate_opens_whole():
    shutil.copytree(ROOT / "tests/data/estimate-format-2", "stored")
    expected = json.loads(Path("stored/expected.json").read_text())
    found, kept = ast.open_estimate("stored"), ast.open_run("stored")
    assert found.to_dict().items() >= expected.items()
    assert all(
        expected[part] for part in ("by_mode", "by_requirement", "by_severity", "wider_spread")
    )
    assert (kept.history.outcomes == "failed").mean() == found.probability > 0
    assert kept.draws.counts.episodes == found.episodes
    assert all(each.verified for each in kept.best_failures)
    assert found.headline() in ast.write_report("stored").path.read_text()
    for form in ("csv", "json", "junit", "npz", "suite"):
        assert ast.export("stored", form).path.stat().st_size


def test_the_stored_campaign_with_estimates_opens_whole():
    shutil.copytree(ROOT / "tests/data/campaign-format-2", "stored")
    expected = json.loads(Path("stored/expected.json").read_text())
    found = ast.open_campaign("stored")
    assert found.to_dict()["rate"].items() >= expected["rate"].items()
    for row, stored in zip(found.rows, expected["rows"], strict=True):
        assert row.items() >= stored.items()
    assert found.exit_status == 1
    assert found.rate.sentences()[0] in ast.write_report("stored").path.read_text()
