"""Real FMUs, built here: FMI 3 from C, and FMI 2 with pythonfmu."""

import os
import re
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import fmpy
import numpy as np
import pytest
from helpers import ROOT, cli, cli_json, findings, run, write

from ast_sampling import Actor, Gaussian, InputError, Problem, SimulatorError, check, resume, search
from ast_simulators import FMU

SOURCE = ROOT / "tests/data/fmi3"
HEADERS = Path(fmpy.__file__).parent / "c-code"
LIBRARY = f"binaries/{fmpy.platform_tuple}/point{fmpy.sharedLibraryExtension}"
REPORT_ERROR, CRASH, GIVE_NAN, END = 1, 2, 3, 4
NOTHING = np.zeros(0)
CONTROLLED = {"controller": abs, "controls": ["gear"]}


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """The temporary folder, which every test must leave empty."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", None)
    yield folder
    assert list(folder.iterdir()) == []


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    """Packs the FMI 3 model, with the compiler's `flags` and with edits to its description."""
    folder, libraries = tmp_path_factory.mktemp("fmi3"), {}
    # The standard wants every function, even those that a model has no use for.
    functions = re.findall(r"#define (fmi3\w+) ", (HEADERS / "fmi3Functions.h").read_text())
    stubs = [f"__attribute__((weak)) int {name}(void) {{ return 3; }}" for name in functions]
    write(folder / "stubs.c", "\n".join(stub for stub in stubs if "FullName" not in stub))

    def pack(*flags, edits=(), library=LIBRARY):
        if flags not in libraries:
            sources = [SOURCE / "model.c", "stubs.c"]
            run(["cc", "-shared", "-fPIC", f"-I{HEADERS}", *flags, *sources, "-oa.so"], folder)
            libraries[flags] = (folder / "a.so").read_bytes()
        description = (SOURCE / "modelDescription.xml").read_text()
        for old, new in edits:
            assert old in description
            description = description.replace(old, new)
        with zipfile.ZipFile("point.fmu", "w") as archive:
            archive.writestr("modelDescription.xml", description)
            archive.writestr(library, libraries[flags])
        return Path("point.fmu").absolute()

    return pack


@pytest.fixture
def open_fmu():
    opened = []
    yield lambda *given, **named: opened.append(FMU(*given, **named)) or opened[-1]
    for simulator in opened:
        simulator.close()


def pushed(file, **arguments):
    return Problem(FMU(file, ["force"], distance="margin", **arguments), Gaussian([1.0, 1.0]), 8)


def build_fmi2(source, folder):
    run([sys.executable, "-m", "pythonfmu", "build", "-f", source, "--handle-state"], folder)


def test_the_fmi3_model_is_valid(build):
    from fmpy.validation import validate_fmu

    assert validate_fmu(str(build())) == []


def test_fmi3_follows_newtons_law_with_arrays_and_every_kind_of_variable(build, open_fmu):
    simulator = open_fmu(
        build(),
        ["gear", "force", "coast"],
        initial_state=["x"],
        parameters={"body": {"mass": 4}, "limit": 6.5},
        failure="is_out",
        distance="margin",
    )
    # Gear 2 gives accelerations of 1 and -2 for two seconds, and then it coasts.
    actions = np.array([[1.7, 2, -4, 0.4]] * 4 + [[1.7, 2, -4, 0.6]] * 6)
    index, trace = simulator.simulate(actions, np.array([1.0]))
    x = [1.125, 1.5, 2.125, 3, 4, 5, 6, 7]
    assert index == 7
    np.testing.assert_array_equal(trace["position"], [[each, -2 * (each - 1)] for each in x])
    np.testing.assert_array_equal(trace["distance"], 6.5 - np.array(x))
    assert trace["gear_seen"].tolist() == [2] * 8
    assert trace["is_out"].tolist() == [False] * 7 + [True]
    signals = simulator.describe_signals()
    assert signals.time_step == 0.5
    assert signals.units == {"position": "m", "margin": "m", "distance": "m"}


def test_a_controller_sees_and_sets_arrays(build, open_fmu):
    simulator = open_fmu(
        build(),
        ["observation.position", "force"],
        controller=lambda seen: -8 * seen["position"],
        controls=["force"],
    )
    _, trace = simulator.simulate(np.array([[1, 2, 16, 0.0]]), NOTHING)
    assert trace["position"].tolist() == [[1, -2]]  # an eighth of the force


def test_outputs_can_be_any_variables_under_new_names(build, open_fmu):
    outputs = {"t": "time", "letters": "label_length"}
    fixed = {"label": "Zoë", "force": [8, 0]}
    actors = [{"name": "car", "x": "t", "is_ego": True}, Actor("post", 3.0)]
    with pytest.warns(UserWarning, match="steps by 0.5 s, and time_step, 0.25, is no multiple"):
        simulator = open_fmu(
            build(), ["gear"], outputs=outputs, parameters=fixed, time_step=0.25, actors=actors
        )
    index, trace = simulator.simulate(np.ones((2, 1)), NOTHING)
    assert index == -1
    np.testing.assert_equal(trace, {"t": [100.25, 100.5], "letters": [4, 4]})
    assert simulator.describe_signals().actors == [Actor("car", "t", is_ego=True), actors[1]]


def test_parameters_can_change_between_episodes(build, open_fmu):
    simulator = open_fmu(build(), ["force"], distance="margin")
    actions = np.tile([2.0, 0.0], (10, 1))  # so x = t², and t = (index + 1) / 2
    assert simulator.simulate(actions, NOTHING)[0] == 6
    simulator.set_parameters({"limit": 4})
    assert simulator.simulate(actions, NOTHING)[0] == 3


def test_the_search_finds_the_known_likeliest_failure(build):
    problem = pushed(build())
    assert (report := check(problem)), report
    # The last position is the sum of these weights times the forces.
    weights = 0.25 * (np.arange(8) + 0.5)
    best = search(problem, budget=8000).best
    assert best.verified
    assert best.surprise == pytest.approx(10**2 / (2 * weights @ weights), rel=0.05)


SINGLE_USE = ("-DRESET_STATUS=fmi3Error", "-DSINGLE_USE", "-Wl,-z,nodelete")
DECLARED = [("<CoSimulation ", '<CoSimulation canBeInstantiatedOnlyOncePerProcess="true" ')]


@pytest.mark.parametrize(
    ("flags", "edits", "arguments"),
    [
        ((), [('State="true"', 'State="false"')], {}),
        (("-DRESET_STATUS=fmi3Error",), (), {}),
        (("-DRESET_STATUS=fmi3Fatal",), (), {}),
        (("-DRESET_STATUS=fmi3OK",), (), {}),
        (("-DRESET_STATUS=fmi3OK",), (), {"restart": "reload"}),
        (SINGLE_USE, (), {}),
        (SINGLE_USE, DECLARED, {}),
    ],
)
def test_awkward_fmus_give_the_same_search(build, flags, edits, arguments):
    options = {"solver": "mcts", "budget": 400, "workers": 0}
    expected = search(pushed(build(), parameters={"limit": 3}), **options)
    assert expected.best.verified
    awkward = pushed(build(*flags, edits=edits), parameters={"limit": 3}, **arguments)
    assert findings(search(awkward, **options)) == findings(expected)


def test_check_passes_an_fmu_whose_reset_does_nothing_since_it_is_reloaded(build):
    assert (report := check(pushed(build("-DRESET_STATUS=fmi3OK")), workers=0)), report


def test_two_copies_of_a_single_use_fmu_run_side_by_side(build, open_fmu):
    file = build(*SINGLE_USE, edits=DECLARED)
    one, other = open_fmu(file, ["force"]), open_fmu(file, ["force"])
    one.reset(NOTHING), other.reset(NOTHING)
    assert one.closed_loop_step(np.array([8.0, 0]))[0] == 1
    assert other.closed_loop_step(np.array([16.0, 0]))[0] == 2


def test_snapshots_are_restored_and_freed(build, open_fmu):
    simulator, push = open_fmu(build(), ["force"], outputs=["x", "states"]), np.array([8.0, 0])
    simulator.reset(NOTHING)
    simulator.closed_loop_step(push)
    snapshot = simulator.clone_state()
    simulator.reset(NOTHING)
    simulator.restore_state(snapshot)
    del snapshot
    assert simulator.closed_loop_step(push).tolist() == [4, 0]


@pytest.mark.parametrize(
    ("fault", "workers", "message"),
    [
        (REPORT_ERROR, 0, r"point.fmu: fmi3DoStep failed.*\nIts log:\nthe solver diverged"),
        (GIVE_NAN, 0, "point.fmu gave NaN for position"),
        (CRASH, 2, "the process died"),
    ],
)
def test_a_faulty_step_is_an_error_and_the_search_goes_on(build, fault, workers, message):
    problem = pushed(build(), parameters={"fault": fault, "limit": 3})
    result = search(problem, solver="random", budget=400, workers=workers)
    assert result.best.verified
    assert result.errors
    for error in result.saved_errors.values():
        assert re.match(message, error.message)
        assert error.actions[:, 1].max() > 2


def test_a_crash_in_the_last_episode_leaves_nothing_behind(build, tmp_path, scratch):
    problem = f"""
        horizon = 1
        disturbance = {{ type = "gaussian", std = [1, 1], mean = [0, 3] }}
        [simulator]
        use = "fmu"
        file = {{ path = "{build().name}" }}
        inputs = ["force"]
        parameters.fault = {CRASH}
    """
    file = write(tmp_path / "problem.toml", problem)
    assert "the process died" in cli("check", file, cwd=tmp_path, status=1).stdout
    assert list(scratch.iterdir()) == []


def test_an_fmu_can_end_the_episode(build, open_fmu):
    simulator = open_fmu(build(), ["force"], parameters={"fault": END}, distance="margin")
    index, trace = simulator.simulate(np.array([[0, 0], [0, 3], [99, 0.0]]), NOTHING)
    assert (index, len(trace["margin"])) == (-1, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"inputs": ["forse"]}, "variable in inputs: 'forse'. Did you mean 'force'"),
        ({"inputs": "force"}, "inputs must be a list"),
        ({"inputs": ["gear", "gear"]}, "'gear' twice"),
        ({"inputs": ["margin"]}, "margin is not an input"),
        ({"outputs": ["label"]}, "label is of type String"),
        ({"outputs": {"distance": "x"}}, "would be taken for the distance to failure"),
        ({"failure": "isout"}, "Did you mean 'is_out'"),
        ({"distance": "position"}, "position is an array"),
        ({"parameters": {"mass": 2}}, "Did you mean 'body.mass'"),
        ({"parameters": {"margin": 2}}, "the FMU calculates it"),
        ({"parameters": {"axes": 3}}, "structural parameter"),
        ({"parameters": {"gear": 1.5}}, "gear is of type Int8, not 1.5"),
        ({"parameters": {"gear": 300}}, "300 does not fit gear"),
        ({"parameters": {"coast": 2}}, "coast is of type Boolean"),
        ({"parameters": {"limit": "ten"}}, "limit is of type Float64"),
        ({"parameters": {"limit": float("nan")}}, "limit is of type Float64"),
        ({"parameters": {"force": [1, 2]}}, "force is in both parameters and inputs"),
        ({"parameters": {"force": 1}, "inputs": ["gear"]}, r"with the shape \[2\]"),
        ({"parameters": {"x": 1}, "initial_state": ["x"]}, "in both parameters and initial_state"),
        ({"time_step": 0}, "time_step must be a positive number"),
        ({"communication_step": 0.2}, "must be a multiple of communication_step"),
        ({"communication_step": 0}, "must be a multiple of communication_step"),
        ({"communication_step": "short"}, "communication_step must be a number"),
        ({"communication_step": 1e-9}, "the limit is 1,000,000"),
        ({"stop_time": 50}, "stop_time must be a number from 100"),
        ({"controller": abs}, "both a controller and controls"),
        ({"controls": ["gear"]}, "both a controller and controls"),
        ({"controller": "a.py:f", "controls": ["gear"]}, "controller must be a function"),
        ({"controller": abs, "controls": ["margin"]}, "controls: margin is not an input"),
        ({"inputs": ["observation.margin"]}, "needs a controller"),
        (CONTROLLED | {"inputs": ["observation.margn"]}, "Did you mean 'margin'"),
        (CONTROLLED | {"inputs": ["observation.is_out"]}, "takes no noise"),
        ({"restart": "relaod"}, "Did you mean 'reload'"),
        ({"actors": [{"name": "a", "x": "positon[0]"}]}, r"Did you mean 'position\[0\]'"),
        ({"actors": [{"name": "a", "x": 0, "ego": True}]}, "Did you mean 'is_ego'"),
        ({"actors": [{"name": "a"}]}, "actors.x is missing"),
        ({"lanes": {"points": []}}, "lanes must be a list"),
    ],
)
def test_wrong_arguments_are_refused(build, arguments, message):
    with pytest.raises(InputError, match=message):
        FMU(build(), **{"inputs": ["force"]} | arguments)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"edits": [("<CoSimulation", "<ModelExchange")]}, "is for model exchange"),
        ({"edits": [(' stepSize="0.5"', "")]}, "give time_step"),
        ({"edits": [("</ModelVariables>", "")]}, "modelDescription.xml cannot be read"),
        ({"library": "binaries/x86_64-windows/point.dll"}, "has binaries for x86_64-windows"),
        ({"library": "sources/point.c"}, "fmpy compile"),
    ],
)
def test_an_fmu_that_cannot_run_here_is_refused(build, changes, message):
    with pytest.raises(InputError, match=message):
        FMU(build(**changes), ["force"])


@pytest.mark.parametrize("channels", [["coast", "gear"], ["gear"]])
def test_channels_that_do_not_match_the_inputs_are_refused(build, channels):
    problem = Problem(FMU(build(), ["gear", "coast"]), dict.fromkeys(channels, Gaussian(1.0)), 5)
    with pytest.raises(InputError, match="must match in number and order"):
        search(problem, workers=0)


def test_a_file_that_is_no_fmu_is_refused():
    with pytest.raises(InputError, match="there is no file"):
        FMU("a.fmu", ["force"])
    with pytest.raises(InputError, match="not a ZIP archive"):
        FMU(write(Path("a.fmu"), "model A end A;"), ["force"])
    zipfile.ZipFile("a.fmu", "w").close()
    with pytest.raises(InputError, match=r"modelDescription\.xml cannot be read"):
        FMU("a.fmu", ["force"])


def test_a_library_that_does_not_load_or_start_stops_the_search(build, tmp_path):
    with pytest.raises(InputError, match=r"cannot be loaded.*missing"):
        search(pushed(build("-Dstrlen=missing")), workers=0)
    assert Path.cwd() == tmp_path
    with pytest.raises(SimulatorError, match="Its log:\nwrong token"):
        search(pushed(build(edits=[('Token="point"', 'Token="other"')])))


def test_a_new_build_cannot_be_resumed(build):
    search(pushed(file := build()), budget=200, workers=0, out="run")
    assert resume("run", problem=pushed(shutil.copy(file, tempfile.mkdtemp(dir=".")))).steps <= 200
    with pytest.raises(InputError, match=r"simulator\.file: the file point\.fmu has changed"):
        resume("run", problem=pushed(build("-O1")))


COUNTER = """
    from pythonfmu import Fmi2Causality as Kind, Fmi2Slave, Fmi2Variability
    from pythonfmu.variables import Boolean, Integer

    class Counter(Fmi2Slave):
        add, double, total, is_odd = 0, False, 0, False

        def __init__(self, **arguments):
            super().__init__(**arguments)
            for variable, name, causality in [
                (Integer, "add", Kind.input), (Boolean, "double", Kind.input),
                (Integer, "total", Kind.output), (Boolean, "is_odd", Kind.output),
            ]:
                self.register_variable(
                    variable(name, causality=causality, variability=Fmi2Variability.discrete)
                )

        def do_step(self, time, step):
            self.total += (12 // self.add) * (1 + self.double)
            self.is_odd = self.total % 2 == 1
            return self.total < 30
"""


@pytest.mark.parametrize("restart", ["reset", "reload"])
def test_fmi2_has_integers_booleans_an_end_and_a_log(tmp_path, open_fmu, restart):
    build_fmi2(write(tmp_path / "counter.py", COUNTER), tmp_path)
    simulator = open_fmu("Counter.fmu", ["add", "double"], time_step=1, restart=restart)
    with pytest.raises(SimulatorError, match=r"(?s)fmi2DoStep failed.*by zero"):
        simulator.simulate(np.zeros((1, 2)), NOTHING)
    for _ in range(2):
        _, trace = simulator.simulate(np.array([[3.9, 0], [2, 1], [1, 1], [1, 1]]), NOTHING)
        np.testing.assert_equal(trace, {"total": [3, 15, 39], "is_odd": [True] * 3})
        assert trace["is_odd"].dtype == bool


def test_the_cruise_control_example_is_safe_undisturbed_and_fails_disturbed(tmp_path):
    folder = shutil.copytree(ROOT / "examples/cruise_control", tmp_path / "my models é")
    build_fmi2("cruise_control.py", folder)
    problem = folder / "problem.toml"
    cli("check", problem, cwd=tmp_path)
    result = cli_json("run", problem, "--budget", "5k", "--out", "run", cwd=tmp_path)
    assert not result["nominal_fails"]
    assert result["errors"] == 0
    assert result["best"]["verified"]

    # FMPy's own simulation loop agrees that the gap first falls to 2 m at that step.
    actions = np.array(result["best"]["actions"])
    times = np.repeat(0.1 * np.arange(len(actions) + 1), 2)[1:-1]
    names = "time", "lead_acceleration", "radar_error"
    gap = fmpy.simulate_fmu(
        os.fspath(folder / "CruiseControl.fmu"),
        stop_time=times[-1],
        output_interval=0.1,
        start_values={"friction": result["best"]["initial_state"][0]},
        input=np.rec.fromarrays([times, *np.repeat(actions, 2, axis=0).T], names=names),
    )["gap"]
    assert gap[-1] <= 2 < gap[:-1].min()


def test_an_fmu_is_searched_by_its_start_values_alone(build, open_fmu):
    simulator = open_fmu(
        build(), initial_state=["x"], parameters={"limit": 6.5}, failure="is_out", distance="margin"
    )
    best = search(Problem(simulator, None, 3, Gaussian(2.0)), episodes=60, workers=0).best
    assert best.verified
    assert abs(best.initial_state[0]) == pytest.approx(6.5, rel=0.02)
