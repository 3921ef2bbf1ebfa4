import numpy as np
import pytest
from helpers import findings, write, write_problem

from ast_sampling import InputError, SimulatorError, load_problem, replay, resume, search

WALK = """\
name = "Straße"
horizon = 30
initial_state = [0.0]

[simulator]
use = "walk1d"
threshold = 10

[disturbance.step]
type = "gaussian"
std = 1.0
"""


def test_a_file_gives_the_same_search_as_the_built_in_problem(tmp_path):
    problems = (write(tmp_path / "walk.toml", WALK), "walk1d")
    from_file, built_in = (search(each, "random", budget=3000, workers=0) for each in problems)
    assert findings(from_file) == findings(built_in)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_however_it_was_saved(tmp_path, encoding, newline):
    file = tmp_path / "my Übung.TOML"
    file.write_text(WALK, encoding=encoding, newline=newline)
    assert load_problem(file).name == "Straße"


def test_every_kind_of_law_and_a_base(tmp_path):
    text = """
        base = "walk1d"
        reward = { use = "surprise", miss_penalty = 5 }
        [initial_state]
        x = { type = "uniform", low = -1, high = 3 }
        friction = 0.7
        [disturbance]
        gps = { type = "gaussian", cov = [[4, 1], [1, 1]], names = ["x", "y"], units = "m" }
        dropout = { type = "categorical", values = [0, 1], probabilities = [0.9, 0.1] }
        delay = { type = "gamma", a = 3, scale = 2 }
    """
    problem = load_problem(write(tmp_path / "all.toml", text))
    assert (problem.horizon, problem.reward.miss_penalty) == (30, 5)
    assert problem.disturbance.names == ("gps.x", "gps.y", "dropout", "delay")
    np.testing.assert_allclose(problem.disturbance.mode, [0, 0, 0, 4], atol=1e-6)
    np.testing.assert_allclose(problem.initial_state.mode, [1, 0.7])


def test_paths_and_neighbours_are_relative_to_the_file_in_workers_too(tmp_path):
    folder = tmp_path / "my Fälle"
    write(folder / "data/limit.txt", "2")
    write(folder / "lazy_neighbour.py", "FACTOR = 2")
    source = """
        import pathlib

        class Read(Walk):
            def __init__(self, table):
                from lazy_neighbour import FACTOR
                super().__init__(FACTOR * float(pathlib.Path(table).read_text()))
    """
    write_problem(folder, source, "my sim.py")
    text = WALK.replace('"walk1d"', '"my sim.py:Read"')
    write(folder / "p.toml", text.replace("threshold = 10", "table = { path = 'data\\limit.txt' }"))
    position = np.abs(search("my Fälle/p.toml", "random", budget=600).best.trace["trace"])
    assert position[:-1].max() < 4 <= position[-1]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("horizon", "horizn", "unknown key 'horizn'. Did you mean 'horizon'"),
        ("horizon = 30", "", "horizon is missing"),
        ("30", '"long"', "horizon must be a whole number"),
        ("30", "30 30", "line 2"),
        ("30", "1e9", "the limit is 100,000"),
        ("[0.0]", "[nan]", "initial_state must be finite"),
        ("[0.0]", "[" * 2000 + "]" * 2000, "nested too deeply"),
        ('"walk1d"', '"walk1"', "Did you mean 'walk1d'"),
        ('"walk1d"', '"gone.py:Walk"', "there is no file"),
        ("threshold", "treshold", "Did you mean 'threshold'"),
        ('"gaussian"', '"gausian"', "disturbance.step.type 'gausian'. Did you mean 'gaussian'"),
        ('type = "gaussian"', "", "disturbance.step.type is missing"),
        ("std = 1.0", "stdd = 1.0", "disturbance.step.*Did you mean 'std'"),
        ("std = 1.0", "std = -1.0", "disturbance.step: std must be positive"),
        ('"gaussian"\nstd = 1.0', '"gamma"', "disturbance.step.a is missing"),
        ("= 10", "= [{ path = 'gone.bin' }]", "simulator.threshold: .*gone.bin does not exist"),
        ("= 10", "= { use = 'drive' }", 'threshold.use must be "file.py:name"'),
        ('name = "Straße"', "reward = []", "reward is an empty list"),
        ('name = "Straße"', "reward = [{ use = 'surprise', weight = '2' }]", "must be a number"),
        ('name = "Straße"', "reward = [{ use = 'surprise', weight = nan }]", "must be finite"),
        ('name = "Straße"', "requirements = 2", "requirements must be a formula"),
        ('name = "Straße"', "validity = true", "validity must be a formula or a function"),
        ('name = "Straße"', 'files = ["gone.bin"]', "gone.bin does not exist"),
        ('name = "Straße"', 'base = "p.toml"', "its own base"),
        ('name = "Straße"', "#" * 6_000_000, "larger than the limit"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_file_gets_one_message_that_names_the_field(tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"p.toml: .*{message}"):
        load_problem(write(tmp_path / "p.toml", WALK.replace(old, new)))


def test_references_to_python(tmp_path):
    write_problem(tmp_path, "def build():\n    return walk(horizon=7)\n", "json.py")
    assert load_problem("json.py:build").horizon == 7
    assert load_problem("ast_simulators.walk:walk1d").horizon == 30
    for reference, message in {
        "json.py:biuld": "Did you mean 'build'",
        "jsn.py:build": "Did you mean 'json.py'",
        "json.py": "json.py:problem",
        "json.py:Walk": "must be a Problem",
        "no_such_module:problem": "there is no module",
        "crosswalk-eazy": "Did you mean 'crosswalk-easy'",
    }.items():
        with pytest.raises(InputError, match=message):
            load_problem(reference)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import no_such_thing", "No module named"),
        ("misbehave('spin')", "start-up time-out"),
        ("misbehave('segfault')", "Segmentation fault"),
    ],
)
@pytest.mark.slow
def test_a_file_that_cannot_be_imported_shows_the_users_line(tmp_path, source, message):
    with pytest.raises(SimulatorError, match=rf"(?s){message}.*case.py\", line 4"):
        search(write_problem(tmp_path, source), startup_timeout=4)


def test_two_versions_of_a_problem_each_get_their_own_neighbours(tmp_path):
    for limit in (3, 40):
        write(tmp_path / f"v{limit}/controller.py", f"LIMIT = {limit}")
        source = "import controller\nproblem = walk(Walk(controller.LIMIT))"
        assert load_problem(write_problem(tmp_path / f"v{limit}", source)).simulator.limit == limit
    write(tmp_path / "v40/controller.py", "LIMIT = 500")
    assert load_problem("v40/case.py:problem").simulator.limit == 500


def test_a_replay_names_only_what_the_file_changes(tmp_path):
    search("crosswalk-easy", "random", episodes=3, workers=0, out="run")
    text = 'base = "crosswalk-easy"\nsimulator = { use = "crosswalk", braking = 9.5 }'
    changes = replay("run", problem=write(tmp_path / "mended.toml", text)).changes
    assert changes == ["simulator.braking was 9.0 and is now 9.5"]


@pytest.mark.slow
def test_paths_and_objects_are_found_anywhere_in_an_argument(tmp_path):
    source = """
        class Judged(Walk):
            def __init__(self, parts):
                (part,) = parts
                super().__init__(part["limit"](open(part["files"][0]).read()))
    """
    write_problem(tmp_path, source)
    write(tmp_path / "limit.txt", "2")
    write(tmp_path / "rules.py", "def limit(text):\n    return 2 * float(text)")
    parts = 'parts = [{ limit = { use = "rules.py:limit" }, files = [{ path = "limit.txt" }] }]'
    text = WALK.replace('"walk1d"', '"case.py:Judged"').replace("threshold = 10", parts)
    result = search(write(tmp_path / "p.toml", text), "random", budget=600, workers=1, out="run")
    position = np.abs(result.best.trace["trace"])
    assert position[:-1].max() < 4 <= position[-1]

    write(tmp_path / "rules.py", "def limit(text):\n    return 20 * float(text)")
    write(tmp_path / "limit.txt", "3")
    with pytest.raises(InputError, match=r"(?s)limit\.txt.*source of rules\.py has changed"):
        resume("run", budget=900, workers=0)


def test_a_simulator_can_bring_its_own_disturbance(tmp_path):
    text = 'horizon = 5\nsimulator = { use = "crosswalk", pedestrians = 3 }'
    assert load_problem(write(tmp_path / "p.toml", text)).disturbance.size == 18
    write_problem(tmp_path, "")
    with pytest.raises(InputError, match="disturbance is missing"):
        load_problem(write(tmp_path / "p.toml", 'horizon = 5\nsimulator = "case.py:Walk"'))


def test_a_file_changes_some_arguments_of_its_bases_simulator(tmp_path):
    write(tmp_path / "two.toml", 'base = "crosswalk-hard"\nsimulator.pedestrians = 2')
    problem = load_problem(write(tmp_path / "p.toml", 'base = "two.toml"\nsimulator.braking = 7'))
    assert problem.simulator().get_parameters() == {"dt": 0.05, "pedestrians": 2, "braking": 7}
    assert problem.disturbance.size == 12

    law = 'disturbance = { type = "gaussian", std = [1, 1, 1, 1, 1, 1] }'
    write(tmp_path / "two.toml", f'base = "crosswalk-hard"\n{law}')
    assert load_problem("p.toml").disturbance.scale.tolist() == [1] * 6


def test_a_base_is_not_rebuilt_from_parameters_that_it_has_converted(tmp_path):
    source = """
        class InFeet(Walk):
            def __init__(self, limit, colour="red"):
                self.limit = 0.3048 * limit

        problem = walk(InFeet(10))
    """
    write_problem(tmp_path, source)
    with pytest.raises(InputError, match="cannot be built again"):
        load_problem(write(tmp_path / "p.toml", 'base = "case.py:problem"\nsimulator.colour = "b"'))


def test_a_list_of_rewards_is_their_weighted_sum(tmp_path):
    rewards = '[{ use = "surprise", weight = 2, miss_penalty = 5 }, "log-likelihood"]'
    file = write(tmp_path / "p.toml", f'base = "walk1d"\nreward = {rewards}')
    best = search(file, "random", budget=3000, workers=0).best
    assert best.return_ == pytest.approx(-2 * best.surprise + best.log_likelihood)
