"""A stored result is used again only for the same system."""

import collections
import dataclasses
import functools
import json
import os
import shutil
import socket
import sys
import types

import numpy as np
import pytest
from helpers import ROOT, cli, run, write
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import interp1d

from ast_sampling import ASTSimulator, Gaussian, InputError, Problem, campaign, resume, search
from ast_sampling.problems.changes import changes_since
from ast_sampling.problems.describe import describe
from ast_sampling.problems.loading import locate


class Bounded(ASTSimulator):
    """Its state stays within ±1, so a limit of 2 is safe and one of 0.5 is not."""

    def __init__(self, controller, read=None):
        self.controller, self.read = controller, read

    def simulate(self, actions, s_0):
        is_out = np.abs(np.tanh(actions[:, 0].cumsum())) >= self.read(self.controller)
        return (int(is_out.argmax()) if is_out.any() else -1), None


class Private:
    def __init__(self, limit):
        self._limit = limit


@dataclasses.dataclass(slots=True)
class Slots:
    limit: object


Pair = collections.namedtuple("Pair", "left right")


def closure(limit):
    return lambda _: limit


CONTROLLERS = {
    "private": (Private, lambda it: it._limit),
    "slots": (Slots, lambda it: it.limit),
    "namespace": (lambda limit: types.SimpleNamespace(limit=limit), lambda it: it.limit),
    "interpolant": (lambda limit: interp1d([0, 1], [limit, limit]), lambda it: it(0.5)),
    "polynomial": (lambda limit: np.poly1d([limit]), lambda it: it(0.5)),
    "closure": (closure, lambda it: it(0)),
    "large array": (lambda limit: np.r_[np.full(5000, 9), limit, np.full(5000, 9)], np.min),
}


def gate(controller, read):
    problem = Problem(Bounded(controller, read), Gaussian(1.0), 10)
    plan = {"problems": {"p": problem}, "episodes": 30, "workers": 0, "solvers": ["random"]}
    return campaign(plan, out="jobs")


def written_at(result):
    return (result.jobs[0].folder / "run.db").stat().st_mtime_ns


@pytest.mark.parametrize(
    "kind",
    [pytest.param(it, marks=pytest.mark.slow if i else ()) for i, it in enumerate(CONTROLLERS)],
)
@pytest.mark.exhaustive
def test_a_campaign_reuses_a_pass_until_the_controller_changes(kind):
    make, read = CONTROLLERS[kind]
    first = gate(make(2.0), read)
    then = written_at(first)
    assert (first.exit_status, written_at(gate(make(2.0), read))) == (0, then)
    assert gate(make(0.5), read).exit_status == 1


def test_what_cannot_be_identified_is_named_and_run_again(caplog):
    with socket.socket() as connection:
        then = written_at(gate(connection, closure(2)))
        assert written_at(gate(connection, closure(2))) != then
    assert "simulator.controller, which holds a socket.socket, cannot be identified" in caplog.text


def test_resuming_with_another_controller_is_refused():
    make, read = CONTROLLERS["private"]
    before, after = (Problem(Bounded(make(each), read), Gaussian(1.0), 10) for each in (2.0, 0.5))
    search(before, episodes=20, workers=0, out="run")
    with pytest.raises(InputError, match=r"simulator\.controller has changed"):
        resume("run", problem=after, episodes=40)
    assert resume("run", problem=before, episodes=40).episodes == 40


SIMULATOR = """
import sys, importlib, pathlib, numpy as np
from ast_sampling import *
here = pathlib.Path(__file__).parent
{}
class Bounded(ASTSimulator):
    def __init__(self, table=None):
        self.table = table
    def simulate(self, actions, s_0):
        {}
        is_out = abs(np.tanh(np.cumsum(actions[:, 0]))) >= limit
        return (int(is_out.argmax()) if is_out.any() else -1), None
"""
PROBLEM = """
horizon = 10
disturbance = {{ type = "gaussian", std = 1 }}
[simulator]
use = "sim.py:Bounded"
{}
"""
EDITS = {
    "src/ctl.py": ("sys.path.insert(0, str(here / 'src'))", "import ctl; limit = ctl.L"),
    "ctl.py": ("ctl = importlib.import_module('ctl')", "limit = ctl.L"),
    "pkg/__init__.py": ("import pkg.sub", "limit = pkg.L"),
    "limit.txt": ("", "limit = float((here / 'limit.txt').read_text()[2:])"),
    "cached.txt": (
        "import functools; load = functools.cache(lambda name: (here / name).read_text()); "
        "load('cached.txt')",
        "limit = float(load('cached.txt')[2:])",
    ),
    "both.txt": ("", "limit = float(open(here / 'both.txt', 'r+').read()[2:])"),
    "p.toml": ("", "limit = self.table['a']['b']['c']['d']['e']['L']"),
}


@pytest.mark.parametrize("file", EDITS)
@pytest.mark.slow
def test_a_campaign_sees_an_edit_to_whatever_the_workers_loaded(file, tmp_path):
    write(tmp_path / "sim.py", SIMULATOR.format(*EDITS[file]))
    write(tmp_path / "pkg/sub.py", "")
    write(tmp_path / "p.toml", PROBLEM.format(""))
    write(tmp_path / "c.toml", 'problems = ["p.toml"]\nepisodes = 20\nsolvers = ["random"]')
    for limit, status in ((2.0, 0), (0.5, 1)):
        deep = PROBLEM.format(f"table.a.b.c.d.e.L = {limit}")
        write(tmp_path / file, deep if file == "p.toml" else f"L={limit}")
        cli("campaign", "c.toml", "--out", "jobs", cwd=tmp_path, status=status)


@pytest.mark.slow
@pytest.mark.parametrize(
    "reading",
    [
        "limit = 0.5 if list(here.glob('maps/*.txt')) else 2",
        "limit = 0.5 if configparser.ConfigParser().read(here / 'maps/new.txt') else 2",
    ],
)
@pytest.mark.exhaustive
def test_a_campaign_sees_a_file_appear(reading, tmp_path):
    write(tmp_path / "sim.py", SIMULATOR.format("import configparser", reading))
    write(tmp_path / "p.toml", PROBLEM.format(""))
    write(tmp_path / "maps/readme", "")
    write(tmp_path / "c.toml", 'problems = ["p.toml"]\nepisodes = 20\nsolvers = ["random"]')
    for _ in range(2):
        assert "reused" not in cli("campaign", "c.toml", "--out", "jobs", cwd=tmp_path).stderr
    write(tmp_path / "maps/new.txt", "")
    cli("campaign", "c.toml", "--out", "jobs", cwd=tmp_path, status=1)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_a_copied_project_resumes_with_its_own_files_and_a_gate_minds_its_data(tmp_path):
    project = tmp_path / "project"
    write(project / "sim.py", SIMULATOR.format(*EDITS["limit.txt"]))
    write(project / "p.toml", PROBLEM.format(""))
    write(project / "limit.txt", "L=2")
    cli("run", "p.toml", "--episodes", "20", "--out", "run", cwd=project)
    write(shutil.copytree(project, copy := tmp_path / "copy") / "limit.txt", "L=0.5")
    gate = ["resume", "run", "--episodes", "40", "--fail-if-found"]
    assert "limit.txt has changed" in cli(*gate, cwd=copy, status=2).stderr
    assert not cli(*gate, cwd=project).stderr


# A recipe is plain JSON, from which any process builds the same nested argument.
LEAVES = {
    "int": lambda n: n,
    "float": lambda n: 1 + n * 2**-52,
    "text": lambda n: "x" * 300 + str(n),
    "bytes": lambda n: b"%d" % n,
    "array": lambda n: np.r_[np.zeros(2000), n, np.zeros(2000)],
    "records": lambda n: np.array([(1.0, n)], "f4, i8"),
    "set": lambda n: {"a", "b", "c", str(n)},
    "generator": np.random.default_rng,
    "polynomial": lambda n: np.poly1d([1, n]),
}
CONTAINERS = {
    "list": list,
    "tuple": tuple,
    "deque": collections.deque,
    "dict": lambda parts: {f"key {i}": each for i, each in enumerate(parts)},
    "named tuple": lambda parts: Pair(parts[0], parts[1:]),
    "private": Private,
    "slots": Slots,
    "namespace": lambda parts: types.SimpleNamespace(parts=parts),
    "closure": closure,
    "partial": lambda parts: functools.partial(max, *parts),
    "method": lambda parts: Private(parts).__init__,
    "objects": lambda parts: np.array([Private(parts), None]),
}
RECIPES = st.recursive(
    st.tuples(st.sampled_from(sorted(LEAVES)), st.integers(0, 99)),
    lambda inner: st.tuples(
        st.sampled_from(sorted(CONTAINERS)), st.lists(inner, min_size=1, max_size=3)
    ),
    max_leaves=6,
)


def build(recipe):
    kind, content = recipe
    return LEAVES[kind](content) if kind in LEAVES else CONTAINERS[kind]([*map(build, content)])


def with_one_leaf_changed(recipe):
    kind, content = recipe
    if kind in LEAVES:
        yield kind, content + 1
        return
    for i, part in enumerate(content):
        for other in with_one_leaf_changed(part):
            yield kind, [*content[:i], other, *content[i + 1 :]]


def described(recipe):
    return describe(locate(Problem(Bounded(build(recipe)), Gaussian(1.0), 10)))


ELSEWHERE = """
import json, sys
from test_identity import described
print(json.dumps([described(each) for each in json.load(sys.stdin)]))
"""


@pytest.mark.slow
def test_any_leaf_changes_the_identity_and_another_process_does_not(tmp_path):
    seen = []

    @settings(max_examples=25)
    @given(RECIPES, st.integers(0, 8))
    def check(recipe, depth):
        for _ in range(depth):
            recipe = "dict", [recipe]
        seen.append((recipe, before := described(recipe)))
        for other in with_one_leaf_changed(recipe):
            assert changes_since(before, {}, described(other)).certain, other

    check()
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests"), "PYTHONHASHSEED": "1"}
    recipes = json.dumps([recipe for recipe, _ in seen])
    done = run([sys.executable, "-c", ELSEWHERE], tmp_path, input=recipes, env=environment)
    for (recipe, here), there in zip(seen, json.loads(done.stdout), strict=True):
        assert changes_since(json.loads(json.dumps(here)), {}, there) == ([], [], []), recipe


@pytest.mark.slow
def test_a_script_is_the_same_system_when_it_is_imported(tmp_path):
    script = (ROOT / "examples/walk.py").read_text().partition("if __name__")[0]
    script += """distance = 3  # no more than the name of an attribute
if __name__ == "__main__":
    from ast_sampling import resume
    search(problem, "random", episodes=20, workers=0, out="run")
    print(resume("run", episodes=30).episodes)
"""
    (tmp_path / "mine.py").write_text(script)
    done = run([sys.executable, "mine.py"], tmp_path)
    assert (done.stdout, done.stderr) == ("30\n", "")
