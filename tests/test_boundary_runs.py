"""A map as a stored run: resumed, extended, started from another, reported and exported."""

import csv
import json
import re
import shutil

import numpy as np
import pytest
from boundary_toys import SKID_SHARE, Region, braking, in_a_cube, overlap, skid
from helpers import ROOT, cli, cli_json, write_problem

import ast_sampling as ast
from ast_sampling import Gaussian, InputError
from ast_sampling.analysis.boundary.learning import MapLearner
from ast_sampling.engine.noise import unbiased_points


def findings(found):
    return found.to_dict() | {"folder": None}, {k: v.tobytes() for k, v in found.table().items()}


def stop_after(episodes):
    def on_progress(progress):
        if progress.tally.episodes >= episodes:
            raise KeyboardInterrupt

    return on_progress


def assert_outcomes_are_true(found):
    table = found.table()
    states = [own for name, own in table.items() if name.startswith("initial_state.")]
    np.testing.assert_allclose(table["distance"], skid(*states))
    assert ((table["outcome"] == "failed") == (skid(*states) < 0)).all()


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return ast.boundary(braking, 66, workers=0, out=tmp_path_factory.mktemp("map") / "run")


def test_it_opens_as_it_was(stored):
    assert findings(ast.open_boundary(stored)) == findings(stored)
    assert_outcomes_are_true(stored)
    np.testing.assert_array_equal(
        stored.run.history.table()["initial_state.speed"], stored.table()["initial_state.speed"]
    )


def test_its_first_episodes_are_the_draws_of_any_run_with_its_seed(stored):
    count = stored.run.draws.counts.episodes
    states, _ = braking.space.from_normal(unbiased_points(braking.space, 0, range(count)))
    assert count >= 18
    np.testing.assert_array_equal(stored.run.draws.failed, skid(*states.T) < 0)


def test_interrupted_it_gives_a_partial_map_and_then_the_same(stored, tmp_path):
    with pytest.raises(ast.Interrupted) as caught:
        ast.boundary(braking, 66, workers=0, out=tmp_path, on_progress=stop_after(36))
    partial = caught.value.result
    assert 36 <= partial.episodes < 60
    assert_outcomes_are_true(partial)
    assert "unfinished" in partial.warnings[0]
    assert partial.low < SKID_SHARE < partial.high
    assert findings(ast.resume(tmp_path, problem=braking)) == findings(stored)


def test_where_another_processor_would_choose_otherwise_the_journal_keeps_its_points(
    tmp_path, monkeypatch
):
    with pytest.raises(ast.Interrupted) as caught:
        ast.boundary(braking, 42, workers=0, out=tmp_path, on_progress=stop_after(27))
    ran = caught.value.result.run.history.initial_states
    assert caught.value.result.episodes == len(ran) >= 27  # the last of them since a checkpoint
    monkeypatch.setattr(MapLearner, "_rng", lambda *_, **__: np.random.default_rng(5))
    found = ast.resume(tmp_path, problem=braking)
    assert_outcomes_are_true(found)
    np.testing.assert_array_equal(found.table()["initial_state.speed"][: len(ran)], ran[:, 0])


def test_it_is_extended_but_only_for_the_same_problem(stored, tmp_path):
    folder = shutil.copytree(stored.folder, tmp_path / "run")
    with pytest.raises(InputError, match="has changed"):
        ast.resume(folder, problem=braking.replace(horizon=3), episodes=110)
    with pytest.raises(InputError, match="limit for a map"):
        ast.resume(folder, problem=braking, episodes="1e6")
    assert findings(ast.resume(folder, problem=braking)) == findings(stored)
    longer = ast.resume(folder, problem=braking, episodes=116)
    assert longer.episodes == 110
    assert longer.table()["distance"][:60].tolist() == stored.table()["distance"].tolist()
    assert longer.high - longer.low < stored.high - stored.low


@pytest.mark.slow
def test_a_time_limit_leaves_it_to_be_resumed(stored, tmp_path):
    found = ast.boundary(braking, 66, workers=0, out=tmp_path, time_limit=1e-9)
    assert (found.status, found.exit_status) == ("time limit", 3)
    assert findings(ast.resume(tmp_path, problem=braking, time_limit=600)) == findings(stored)


class TestStartingFromARun:
    @pytest.mark.slow
    def test_a_search_teaches_the_model_but_not_the_share(self, tmp_path):
        ast.search(braking, "random", episodes=500, workers=0, out=tmp_path)
        found = ast.boundary(braking, 8, workers=0, start_from=tmp_path)
        assert overlap(found, braking) > 0.85
        assert found.episodes == 8 >= found.evidence.episodes
        assert_outcomes_are_true(found)
        assert "also learned from 300 of the" in str(found)

    def test_a_map_with_the_same_seed_is_not_run_again(self, stored):
        table = ast.boundary(braking, 16, start_from=stored, workers=0).table()
        assert (table["purpose"] == "earlier").sum() == 60
        assert not np.isin(*np.split(table["initial_state.speed"], [60])).any()

    @pytest.mark.slow
    def test_steered_disturbances_give_only_places_to_run_again(self, tmp_path):
        problem = in_a_cube(lambda x, y: 2 - x, 2, Gaussian(0.2))
        assert ast.search(problem, "cem", episodes=1500, workers=0, out=tmp_path).failures
        found = ast.boundary(problem, 32, workers=0, start_from=tmp_path)
        assert found.predict([[0.9, 0.5]]) < 0.05
        assert "steered its disturbances" in str(found)
        history, table = ast.open_run(tmp_path).history, found.table()
        failing = history.initial_states[history.outcomes == "failed", 1]
        assert np.isclose(table["initial_state.p1"][:, None], failing, 1e-9).any(axis=1).sum() >= 4

    def test_another_problem_or_no_history_is_refused(self, stored, tmp_path):
        other = braking.replace(simulator=Region(skid, has_distance=False))
        with pytest.raises(InputError, match=r"(?s)another problem.*has_distance"):
            ast.boundary(other, start_from=stored, workers=0)
        ast.search(braking, "random", episodes=20, workers=0, out=tmp_path, history_mb=0)
        with pytest.raises(InputError, match="stored no episodes"):
            ast.boundary(braking, start_from=tmp_path, workers=0)
        with pytest.raises(InputError, match="not a map"):
            ast.open_boundary(tmp_path)


def test_the_report_shades_the_failing_corner_under_the_real_episodes(stored, tmp_path):
    page = ast.write_report(stored, out=tmp_path).path.read_text()
    assert f"{stored.thresholds[0]}." in page
    assert "<b>bike" not in page
    assert "&lt;b&gt;bike" in page
    figure = page.split('<figure class="chart map')[-1].split("</figure>")[0]
    is_speed_across = ">speed (km/h)</text>" in figure

    def margins(xs, ys):
        across, up = np.array(xs, float) / 100, 1 - np.array(ys, float) / 100
        speeds, grips = (across, up) if is_speed_across else (up, across)
        return skid(20 + 50 * speeds, 0, 0.2 + 0.8 * grips, 0, 0)

    dots = re.findall(r'<circle class="(\w+)" cx="([\d.]+)%" cy="([\d.]+)%"', figure)
    styles, xs, ys = map(np.array, zip(*dots, strict=True))
    assert (len(dots), (styles == "failed").sum()) == (60, stored.failures)
    assert margins(xs, ys)[styles == "failed"].max() < 0.003
    assert margins(xs, ys)[styles == "survived"].min() > -0.003
    cells = int(re.search(r'viewBox="0 0 (\d+)', figure)[1])
    darkest = re.search(r'class="shade-8" d="(.*?)"', figure)[1]
    corners = (np.array(re.findall(r"M(\d+) (\d+)", darkest), float) + 0.5) * 100 / cells
    assert np.median(margins(*corners.T)) < 0.01


@pytest.mark.slow
def test_the_report_does_not_shade_errors_as_safe(tmp_path):
    problem = in_a_cube(lambda x, y: 0.5 - x if y < 0.6 else {}[y], 2)
    found = ast.boundary(problem, 50, workers=0, out=tmp_path)
    page = ast.write_report(found).path.read_text()
    runs = re.findall(r"M(\d+) \d+H(\d+)", re.search(r'class="void" d="(.*?)"', page)[1])
    across, up = map(int, re.search(r'viewBox="0 0 (\d+) (\d+)', page).groups())
    void = sum(int(stop) - int(start) for start, stop in runs) / across / up
    assert void == pytest.approx(0.4, abs=0.1)
    assert page.count('<circle class="error" cx') == found.errors + 1  # with the key's


def test_it_exports_its_episodes(stored, tmp_path):
    table = stored.table()
    with ast.export(stored, "csv", out=tmp_path).path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    assert [float(row["initial_state.grip"]) for row in rows] == list(table["initial_state.grip"])
    assert {row["initial_state.vehicle"] for row in rows} == {"car", "'=truck()", "<b>bike"}
    record = json.loads(ast.export(stored, "json", out=tmp_path).path.read_text())
    assert [each["outcome"] for each in record["episodes"]] == table["outcome"].tolist()
    assert record["map"]["high"] == stored.high
    with np.load(ast.export(stored, "npz", out=tmp_path).path) as arrays:
        np.testing.assert_equal(dict(arrays), table)


class TestTheStoredFixture:
    """It is `boundary(braking, 100)` of its braking.py, interrupted. Never make it again."""

    @pytest.fixture
    def folder(self, tmp_path):
        return shutil.copytree(ROOT / "tests/data/boundary-format-2", tmp_path / "map")

    def test_it_reads_as_it_did(self, folder):
        found, expected = ast.open_boundary(folder), json.loads((folder / "map.json").read_text())
        for name in ("share", "low", "high", "episodes", "failures", "excluded"):
            assert getattr(found, name) == pytest.approx(expected[name])
        assert found.importance == pytest.approx(expected["importance"], abs=0.03)
        assert found.predict(expected["states"]) == pytest.approx(expected["predicted"], abs=1e-3)
        assert "leaves out 8 later episodes" in found.warnings[0]  # as it has no history
        assert (found.by_requirement, found.design.has_violated.any()) == ({}, False)
        assert "Where it fails" in ast.write_report(folder).path.read_text()

    @pytest.mark.slow
    def test_it_resumes(self, folder):
        found = ast.resume(folder, problem=f"{folder / 'braking.py'}:problem")
        assert (found.status, found.episodes) == ("finished", 94)  # and six for the checks
        assert_outcomes_are_true(found)


@pytest.mark.slow
def test_the_command_gives_one_map_on_any_number_of_workers(tmp_path):
    problem = write_problem(
        tmp_path,
        """
        from boundary_toys import braking
        problem = braking.replace(disturbance=Gaussian(0.02))
        """,
    )
    options = ("--episodes", "48", "--seed", "3", "--batch", "12")
    two = cli_json("boundary", problem, *options, "--workers", "2", cwd=tmp_path)
    here = ast.boundary(problem, 48, seed=3, batch=12, workers=0)
    assert findings(ast.open_boundary(two["folder"])) == findings(here)
    assert two["folder"].startswith(str(tmp_path / "runs"))
    assert (two["share"], two["importance"]) == (here.share, here.importance)
    more = cli("resume", two["folder"], "--episodes", "66", "--workers", "0", cwd=tmp_path)
    assert "It ran 60 episodes" in more.stdout
