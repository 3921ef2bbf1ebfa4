"""Uses each dependency once. `make test-least` runs this on their oldest versions."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, cli, run

import ast_sampling as ast


@pytest.mark.parametrize("solver", ["auto", "cma-es"])
def test_base_solvers(solver):
    best = ast.search("walk1d", solver, episodes=400, workers=0).best
    assert 1 <= best.surprise / (10**2 / 60) < 2  # times the optimum


def test_base_commands(tmp_path):
    cli("run", "crosswalk-medium", "--out", "run", cwd=tmp_path)
    assert ast.explain("run", budget=3000, workers=0).modes
    assert "<svg" in Path(ast.write_report("run")).read_text()
    problem = ast.load_problem("walk1d").replace(requirements="always(position < 5)")
    assert 0.2 < ast.estimate(problem, episodes=2000, workers=0).probability < 0.5
    Path("walls.csv").write_text("threshold\n10\n", encoding="utf-16")
    plan = {"problems": ["walk1d"], "variants": "walls.csv", "episodes": 30, "workers": 0}
    assert ast.campaign(plan, out="jobs").exit_status == 1


def test_base_scenarios():
    result = ast.search(ROOT / "examples/cut_in/variation.xosc", exact_grid=True, workers=0)
    assert (result.episodes - result.replays, result.errors) == (54, 0)


def test_base_fitting():
    rng = np.random.default_rng(0)
    spreads = np.repeat(rng.choice([1, 5], 40), 50)
    ast.fit(spreads * rng.normal(size=2000), out="law.toml")
    assert ast.check_law(ast.load_law("law.toml"))
    assert ast.check_law(ast.Mixture([ast.Gaussian(1), ast.Uniform(2, 3)]))


def test_extras_logs():
    import asammdf
    import pyarrow.parquet

    values = np.random.default_rng(0).normal(size=200)
    pyarrow.parquet.write_table(pyarrow.table({"x": values}), "a.parquet")
    with asammdf.MDF() as mdf:
        mdf.append([asammdf.Signal(values, np.arange(200) / 10, name="x")])
        mdf.save("a.mf4")
    for file in ("a.parquet", "a.mf4"):
        assert ast.fit(file, columns="x", law="gaussian").log.values.ravel().tolist() == [*values]


def test_extras_simulators(tmp_path):
    examples = shutil.copytree(ROOT / "examples", tmp_path / "examples")
    build = [
        sys.executable,
        "-m",
        "pythonfmu",
        "build",
        "-f",
        "cruise_control.py",
        "--handle-state",
    ]
    run(build, examples / "cruise_control")
    files = "cart_pole.toml", "cruise_control/problem.toml"
    for problem in ("highway-cut-in", "sumo-crossing", *(examples / each for each in files)):
        assert ast.search(problem, episodes=5, workers=0).errors == 0


def test_extras_learners_and_exports():
    ast.search("walk1d", "ppo", budget=4000, workers=0, out="learner")
    ast.search("crosswalk-medium", workers=0, out="run")
    assert ast.export("learner", "tensorboard").files
    assert ast.export("run", "openscenario").files
