"""The adapter agrees with FMUs that have the habits of real exports. They are built from C here."""

import contextlib
import re
import zipfile
from collections import Counter
from pathlib import Path

import fmpy
import numpy as np
import pytest
from fmpy.fmi2 import FMU2Slave
from helpers import cli_json, findings, run, write

from ast_sampling import (
    ASTSimulator,
    BatchSampler,
    Gaussian,
    InputError,
    NominalPolicy,
    Problem,
    SimulatorError,
    check,
    search,
)
from ast_simulators import FMU

SOURCE = Path(__file__).with_name("integrator.c")
INPUTS, OUTPUTS = ["u", "bias", "command"], ["x", "margin", "flag", "clock"]
FIXED = 'canHandleVariableCommunicationStepSize="false"'
VARIABLE = 'canHandleVariableCommunicationStepSize="true"'
STAYS_IN_MEMORY = ["-Wl,-z,nodelete"]
NOTHING = np.zeros(0)
both_versions = pytest.mark.parametrize("version", [2, 3])


def description(version, attributes, more):
    variables = ""
    for reference, name in enumerate(INPUTS + OUTPUTS):
        causality, start = ("input", 'start="0"') if name in INPUTS else ("output", "")
        own = f'name="{name}" valueReference="{reference}" causality="{causality}"'
        old, new = f"<ScalarVariable {own}><Real {start}/></ScalarVariable>", f"{own} {start}"
        variables += old if version == 2 else f"<Float64 {new}/>"
    saves = "canGetAndSetFMUstate" if version == 2 else "canGetAndSetFMUState"
    return f"""<fmiModelDescription fmiVersion="{version}.0" guid="m" instantiationToken="m">
        <CoSimulation modelIdentifier="m" {saves}="true" {attributes}/>
        <DefaultExperiment stopTime="1" stepSize="0.2"/>
        <ModelVariables>{variables}{more}</ModelVariables><ModelStructure/>
    </fmiModelDescription>"""


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder, libraries = tmp_path_factory.mktemp("integrator"), {}
    headers = (Path(fmpy.__file__).parent / "c-code").glob("fmi[23]Functions.h")
    functions = re.findall(r"#define (fmi\w+) +fmi.Full", "".join(map(Path.read_text, headers)))
    stubs = [f"__attribute__((weak)) int {name}(void) {{ return 0; }}" for name in functions]
    run(["cc", "-c", "-fPIC", write(folder / "stubs.c", "\n".join(stubs))], folder)

    def pack(version=2, attributes=VARIABLE, more="", linking=(), **habits):
        macros = dict.fromkeys(["ENTER", "EXIT", "STEP", "RESET", "RESTORE"], "") | habits
        flags = (*linking, *(f"-D{name}={code}" for name, code in macros.items()))
        if flags not in libraries:
            run(["cc", "-shared", "-fPIC", *flags, SOURCE, "stubs.o", "-lm", "-om.so"], folder)
            libraries[flags] = (folder / "m.so").read_bytes()
        platform = fmpy.platform if version == 2 else fmpy.platform_tuple
        with zipfile.ZipFile("m.fmu", "w") as archive:
            archive.writestr("modelDescription.xml", description(version, attributes, more))
            archive.writestr(
                f"binaries/{platform}/m{fmpy.sharedLibraryExtension}", libraries[flags]
            )
        return Path("m.fmu").absolute()

    return pack


@pytest.fixture
def open_fmu():
    with contextlib.ExitStack() as stack:
        yield lambda file, inputs=("u",), **named: stack.enter_context(
            contextlib.closing(FMU(file, inputs, **named))
        )


@pytest.fixture
def calls(monkeypatch):
    """How often each function of FMI 2 is called in this process."""
    counts, call = Counter(), FMU2Slave._call
    monkeypatch.setattr(
        FMU2Slave, "_call", lambda fmu, name, *more: counts.update([name]) or call(fmu, name, *more)
    )
    return counts


@pytest.fixture(autouse=True)
def never_slow(monkeypatch):
    """Or a busy machine could make the adapter reload, and so hide a fault."""
    monkeypatch.setattr("ast_simulators.fmu.session._SLOW", np.inf)


def problem(file, law=None, horizon=10, initial=(), **arguments):
    simulator = FMU(file, ["u"], distance="margin", **arguments)
    return Problem(simulator, law or Gaussian(1.0), horizon, initial)


def undisturbed(problem):
    return search(problem, budget=10 * problem.horizon, workers=0).undisturbed_trace


def simulate(simulator, actions):
    return simulator.simulate(np.array(actions, float).reshape(len(actions), -1), NOTHING)


# Initialisation


@both_versions
def test_a_constant_input_is_set_in_initialisation_mode(build, version):
    file = build(version, ENTER="m->u = m->bias = 0")
    result = search(problem(file, parameters={"bias": 1}), budget=1000, workers=0)
    assert result.undisturbed_trace["x"][-1] == pytest.approx(2)
    assert result.best.surprise == pytest.approx(1 / (2 * 10 * 0.2**2), rel=0.02)


@pytest.mark.parametrize(("version", "workers"), [(2, 0), (3, 1)])
def test_a_searched_input_starts_undisturbed(build, version, workers):
    file = build(version, EXIT="if (!m->u) return ERROR", STEP="m->x = 1 / m->u; h = 0")
    law = Gaussian(0.2, mean=1, low=0.1)
    result = search(problem(file, law, 3), budget=600, workers=workers)
    assert not result.errors
    assert result.best.surprise == pytest.approx((2 / 3 / 0.2) ** 2 / 2, rel=0.02)


def test_the_initial_state_can_start_a_searched_input_elsewhere(build):
    file = build(EXIT="m->x = m->u")
    trace = undisturbed(problem(file, Gaussian(1.0, mean=1), 1, [-7], initial_state=["u"]))
    assert trace["x"][0] == pytest.approx(-7 + 0.2)


def test_every_environment_of_a_worker_starts_undisturbed(build):
    steady = problem(build(EXIT="m->flag = m->u"), Gaussian(1.0, mean=0.25), 2)
    with BatchSampler(
        steady, NominalPolicy(steady), workers=0, loop="closed-hidden", n_envs=2
    ) as sampler:
        (flags,) = sampler.run_on_workers(
            lambda worker: [each.reset(NOTHING)[2] for each in worker.simulators]
        )
    assert flags == [0.25, 0.25]


def test_a_constant_parameter_is_no_obstacle(build, open_fmu):
    constant = """<ScalarVariable name="k" valueReference="9" causality="parameter"
        variability="constant"><Real start="1"/></ScalarVariable>"""
    assert simulate(open_fmu(build(more=constant)), [5])[1]["x"] == [1]
    with pytest.raises(InputError, match=r'^m.fmu: its \S+ cannot be read \(Variable "k"'):
        open_fmu(build(more=constant.replace("parameter", "input")))


# Time

NEEDS_A_STOP = {"EXIT": "if (!m->has_stop) return ERROR; m->flag = m->stop"}


@both_versions
@pytest.mark.parametrize(("time_step", "horizon"), [(0.2, 10), (0.1, 3), (0.01, 700), (60, 2)])
def test_the_stop_time_is_at_the_horizon(build, version, time_step, horizon):
    file = build(version, **NEEDS_A_STOP)
    trace = undisturbed(problem(file, horizon=horizon, time_step=time_step))
    assert trace["flag"] == pytest.approx([time_step * horizon] * horizon, rel=1e-12)


def test_the_stop_time_can_be_given(build, open_fmu):
    file = build(**NEEDS_A_STOP)
    assert undisturbed(problem(file, stop_time=86400))["flag"][0] == 86400
    assert simulate(open_fmu(file, stop_time=5), [0])[1]["flag"] == [5]
    with pytest.raises(InputError, match=r"stop_time is 1\.9, but an episode ends at 2 s"):
        search(problem(file, stop_time=1.9), workers=0)


@both_versions
@pytest.mark.parametrize("habit", ["if (h != 0.2) return ERROR", "h = 0.2"])
def test_a_fixed_step_is_taken_several_times_an_action(build, version, habit):
    file = build(version, FIXED, STEP=habit)
    result = search(problem(file, time_step=0.4), budget=1000, workers=0)
    assert result.best.surprise == pytest.approx(3**2 / (2 * 10 * 0.4**2), rel=0.02)
    assert result.undisturbed_trace["clock"] == pytest.approx(0.4 * np.arange(1, 11))


@pytest.mark.parametrize(
    ("attributes", "arguments", "step"),
    [
        ("", {}, 0.2),
        (VARIABLE, {}, 0.6),
        (f'{FIXED} fixedInternalStepSize="0.1"', {}, 0.1),
        (f'{VARIABLE} fixedInternalStepSize="0.1"', {}, 0.6),
        (VARIABLE, {"communication_step": 0.3}, 0.3),
        (FIXED, {"communication_step": 0.6}, 0.6),
    ],
)
def test_the_communication_step(build, open_fmu, attributes, arguments, step):
    simulator = open_fmu(build(3, attributes, STEP="m->flag = h"), time_step=0.6, **arguments)
    _, trace = simulate(simulator, [0])
    assert (trace["flag"][0], trace["clock"][0]) == (step, pytest.approx(0.6))


@pytest.mark.parametrize("time_step", [0.3, 0.1])
def test_an_action_that_a_fixed_step_does_not_fill_is_not_passed_in_silence(build, time_step):
    with pytest.raises(InputError, match=r"steps by 0\.2 s.*no multiple"):
        FMU(build(2, FIXED), ["u"], time_step=time_step)
    with pytest.warns(UserWarning, match=r"steps by 0\.2 s.*no multiple"):
        FMU(build(3, f'{VARIABLE} fixedInternalStepSize="0.2"'), ["u"], time_step=time_step)


@pytest.mark.parametrize("verdict", [{"failure": "flag"}, {"distance": "margin"}])
def test_a_failure_within_an_action_is_seen(build, open_fmu, verdict):
    blip = "m->flag = fabs(m->time - 1.4) < 0.01; m->x = 4 * m->flag"
    simulator = open_fmu(build(2, FIXED, STEP=blip), time_step=1, **verdict)
    index, trace = simulate(simulator, [0, 0, 0])
    assert (index, trace["x"].tolist()) == (1, [0, 4])


def test_the_distance_is_the_least_within_an_action(build, open_fmu):
    file = build(2, FIXED, STEP="m->x = 2 * (fabs(m->time - 1.4) < 0.01)")
    _, trace = simulate(open_fmu(file, time_step=1, distance="margin"), [0, 0, 0])
    assert (trace["distance"].tolist(), trace["margin"].tolist()) == ([3, 1, 3], [3, 3, 3])


@both_versions
def test_an_fmu_can_end_within_an_action(build, open_fmu, version):
    file = build(version, FIXED, STEP="m->has_ended = m->time > 1.3")
    _, trace = simulate(open_fmu(file, time_step=1), [0, 0, 0])
    assert trace["clock"] == pytest.approx([1, 1.4])


@pytest.mark.parametrize(
    ("version", "habit", "message"),
    [
        (2, "return DISCARD", "fmi2DoStep failed.*discard"),
        (3, "return DISCARD", "fmi3DoStep failed.*discard"),
        (3, "m->is_early = true; m->time -= h / 2", r"returned at 0\.1 s instead of 0\.2 s"),
    ],
)
def test_a_step_that_is_not_finished_is_an_error(build, open_fmu, version, habit, message):
    with pytest.raises(SimulatorError, match=message):
        simulate(open_fmu(build(version, STEP=habit)), [0])


# Restarts

LATCH = "if (m->hidden) m->u /= 2; m->hidden = m->hidden || m->u > 2.5"
GLOBAL_LATCH = LATCH.replace("m->hidden", "global")
KEEPS_HIDDEN = {"RESET": "m->hidden = old.hidden"}
LEAKS = {
    "its wish to end": {
        "STEP": "m->has_ended |= m->u > 1",
        "RESET": "m->has_ended = old.has_ended",
    },
    "its state": {"RESET": "m->x = old.x"},
    "another start": {"RESET": "m->bias = 0.5"},
    "a last input": {"STEP": "m->x += m->hidden; m->hidden = m->u", **KEEPS_HIDDEN},
    "a rare latch": {"STEP": LATCH, **KEEPS_HIDDEN},
    "a latch of the first step": {
        "STEP": "m->hidden += t == 0 && m->u > 2; if (m->hidden) m->u = 0",
        **KEEPS_HIDDEN,
    },
    "its failure": {"STEP": "if (m->x > 1.5) m->flag = 1", "RESET": "m->flag = old.flag"},
    "its error": {"STEP": "if (m->hidden += m->u > 2) return ERROR", **KEEPS_HIDDEN},
    "a global": {"STEP": GLOBAL_LATCH},
    "a global that stays": {"STEP": GLOBAL_LATCH, "linking": STAYS_IN_MEMORY},
}


def outcome(simulator, actions):
    try:
        index, trace = simulate(simulator, actions)
    except SimulatorError as error:
        return str(error)
    return index, trace["x"].tolist()


@pytest.mark.parametrize(
    ("version", "leak", "restart"),
    [
        *((2, leak, "reset") for leak in LEAKS),
        (3, "its wish to end", "reset"),
        (3, "a rare latch", "reset"),
        (2, "a global that stays", "reload"),
    ],
)
def test_every_episode_is_as_on_a_new_fmu(build, open_fmu, version, leak, restart):
    file = build(version, **LEAKS[leak])
    # The disturbances grow, so that most faults first show long after the first proof.
    episodes = np.random.default_rng(1).normal(size=(48, 6)) * np.linspace(0, 2, 48)[:, None]
    simulator = open_fmu(file, failure="flag", restart=restart)
    for actions in episodes:
        with contextlib.closing(FMU(file, ["u"], failure="flag")) as new:
            assert outcome(simulator, actions) == outcome(new, actions)


def test_an_fmu_that_ends_in_its_very_first_step_goes_on_in_the_next_episode(build, open_fmu):
    simulator = open_fmu(build(**LEAKS["its wish to end"]))
    assert [len(simulate(simulator, [u] * 3)[1]["x"]) for u in (2, 0)] == [1, 3]


def test_a_search_finds_the_failure_of_an_fmu_that_keeps_its_wish_to_end(build):
    file = build(STEP="m->has_ended |= m->time > 1.9", RESET="m->has_ended = old.has_ended")
    best = search(problem(file), budget=1000, workers=1).best
    assert best.verified
    assert best.surprise == pytest.approx(3**2 / (2 * 10 * 0.2**2), rel=0.02)


def test_a_sound_fmu_is_reset_and_seldom_run_again(build, calls):
    result = search(problem(build()), solver="random", budget=5000, workers=0)
    assert calls["fmi2Instantiate"] <= 2
    assert calls["fmi2DoStep"] < 1.25 * result.steps


def test_a_slow_fmu_is_reloaded_and_never_run_again(build, open_fmu, calls, monkeypatch):
    monkeypatch.setattr("ast_simulators.fmu.session._SLOW", 0)
    simulator = open_fmu(build())
    for u in range(4):
        simulate(simulator, [u])
    assert (calls["fmi2Instantiate"], calls["fmi2Reset"], calls["fmi2DoStep"]) == (4, 0, 4)


@pytest.mark.parametrize("linking", [[], STAYS_IN_MEMORY])
def test_a_wrong_start_is_noticed_at_once(build, open_fmu, linking):
    file = build(STEP="m->hidden = m->u == 1", RESET="m->x = old.hidden", linking=linking)
    simulator = open_fmu(file)
    for u in (0, 2, 0, 0, 1, 0, 1, 0):
        assert simulate(simulator, [u])[1]["x"] == [0.2 * u]


def test_a_leak_that_is_noticed_late_is_an_error(build, open_fmu):
    habit = "m->x += m->hidden; m->hidden = m->hidden || m->u == 1"
    simulator = open_fmu(build(STEP=habit, **KEEPS_HIDDEN))
    for u in (-9, 9, 0, 0, 0, 1, 0, 0):  # none of the last goes beyond the first two
        simulate(simulator, [u])
    with pytest.raises(SimulatorError, match=r'more episodes may be wrong.*restart = "reload"'):
        simulate(simulator, [0])
    assert [simulate(simulator, [u])[1]["x"][0] for u in (1, 0)] == [0.2, 0]


def test_an_fmu_that_never_repeats_is_not_blamed_on_its_reset(build, open_fmu, calls):
    simulator = open_fmu(build(STEP="m->flag = rand()"))
    assert len({simulate(simulator, [0])[1]["flag"][0] for _ in range(30)}) == 30
    assert calls["fmi2DoStep"] < 40


@pytest.mark.parametrize("linking", [[], STAYS_IN_MEMORY])
@pytest.mark.parametrize("fault", ["m->hidden = old.hidden", "return ERROR"])
def test_a_snapshot_that_does_not_restore_is_not_used(build, fault, linking):
    lag = "m->u = m->hidden += (m->u - m->hidden) / 2"
    options = {"solver": "mcts", "budget": 600, "workers": 0}
    arguments = {"parameters": {"bias": 1.2}}
    expected = search(problem(build(STEP=lag), restart="reload", **arguments), **options)
    assert expected.best.verified
    file = build(STEP=lag, RESTORE=fault, linking=linking)
    found = search(problem(file, **arguments), **options)
    assert not found.errors
    assert findings(found) == findings(expected)


def test_a_sound_snapshot_spares_steps(build, open_fmu, calls):
    simulator, push = open_fmu(build()), np.ones(1)
    simulate(simulator, [1] * 20)
    snapshot = simulator.clone_state()
    for _ in range(10):
        assert simulator.closed_loop_step(push)[0] == pytest.approx(4.2)
        simulator.restore_state(snapshot)
    assert calls["fmi2DoStep"] < 40


# Controllers


class Integrating:
    """A PI controller, whose memory must not reach the next episode."""

    total = 0.0

    def __call__(self, seen):
        self.total += seen["x"]
        return {"command": -2 * seen["x"] - 0.5 * self.total}


@pytest.mark.parametrize("controller", [Integrating, Integrating()])
def test_a_controller_closes_the_loop(build, open_fmu, controller):
    channels = ["observation.x", "u", "command"]
    simulator = open_fmu(
        build(2, FIXED), channels, controller=controller, controls=["command"], time_step=0.4
    )
    for actions in np.random.default_rng(0).normal(size=(3, 8, 3)):
        x, total, expected = 0, 0, []
        for noise, wind, error in actions:
            total += x + noise
            x += 0.4 * (wind - 2 * (x + noise) - 0.5 * total + error)
            expected.append(x)
        assert simulate(simulator, actions)[1]["x"] == pytest.approx(expected)


def test_a_controller_with_memory_passes_the_checks(build):
    controlled = problem(build(), controller=Integrating, controls=["command"])
    assert (report := check(controlled, workers=0)), report


def test_a_problem_file_names_a_controller(build, tmp_path):
    write(tmp_path / "control.py", "def hold(seen):\n    return -2.5 * seen['x'], 5")
    text = f"""
        horizon = 5
        disturbance = {{ type = "gaussian", std = 1 }}
        [simulator]
        use = "fmu"
        file = {{ path = "{build().name}" }}
        inputs = ["u"]
        controller = {{ use = "control.py:hold" }}
        controls = ["command", "bias"]
        distance = "margin"
    """
    file = write(tmp_path / "problem.toml", text)
    best = cli_json("run", file, "--budget", "1k", "--out", "run", cwd=tmp_path)["best"]
    weights = 0.2 * 0.5 ** np.arange(5)  # of the inputs in the last x
    likeliest = (3 - 5 * weights.sum()) ** 2 / (2 * weights @ weights)
    assert best["surprise"] == pytest.approx(likeliest, rel=0.02)


@pytest.mark.parametrize(
    "command", [None, 1, (1,), (1, 2, 3), (1, np.nan), (1, "2"), (1, [2, 3]), {"command": 1}]
)
def test_a_wrong_command_is_an_error(build, open_fmu, command):
    simulator = open_fmu(build(), controller=lambda _: command, controls=["command", "bias"])
    with pytest.raises(SimulatorError, match="the controller"):
        simulate(simulator, [0])


class Smoothed(FMU):
    """Takes two steps an action, and has a memory that the FMU's snapshots do not hold."""

    def reset(self, s_0):
        self.level = 0.0
        return super().reset(s_0)

    def closed_loop_step(self, action):
        self.level += (action - 10 - self.level) / 2
        super().closed_loop_step(self.level)
        return super().closed_loop_step(self.level)


class Wrapped(ASTSimulator):
    def __init__(self, file):
        self.plant = FMU(file, ["u"], distance="margin")

    def simulate(self, actions, s_0):
        index, trace = self.plant.simulate(np.repeat(actions - 10, 2, axis=0), s_0)
        return index // 2, {"x": trace["x"][::2]}

    def close(self):
        self.plant.close()


@pytest.mark.parametrize("make", [Wrapped, lambda file: Smoothed(file, ["u"], distance="margin")])
def test_an_fmu_inside_another_simulator_takes_nothing_from_the_problem(build, make):
    outer = Problem(make(build(EXIT="m->x = m->u")), Gaussian(1.0, mean=10), 5)
    assert undisturbed(outer)["x"].tolist() == [0] * 5
    assert (report := check(outer, workers=0)), report
