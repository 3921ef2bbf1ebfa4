"""Scenario files, variation files and folders of them, under each command."""

import html
import itertools
import shutil
import sys

import pytest
from helpers import cli, cli_json, interrupt_after, write
from scenario_files import copy_example, edit, listed, span, stochastic, value_sets, write_variation

import ast_sampling as ast

slow = pytest.mark.slow
BLIND = "drivers.py:blind"
DRIVERS = """
    def blind(view):
        return 0.0, 0.0

    def wary(view):
        return -8.0, 0.0

    def fussy(view):
        assert view.speed < 41.5 / 3.6
        return 0.0, 0.0
"""
QUICK = {"workers": 0, "solver": "random", "episodes": 8}
SPEEDS, AHEAD = (30, 40, 50, 60), (20, 30, 60)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = copy_example(tmp_path)
    write(folder / "drivers.py", DRIVERS)
    write_variation(folder, listed("EgoSpeed_kph", *SPEEDS), listed("Ahead_m", *AHEAD))
    monkeypatch.chdir(folder)
    return folder


def collides(speed, ahead):
    """A blind ego does if it closes the gap between two 4.5 m cars within the scenario's 7 s."""
    return (speed - 40) / 3.6 * 7 > ahead - 4.5


def test_an_exact_grid_runs_each_allowed_combination_once(folder):
    write_variation(folder, listed("EgoSpeed_kph", 30, 40, 42, 60), listed("Ahead_m", 20, 30))
    result = ast.search("varied.xosc", controller=BLIND, exact_grid=True, workers=0, out="grid")
    history = result.history[~result.history.is_replay]
    expected = {each: collides(*each) for each in itertools.product((42, 60), (20, 30))}
    assert len(history) == 4
    assert (
        dict(zip(map(tuple, history.initial_states), history.outcomes == "failed", strict=True))
        == expected
    )
    assert "Of the grid's 4 combinations, each run once with no disturbance, 2 failed" in str(
        result
    )
    assert result.best.to_dict()["avoidable"] is True
    assert "careful and competent driver avoids it" in str(result)


def test_the_page_of_a_grid_does_not_claim_that_disturbances_were_tested(folder):
    write_variation(folder, listed("EgoSpeed_kph", 41, 42), listed("Ahead_m", 20, 30))
    result = ast.search("varied.xosc", controller=BLIND, exact_grid=True, workers=0, out="grid")
    page = html.unescape(ast.write_report(result).path.read_text())
    assert "No failure in the grid's 4 combinations, with no disturbance" in page
    assert "by the grid's 4 combinations with no disturbance." in page
    assert "Of the grid's 4 combinations, each run once with no disturbance, 0 failed." in page
    assert "None of this was tested" in page
    assert "Drawn at every step" not in page
    assert "unjudged" not in page


def test_a_grids_count_of_failures_names_what_it_could_not_judge(folder):
    write_variation(folder, listed("EgoSpeed_kph", 41, 42), listed("Ahead_m", 20, 30))
    options = {"controller": "drivers.py:fussy", "exact_grid": True, "workers": 0}
    result = ast.search("varied.xosc", out="grid", **options)
    page = ast.write_report(result).path.read_text()
    assert "0 failed. Errors or the validity rule left 2 episodes unjudged." in page


@slow
def test_a_grid_passes_only_when_it_is_whole(folder):
    options = {"controller": "drivers.py:wary", "exact_grid": True, "workers": 0, "batch": 1}
    with pytest.raises(ast.InputError, match="the grid has 6 combinations"):
        ast.search("varied.xosc", episodes=5, **options)
    assert ast.search("varied.xosc", time_limit=1e-6, **options).verdict != "passed"
    with pytest.raises(ast.Interrupted):
        ast.search("varied.xosc", out="cut", on_progress=interrupt_after(0), **options)
    whole = ast.resume("cut")
    assert (whole.verdict, whole.episodes - whole.replays) == ("passed", 6)
    assert "NOT" not in str(whole)  # nothing of a grid is left to try
    ast.search("varied.xosc", out="blind", **options | {"controller": BLIND})
    gain = str(ast.compare("blind", "cut"))
    assert "varied: better" in gain
    count = sum(collides(*each) for each in itertools.product(SPEEDS, AHEAD))
    assert f"0 failed only now and {count} only before" in gain
    assert not ast.compare("cut", "blind")


@slow
@pytest.mark.exhaustive
def test_the_command_line_finds_the_controller_again(folder, tmp_path):
    run = ["run", "variation.xosc", "--solver", "random", "--episodes", 12, "--workers", 2]
    found = cli_json(*run, "--controller", BLIND, "--out", "run", cwd=folder)
    assert (found["best"]["verified"], found["ruled_out"]) == (True, 0)
    moved = shutil.move(folder, tmp_path / "moved")
    assert "Changed" not in cli("replay", moved / "run", cwd=tmp_path).stdout
    assert ast.resume(moved / "run", episodes=16, workers=0).episodes > 12
    mended = cli("replay", "run", "--controller", "drivers.py:wary", cwd=moved).stdout
    assert "no longer fails" in mended


@slow
@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("cut_in.xosc", 'value="3"', 'value="4"'),
        ("varied.xosc", 'revMinor="3"', 'revMinor="2"'),
        ("catalogs/vehicles.xosc", 'length="4.5"', 'length="4.6"'),
        ("motorway.xodr", 'a="3.5"', 'a="3.6"'),
        ("drivers.py", "return 0.0", "return 0.1"),
    ],
)
def test_a_change_is_noticed(folder, file, old, new):
    ast.search("varied.xosc", controller=BLIND, out="run", **QUICK)
    edit(folder / file, old, new)
    with pytest.raises(ast.InputError, match=file.rpartition("/")[2]):
        ast.resume("run", episodes=12)


@slow
def test_a_road_that_a_parameter_picks_counts_and_a_missing_one_is_refused(folder):
    road = '<ParameterDeclaration name="Road" parameterType="string" value="motorway.xodr"/>'
    edit(folder / "cut_in.xosc", 'filepath="motorway.xodr"', 'filepath="$Road"')
    edit(folder / "cut_in.xosc", "<ParameterDeclarations>", f"<ParameterDeclarations>{road}")
    file = write_variation(folder, listed("Road", "motorway.xodr", "other.xodr"))
    with pytest.raises(ast.InputError, match=r"other\.xodr"):
        ast.load_problem(file)
    assert shutil.copy("motorway.xodr", folder / "other.xodr") in ast.load_problem(file).files


@slow
def test_a_program_and_an_object_as_controllers(folder, monkeypatch):
    program = """
        import json, sys
        for line in sys.stdin:
            request = json.loads(line)
            answer = {"acceleration": -8} if "objects" in request else {}
            print(json.dumps({"id": request.get("id"), **answer}), flush=True)
    """
    write(folder / "brake.py", program)
    result = ast.search("varied.xosc", controller=f"{sys.executable} brake.py", out="run", **QUICK)
    assert (result.failures, result.errors) == (0, 0)
    with monkeypatch.context() as patch:
        patch.chdir(folder.parent)
        assert ast.resume(folder / "run", episodes=10).errors == 0
    edit(folder / "brake.py", "-8", "0")
    with pytest.raises(ast.InputError, match=r"brake\.py"):
        ast.resume("run", episodes=12)
    assert ast.search("varied.xosc", controller=lambda view: 0.0, **QUICK).failures


@slow
def test_a_problem_file_adds_laws_and_keeps_what_the_variation_fixes(folder):
    sets = value_sets({"Model": "van", "Ahead_m": 20}, {"Model": "car", "Ahead_m": 25})
    write_variation(folder, sets, listed("OtherSpeed_kph", 25))
    text = """
        base = "varied.xosc"
        simulator.controller = { use = "drivers.py:blind" }
        simulator.parameters = { EgoSpeed_kph = 45 }
        disturbance = { sensor_x = { type = "gaussian", std = 2 } }
    """
    result = ast.search(write(folder / "mine.toml", text), **QUICK)
    first = {name: result.best.trace[name][0] * 3.6 for name in ("speed", "Other_speed")}
    assert first == pytest.approx({"speed": 45, "Other_speed": 25}, abs=0.1)
    assert result.best.actions.shape[1] == 1
    assert "Model is van" in str(result) or "Model is car" in str(result)
    assert not ast.search("mine.toml", controller="drivers.py:wary", **QUICK).failures


@slow
def test_estimate_boundary_explain_and_their_reports(folder):
    uniform = stochastic(
        "OtherSpeed_kph", f"<UniformDistribution>{span(35, 75)}</UniformDistribution>"
    )
    write_variation(folder, uniform, family="Stochastic")
    write(folder / "still.toml", 'base = "varied.xosc"\ndisturbance = {}')
    options = {"controller": BLIND, "workers": 0, "episodes": 60}
    edge = 55 - 3.6 * 25.5 / 7  # below which it catches up; the constraint ends the law at 55
    rate = ast.estimate("still.toml", method="monte-carlo", out="rate", **options)
    assert rate.low < (edge - 35) / 20 < rate.high
    found = ast.boundary("still.toml", out="map", **options)
    assert found.predict([[edge - 3], [edge + 8]]) == pytest.approx([1, 0], abs=0.1)
    ast.search("still.toml", controller=BLIND, out="run", **QUICK)
    assert "OtherSpeed_kph is" in str(ast.explain("run", budget=5000))
    for name in ("rate", "map", "run"):
        assert "OtherSpeed_kph" in (folder / ast.write_report(name)).read_text()


@slow
def test_a_folder_is_a_campaign(folder):
    (folder / "variation.xosc").unlink()
    write(folder / "more/broken.xosc", "<OpenSCENARIO>")
    options = {"exact_grid": True, "workers": 0}
    blind = ast.campaign(folder, controller=BLIND, out="blind", **options)
    verdicts = {job.scenario: job.verdict for job in blind.jobs}
    assert verdicts == {
        "cut_in.xosc": "failed",
        "more/broken.xosc": "error",
        "varied.xosc": "failed",
    }
    (folder / "more/broken.xosc").unlink()
    plan = write(folder / "plan.toml", 'problems = "."\ncontroller = "drivers.py:wary"')
    wary = ast.campaign(plan, out="wary", **options)
    assert wary.exit_status == 0
    assert not ast.compare("wary", "blind")


@pytest.mark.parametrize(
    ("problem", "controller", "message"),
    [
        ("cutin.xosc", None, "Did you mean 'cut_in.xosc'"),
        ("catalogs", None, "is a folder.*ast-sampling campaign catalogs"),
        ("catalogs/vehicles.xosc", None, "a catalog"),
        ("cut_in.xosc", "drivers.py", "say which controller"),
        ("cut_in.xosc", "drivers.py:blinde", "Did you mean 'blind'"),
        ("cut_in.xosc", "absent.fmu", "does not exist"),
        ("walk1d", BLIND, "takes no controller"),
    ],
)
def test_what_is_refused(folder, problem, controller, message):
    with pytest.raises(ast.InputError, match=message):
        ast.load_problem(problem, controller=controller)
