"""Every public function names its options and shows one use, where an editor looks for them."""

import ast
import inspect
import json
import re
import shutil
import textwrap
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT

import ast_sampling
from ast_sampling.interop import toolbox
from ast_simulators import openscenario

FUNCTIONS = {
    name: each
    for package in (ast_sampling, toolbox, openscenario)
    for name in package.__all__
    if inspect.isfunction(each := getattr(package, name))
} | {"Study": ast_sampling.Study.__init__}
# The others' examples read what these have saved.
FIRST = ["search", "estimate", "boundary", "campaign", "fit", "explain", "Study", "open_study"]


def docstring(name):
    """That in the source, since an editor does not see what a decorator adds."""
    (function,) = ast.parse(textwrap.dedent(inspect.getsource(FUNCTIONS[name]))).body
    return ast.get_docstring(function)


def example(name):
    """The paragraph after the summary."""
    return textwrap.dedent(docstring(name).split("\n\n")[1])


@pytest.mark.parametrize("name", FUNCTIONS)
def test_it_names_each_parameter_and_shows_a_call(name):
    parameters = inspect.signature(FUNCTIONS[name]).parameters.keys() - {"self", "options"}
    assert parameters <= set(re.findall(r"\w+", docstring(name)))
    calls = [node for node in ast.walk(ast.parse(example(name))) if isinstance(node, ast.Call)]
    assert name in [ast.unparse(call.func) for call in calls]


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "examples/cut_in", tmp_path / "work"))
    monkeypatch.syspath_prepend(ROOT / "examples")
    shutil.copy(ROOT / "examples/walk.py", ".")
    shutil.copy(ROOT / "examples/own_solver/hill_climber.py", ".")
    log = np.c_[0.1 * np.arange(150), np.random.default_rng(0).normal(size=150)]
    np.savetxt("drives.csv", log, delimiter=",", header="time,acceleration", comments="")
    (tmp_path / "work/mended.toml").write_text('base = "walk1d"\nsimulator.threshold = 1000')
    for folder in ("runs/last-week", "runs/today"):
        ast_sampling.search("walk1d", "random", episodes=100, workers=0, out=folder)

    names = {"np": np} | FUNCTIONS
    exec("from ast_sampling import *; from toolbox_wrapper import *", names)
    for name in dict.fromkeys([*FIRST, *FUNCTIONS]):
        if name == "tell":
            answer_a_request()
        exec(compile(example(name), f"the example of {name}", "exec"), dict(names))


def answer_a_request():
    with ast_sampling.open_study("runs/rig") as study:
        request = study.ask()[0]
    Path("answers").mkdir()
    Path("answers/17.json").write_text(json.dumps({"id": request.id, "failure_index": -1}))
