import os
import re
import shutil
import sys

import numpy as np
import pytest
from helpers import ROOT, cli, cli_json, findings, run, write

from ast_sampling import check, load_problem, search

EXAMPLES = ROOT / "examples"


def output_of(name, folder):
    return run([sys.executable, EXAMPLES / name], folder).stdout


@pytest.mark.slow
@pytest.mark.exhaustive
def test_walk_finds_the_exact_optimum_with_any_number_of_workers(tmp_path):
    surprise = float(output_of("walk.py", tmp_path).split()[0])
    assert 5 / 3 <= surprise < 1.01 * 5 / 3
    one, three = (search(f"{EXAMPLES}/walk.py:problem", budget=50_000, workers=n) for n in (1, 3))
    assert findings(one) == findings(three)
    assert one.best.surprise == surprise


def test_the_readme_shows_the_walk_example():
    code = (EXAMPLES / "walk.py").read_text().partition("\n\n")[2]
    assert code in (ROOT / "README.md").read_text()


@pytest.mark.slow
def test_a_scripts_run_can_be_replayed_and_resumed_from_the_command_line(tmp_path):
    script = (EXAMPLES / "walk.py").read_text().replace("50_000", "3000, out='run'")
    run([sys.executable, write(tmp_path / "script.py", script)], tmp_path)
    assert "still fails: 2" in cli("replay", "run", cwd=tmp_path).stdout
    assert cli_json("resume", "run", "--budget", "6000", cwd=tmp_path)["steps"] > 5000


@pytest.mark.slow
def test_validate_vehicle(tmp_path):
    numbers = re.findall(r"[\d.]+", output_of("validate_vehicle.py", tmp_path))
    before, still, stored, steps, after = map(float, numbers)
    assert 60 < before < 200
    assert still < stored
    assert steps < 2000
    assert after < 1.5 * before


@pytest.mark.slow
def test_own_simulator(tmp_path):
    summary = output_of("own_simulator.py", tmp_path)
    assert "Found a verified failure of Following" in summary
    assert "lead_acceleration reaches -" in summary  # the lead car brakes
    report = check(f"{EXAMPLES}/own_simulator.py:problem", workers=0)
    assert report, report


def test_two_pedestrians():
    problem = load_problem(EXAMPLES / "two_pedestrians.toml")
    trace = search(problem, episodes=200, workers=0, stop_at_first_failure=True).best.trace
    is_level = np.abs(trace["pedestrian_x"][-1] - trace["car_x"][-1]) <= 2.5
    assert (is_level & (np.abs(trace["pedestrian_y"][-1]) <= 1.4)).any()


@pytest.mark.slow
def test_own_solver_plugs_in_by_entry_point(tmp_path):
    source = shutil.copytree(EXAMPLES / "own_solver", tmp_path / "source")
    run([sys.executable, "-m", "pip", "install", "--target", "site", source], tmp_path)
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    arguments = ["run", "walk1d", "--solver", "hill-climber", "--option", "step=0.1"]
    result = cli_json(*arguments, cwd=tmp_path, env=environment)
    assert result["best"]["verified"]
    assert result["best"]["surprise"] < 3
