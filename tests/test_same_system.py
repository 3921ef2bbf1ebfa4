"""Workers test the system that the script, notebook or test has set up, or the search stops."""

import json
import sys

import pytest
import toys
from helpers import run, write
from toys import Walk, walk

from ast_sampling import campaign, search

PLANT = """
    import argparse, contextvars, dataclasses, enum, functools, os, threading
    import numpy as np
    from ast_sampling import ASTSimulator

    parser = argparse.ArgumentParser()
    parser.add_argument("--wall", type=float, default=1000)
    ARGS = parser.parse_args()
    WALL = 1000.0
    TABLE = {"walls": [1000.0], "lock": threading.Lock()}
    ALIAS = TABLE["walls"]
    MAP = np.full(3, 1000.0)
    HOOKS = []

    @dataclasses.dataclass
    class Config:
        wall: float = 1000.0

    CONFIG = Config()

    class Road:
        WALL = 1000.0
        def wall(self):
            return self.WALL

    def wall():
        return 1000.0

    def default(wall=1000.0):
        return wall

    @functools.lru_cache
    def loaded():
        return {"wall": 1000.0}

    @functools.singledispatch
    def by_type(value):
        return 1000.0

    class Surface(enum.Enum):
        DRY = 1000.0
        def __init__(self, wall):
            self.wall = wall

    CONTEXT = contextvars.ContextVar("wall", default=1000.0)
    LOCAL, FAULT = threading.local(), threading.Event()

    class Cart(ASTSimulator):
        def simulate(self, actions, s_0):
            import late
            at = min(
                loaded()["wall"], by_type(1), Surface.DRY.wall, CONTEXT.get(),
                getattr(LOCAL, "wall", 1000), 4 if FAULT.is_set() else 1000,
                *(each.WALL for each in Road.__subclasses__()),
                ARGS.wall, WALL, ALIAS[0], MAP.min(), CONFIG.wall, Road().wall(), wall(), default(),
                late.WALL, float(os.environ.get("WALL", 1000)), *(each() for each in HOOKS),
            )
            x = np.cumsum(actions[:, 0])
            self.distance = at - x.max()
            return (int((x >= at).argmax()) if x.max() >= at else -1), x

        def get_reward_info(self):
            return {"distance": self.distance}
"""
SCRIPT = """
import functools, os, sys, plant, late
from unittest import mock
from ast_sampling import *
{}
problem = Problem(plant.Cart(), Gaussian(1.0), horizon=10)
print(search(problem, episodes=100).best.surprise)
"""
SETTINGS = {
    "global": "plant.WALL = 4",
    "argument": "sys.argv += ['--wall', '4']; plant.ARGS = plant.parser.parse_args()",
    "beside a lock": "plant.TABLE['walls'][0] = 4",
    "array": "plant.MAP[1] = 4",
    "object": "plant.CONFIG.wall = 4",
    "class attribute": "plant.Road.WALL = 4",
    "method": "plant.Road.wall = lambda self: 4",
    "function": "near = 4; plant.wall = lambda: near",
    "default": "plant.default.__defaults__ = (4,)",
    "registry": "plant.HOOKS.append(lambda: 4)",
    "late import": "late.WALL = 4",
    "cached loader": "plant.loaded()['wall'] = 4",
    "script's cache": "plant.wall = functools.cache(lambda: 4)",
    "dispatcher": "plant.by_type.register(int, lambda _: 4)",
    "enum": "plant.Surface.DRY.wall = 4",
    "context": "plant.CONTEXT.set(4)",
    "thread": "plant.LOCAL.wall = 4",
    "event": "plant.FAULT.set()",
    "subclass": "class Narrow(plant.Road): WALL = 4",
    "stub": "sys.modules['late'] = type(sys)('late'); sys.modules['late'].WALL = 4",
    "mock": "mock.patch('plant.wall', return_value=4).start()",
    "autospec": "mock.patch('plant.Road.wall', autospec=True, return_value=4).start()",
    "wrapper": "plant.wall = functools.wraps(far := plant.wall)(lambda: far() / 250)",
    "environment": "os.environ['WALL'] = '4'",
}
QUICK = ("global", "beside a lock", "cached loader")
SURPRISE = 4**2 / (2 * 10)  # ten equal pushes to a wall at 4


@pytest.fixture
def plant(tmp_path):
    write(tmp_path / "late.py", "WALL = 1000.0")
    return write(tmp_path / "plant.py", PLANT)


@pytest.mark.parametrize(
    "kind",
    [pytest.param(each, marks=() if each in QUICK else pytest.mark.slow) for each in SETTINGS],
)
def test_what_a_script_sets_reaches_the_default_worker(plant, kind):
    script = write(plant.with_name("script.py"), SCRIPT.format(SETTINGS[kind]))
    found = run([sys.executable, script], plant.parent).stdout
    assert float(found) == pytest.approx(SURPRISE, rel=0.01)


def test_a_module_parses_the_scripts_command_line(plant):
    script = write(plant.with_name("script.py"), SCRIPT.format(""))
    found = run([sys.executable, script, "--wall", "4"], plant.parent).stdout
    assert float(found) == pytest.approx(SURPRISE, rel=0.01)


@pytest.mark.slow
def test_a_session_with_no_file_changes_a_setting_between_searches(plant):
    again = "plant.WALL = 8\nprint(search(problem, episodes=100).best.surprise)"
    cells = SCRIPT.format("plant.WALL = 4") + again
    found = run([sys.executable, "-"], plant.parent, input=cells).stdout.split()
    assert [*map(float, found)] == pytest.approx([SURPRISE, 4 * SURPRISE], rel=0.01)


@pytest.mark.slow
def test_a_tests_patch_reaches_workers_and_a_campaigns_jobs(monkeypatch):
    simulate = Walk.simulate
    monkeypatch.setattr(
        toys.Walk, "simulate", lambda self, actions, s_0: simulate(self, 2.5 * actions, s_0)
    )
    problem = walk(horizon=10)
    assert search(problem, episodes=100).best.surprise == pytest.approx(SURPRISE, rel=0.01)
    (job,) = campaign({"problems": {"walk": problem}, "episodes": 100}, out="jobs").jobs
    assert job.surprise == pytest.approx(SURPRISE, rel=0.01)


@pytest.mark.slow
def test_a_setting_that_cannot_be_sent_is_refused_with_its_remedy(plant):
    setting = "walls = (4 for _ in iter(int, 1)); plant.wall = lambda: next(walls)"
    script = write(plant.with_name("script.py"), SCRIPT.format(setting))
    refusal = run([sys.executable, script], plant.parent, status=1).stderr
    assert "plant.wall is not what a fresh import gives" in refusal
    assert "workers=0" in refusal


COMPILED = """
    import ctypes, pathlib
    import numpy as np
    from ast_sampling import ASTSimulator

    library = ctypes.CDLL(str(pathlib.Path(__file__).with_name("wall.so")))

    class Cart(ASTSimulator):
        def simulate(self, actions, s_0):
            x, at = np.cumsum(actions[:, 0]), library.get()
            return (int((x >= at).argmax()) if x.max() >= at else -1), {"distance": at - x}
"""
COMMANDS = """
    import json, compiled
    from ast_sampling import *

    compiled.library.set(4)
    problem = Problem(compiled.Cart(), Gaussian(1.0), horizon=10)
    said = {"check": str(check(problem))}

    def in_a_campaign(problem, **options):
        return campaign({"problems": {"cart": problem}} | options, out="jobs")

    for command in (search, estimate, assert_no_failure, in_a_campaign):
        try:
            said[command.__name__] = str(command(problem, episodes=40))
        except InputError as error:
            said[command.__name__] = str(error)

    def set_up():
        compiled.library.set(4)
        return compiled.Cart()

    remedied = search(problem.replace(simulator=set_up), episodes=100)
    print(json.dumps([said, remedied.best.surprise]))
"""


@pytest.mark.slow
def test_state_inside_a_compiled_library_is_noticed_and_the_remedy_works(tmp_path):
    source = "int wall = 1000; int get(void) { return wall; } void set(int at) { wall = at; }"
    run(["cc", "-shared", "-fPIC", "-o", "wall.so", write(tmp_path / "wall.c", source)], tmp_path)
    write(tmp_path / "compiled.py", COMPILED)
    script = write(tmp_path / "script.py", COMMANDS)
    said, surprise = json.loads(run([sys.executable, script], tmp_path).stdout)
    assert [name for name, words in said.items() if "another system" not in words] == []
    assert surprise == pytest.approx(SURPRISE, rel=0.01)


@pytest.mark.slow
def test_a_library_may_hold_the_script_and_the_standard_output(tmp_path):
    write(
        tmp_path / "site-packages/terminal.py",
        "import sys, __main__ as main\nout = None\nLIMIT = 10\n",
    )
    script = """
        import sys
        sys.path.append("site-packages")
        import terminal
        from ast_sampling import *

        class Limited(ASTSimulator):
            def simulate(self, actions, s_0):
                return (0 if actions.sum() > terminal.LIMIT else -1), None

        terminal.out, terminal.LIMIT = sys.stdout, 1
        print(search(Problem(Limited(), Gaussian(1.0), 1), "random", episodes=40, keep=1).verdict)
    """
    assert run([sys.executable, write(tmp_path / "s.py", script)], tmp_path).stdout == "failed\n"
