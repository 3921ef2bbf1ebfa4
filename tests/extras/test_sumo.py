import gzip
import os
import re
import shutil
import socket
import subprocess

import libsumo
import numpy as np
import pytest
import sumo
from helpers import ROOT, cli, cli_json, run, write

from ast_sampling import InputError, Problem, flat_signals, load_problem, resume, search
from ast_simulators import Sumo

EXAMPLES = ROOT / "examples"
NOTHING = np.empty(0)
CAR = '<vType id="car" length="4" width="2" sigma="0" speedDev="0"/>'


def scenario(folder, vehicles, options='<step-length value="0.1"/>', types=CAR):
    """Cars on the example's main road, whose lane runs along y = -1.6 from x = -150."""
    shutil.copy(EXAMPLES / "junction" / "junction.net.xml", folder / "road.net.xml")
    rows = [
        f'<vehicle id="{name}" type="car" route="main" {rest}</vehicle>'
        for name, rest in vehicles.items()
    ]
    route = '<route id="main" edges="main_in main_out"/>'
    write(folder / "cars.rou.xml", f"<routes>{types}{route}{''.join(rows)}</routes>")
    inputs = '<net-file value="road.net.xml"/><r v="cars.rou.xml"/>'
    return write(folder / "road.sumocfg", f"<configuration>{inputs}{options}</configuration>")


def at(position, speed="max", depart=0):
    return f'depart="{depart}" departPos="{position}" departSpeed="{speed}">'


def held(simulator, steps, *values):
    action = values or simulator.disturbance().mode
    return simulator.simulate(np.tile(action, (steps, 1)).astype(float), NOTHING)


@pytest.fixture
def following(tmp_path):
    return scenario(tmp_path, {"lead.0": at(50), "me": at(10)})


@pytest.mark.parametrize("seed", range(3))
def test_the_crossing_is_safe_undisturbed_and_soon_fails(seed):
    result = search(
        "sumo-crossing", budget=20_000, seed=seed, workers=0, stop_at_first_failure=True
    )
    assert result.undisturbed_trace["gap"].min() > 0.5
    assert result.best.verified
    trace = result.best.trace
    assert trace["speed"][-1] > 1
    assert abs(trace["pedestrian_x"][-1] - trace["ego_x"][-1]) < 4.5 / 2 + 2
    assert abs(trace["pedestrian_y"][-1] - trace["ego_y"][-1]) < 1.8 / 2 + 0.3


def test_the_crossing_passes_the_check_and_the_example_fails_only_when_disturbed(tmp_path):
    assert cli_json("check", "sumo-crossing", cwd=tmp_path)["passed"]
    options = "--stop-at-first-failure", "--workers", "2"
    result = cli_json("run", EXAMPLES / "sumo_junction.toml", *options, cwd=tmp_path)
    assert result["best"]["verified"]
    assert not result["nominal_fails"]


def test_the_undisturbed_episode_is_sumos_own_run():
    simulator = load_problem("sumo-crossing").simulator
    _, trace = held(simulator, 50)
    signals = simulator.describe_signals()
    simulator.close()
    libsumo.start(["sumo", "-c", str(ROOT / "simulators/sumo/data/crossing.sumocfg")])
    libsumo.simulationStep()
    sources = libsumo.vehicle, libsumo.vehicle, libsumo.person
    for row in range(50):
        libsumo.simulationStep()
        for actor, source in zip(signals.actors, sources, strict=True):
            x, y, heading = (series[row] for series in actor.poses(flat_signals(trace)))
            front = x + actor.length / 2 * np.cos(heading), y + actor.length / 2 * np.sin(heading)
            assert front == pytest.approx(source.getPosition(actor.name))
    libsumo.close()
    assert [actor.kind for actor in signals.actors] == ["car", "car", "pedestrian"]
    assert {lane.points[0][1] for lane in signals.lanes} == {-1.6, 1.6}


def test_a_pedestrians_pace_is_added_to_their_speed():
    simulator = load_problem("sumo-crossing").simulator
    simulator.set_parameters({"channels": ["pedestrian_pace"]})
    assert held(simulator, 3, 0.5)[1]["pedestrian_speed"][-1] == pytest.approx(5 / 3.6 + 0.5)


def test_a_vehicle_accelerates_as_disturbed_and_brakes_harder_than_is_comfortable(following):
    simulator = Sumo(following, "me", vehicles=["lead.0"], channels=["lead_0_acceleration"])
    for acceleration in (-7, -0.5, 1):
        speeds = held(simulator, 3, acceleration)[1]["lead_0_speed"]
        assert np.diff([19.44, *speeds]) / 0.1 == pytest.approx([acceleration] * 3, rel=0.05)


def test_a_controller_can_drive_through_an_unnamed_car_between_two_steps(tmp_path):
    parked = at(100, 0) + '<stop lane="main_in_0" endPos="100" duration="99"/>'
    cars = {"far": at(140), "parked": parked, "me": at(12)}
    simulator = Sumo(scenario(tmp_path, cars, ""), "me", vehicles=["far"], controller=lambda _: 0)
    index, trace = held(simulator, 10)
    # In whole seconds its front goes from 89.8 m to 109.2 m, clear of the car from 96 m to 100 m.
    assert index == 4
    assert trace["ego_x"][-2:] + 152 == pytest.approx([89.76, 109.2])
    assert trace["gap"][-2:] == pytest.approx([6.24, -2], abs=0.01)


def test_a_jump_between_lanes_does_not_cut_through_the_car_that_it_passes(tmp_path):
    blocker = 'departLane="0" ' + at(100, 0) + '<stop lane="main_in_0" endPos="100" duration="99"/>'
    config = scenario(tmp_path, {"blocker": blocker, "me": 'departLane="1" ' + at(12)}, "")
    net = (tmp_path / "road.net.xml").rename(tmp_path / "narrow.net.xml")
    write(tmp_path / "wide.edg.xml", '<edges><edge id="main_in" numLanes="2"/></edges>')
    arguments = "-s", net, "-e", "wide.edg.xml", "-o", "road.net.xml"
    run([f"{sumo.SUMO_HOME}/bin/netconvert", *arguments], tmp_path)

    def swerve(signals):
        libsumo.vehicle.setLaneChangeMode("me", 0)
        if signals["ego_x"] > signals["blocker_x"] - 20:
            libsumo.vehicle.changeLane("me", 0, 9)
        return 0

    index, trace = held(Sumo(config, "me", vehicles=["blocker"], controller=swerve), 6)
    assert np.diff(trace["ego_y"]).tolist() == pytest.approx([0, 0, 0, -3.2, 0])
    assert (index, trace["gap"].min()) == (-1, pytest.approx(3.2 - 2))


def test_to_walk_into_a_standing_ego_is_no_failure(tmp_path):
    config = scenario(tmp_path, {"me": at(20, 0)})
    walker = '<person id="p" depart="0" departPos="10"><walk edges="main_in"/></person>'
    routes = tmp_path / "cars.rou.xml"
    write(routes, routes.read_text().replace("</routes>", f"{walker}</routes>"))

    def stand_while_they_lean_on_it(signals):
        libsumo.person.moveToXY("p", "", signals["ego_x"], signals["ego_y"], keepRoute=2)
        return speed_up

    simulator = Sumo(config, "me", pedestrians=["p"], controller=stand_while_they_lean_on_it)
    speed_up = 0
    index, trace = held(simulator, 3)
    assert index == -1
    assert trace["gap"].min() < 0 < trace["distance"].min()
    speed_up = 2
    assert held(simulator, 3)[0] == 0


def test_the_episode_runs_from_the_egos_entry_to_its_arrival(tmp_path):
    cars = {"early": at(140), "me": at(0, depart=5), "late": at(0, depart=9)}
    simulator = Sumo(scenario(tmp_path, cars), "me", vehicles=["early", "late"], time_step=0.5)
    index, trace = held(simulator, 100)
    assert (index, len(trace["gap"])) == (-1, 31)  # 300 m at 19.44 m/s
    assert trace["ego_x"][0] == pytest.approx(-152 + 9.72)
    assert (trace["early_present"].sum(), trace["late_present"].argmax()) == (6, 7)


def test_simulators_can_take_turns_in_one_process(following):
    simulators = [Sumo(following, "me", vehicles=["lead.0"]) for _ in range(2)]
    actions = [np.array([-3.0, 12]), np.array([1.0, 12])]
    alone = [held(each, 6, *action)[1] for each, action in zip(simulators, actions, strict=True)]
    for simulator in simulators:
        simulator.reset(NOTHING)
    for row in range(6):
        for simulator, action, trace in zip(simulators, actions, alone, strict=True):
            simulator.closed_loop_step(action)
            assert simulator.get_reward_info() == {name: trace[name][row] for name in trace}


def test_sumo_is_repeatable_and_silent_whatever_the_configuration_asks(tmp_path, capfd):
    detector = '<inductionLoop id="d" lane="main_in_0" pos="9" file="detector.xml"/>'
    write(tmp_path / "loop.add.xml", f"<additional>{detector}</additional>")
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    asked = {
        "begin": "00:00:00",
        "remote-port": port,
        "fcd-output": f"127.0.0.1:{port}",
        "additional-files": "loop.add.xml",
        "tripinfo-output": "trips.xml",
        "summary-output": "stdout",
        "queue-output": "stderr",
        "vtk-output": "vtk",
        "save-state.period": "1",
        "save-state.period.keep": "1",
        "log": "sumo.log",
    } | dict.fromkeys(("verbose", "random", "duration-log.statistics", "print-options"), "true")
    options = "".join(f'<{name} value="{value}"/>' for name, value in asked.items())
    config = scenario(tmp_path, {"a": at(50), "me": at(10)}, options, '<vType id="car"/>')
    write(tmp_path / "state_1.00.xml.gz", "a state that the user has saved")
    before = sorted(tmp_path.iterdir())
    simulator = Sumo(config, "me", vehicles=["a"])
    np.testing.assert_equal(held(simulator, 8), held(simulator, 8))
    simulator.close()
    assert sorted(tmp_path.iterdir()) == before
    assert capfd.readouterr() == ("", "")
    listener.setblocking(False)
    with listener, pytest.raises(BlockingIOError):
        listener.accept()


def test_a_run_does_not_resume_after_a_file_that_the_scenario_includes_has_changed(tmp_path):
    types = write(tmp_path / "types.xml", f"<routes>{CAR}</routes>")
    config = scenario(tmp_path, {"a": at(50), "me": at(10)}, types='<include href="types.xml"/>')
    simulator = Sumo(config, "me", vehicles=["a"])
    problem = Problem(simulator, simulator.disturbance(), 5)
    search(problem, budget=100, workers=0, out="run")
    write(types, f"<routes>{CAR.replace('4', '5')}</routes>")
    with pytest.raises(InputError, match=r"simulator\.config: the file types\.xml has changed"):
        resume("run", problem=problem, budget=200, workers=0)


def identity(config):
    return str(Sumo(config, "me", vehicles=["lead.0"]).config)


INCLUDE = (
    '<?xml version="1.0" encoding="{}"?><additional><include href="é &amp; x.xml"/></additional>'
)
SIGN = '<variableSpeedSign id="v" lanes="main_in_0" file="é &amp; x.xml"/>'
CALIBRATOR = '<calibrator id="c" edge="main_in" pos="9" file="é &amp; x.xml"/>'


@pytest.mark.parametrize(
    ("value", "first"),
    [
        ("${MAPS}/é &amp; x.xml", b""),
        ("${SUB}/first.xml, ${SUB}${UNSET}/é &amp; x.xml", b"<additional/>"),
        ("~/é &amp; x.xml", b""),
        ("maps/é%20%26%20x.xml", b""),
        ("maps/first.xml", gzip.compress(INCLUDE.format("UTF-8").encode(), mtime=0)),
        ("maps/first.xml", INCLUDE.format("UTF-16").encode("utf-16")),
        ("maps/first.xml", INCLUDE.format("ISO-8859-1").encode("latin-1")),
        ("maps/first.xml", f"<additional>{SIGN}</additional>".encode()),
        ("maps/first.xml", f"<additional>{CALIBRATOR}</additional>".encode()),
    ],
    ids=range(9),
)
def test_every_file_that_sumo_reads_is_recorded(tmp_path, monkeypatch, value, first):
    read = write(tmp_path / "maps" / "é & x.xml", "<additional/>")
    read.with_name("first.xml").write_bytes(first)
    for name, folder in {"MAPS": read.parent, "HOME": read.parent, "SUB": "maps"}.items():
        monkeypatch.setenv(name, str(folder))
    config = scenario(tmp_path, {"lead.0": at(50), "me": at(10)}, f'<a value="{value}"/>')
    before = identity(config)
    held(Sumo(config, "me", vehicles=["lead.0"]), 1)
    write(read, "<broken")
    assert identity(config) != before
    alone = subprocess.run(
        [f"{sumo.SUMO_HOME}/bin/sumo", "-c", config, "-X", "never"], capture_output=True
    )
    assert alone.returncode  # so SUMO does read it


def test_a_variable_in_an_option_is_recorded_and_kept(tmp_path, monkeypatch):
    options = '<end v="${END}"/><step-length v="${STEP}"/><fcd-output v="${JOB}.xml"/>'
    config = scenario(tmp_path, {"lead.0": at(50), "me": at(10)}, options)
    for name, value in {"END": "7", "STEP": "0.25", "JOB": "a"}.items():
        monkeypatch.setenv(name, value)
    simulator, before = Sumo(config, "me", vehicles=["lead.0"]), identity(config)
    monkeypatch.setenv("JOB", "b")
    assert identity(config) == before
    monkeypatch.setenv("END", "8")
    assert identity(config) != before
    simulator.set_parameters({"channels": ["lead_0_sight"]})
    assert simulator.describe_signals().time_step == 0.25
    assert (libsumo.simulation.getEndTime(), os.environ["END"]) == (7, "8")


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ('<mesosim value="true"/>', "mesosim"),
        ("<mesoscopic><mesosim>On</mesosim></mesoscopic>", "mesosim"),
        ('<mesosim v="${MESO}"/>', "mesosim"),
        ('<meso-ltm value="1"/>', "meso-ltm"),
        ('<save-configuration value="copy.sumocfg"/>', "simulates nothing"),
        ('<mesosim value="false"/><a value="${UNSET}/a.xml"/>', "${UNSET} is empty"),
    ],
)
def test_what_cannot_be_judged_is_refused_by_name(tmp_path, monkeypatch, option, message):
    monkeypatch.setenv("MESO", "x")
    config = scenario(tmp_path, {"a": at(50), "me": at(10)}, option)
    with pytest.raises(InputError, match=re.escape(message)):
        Sumo(config, "me", vehicles=["a"]).describe_signals()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"config": "none.sumocfg"}, "cannot read"),
        ({"config": "cars.rou.xml"}, "names no net-file"),
        ({"ego": "mee"}, "Did you mean 'me'"),
        ({"ego": "lead.0"}, "is the ego"),
        ({"vehicles": []}, "nothing to disturb"),
        ({"vehicles": "lead.0"}, "must be a list of names"),
        ({"vehicles": ["lead.0", "lead-0"]}, "'lead_0' twice"),
        ({"pedestrians": ["nobody"]}, "unknown pedestrian"),
        ({"channels": ["lead_0_pace"]}, "unknown channel"),
        ({"time_step": 0.0125}, "whole milliseconds"),
    ],
)
def test_bad_arguments_are_refused_by_name(following, arguments, message):
    usual = {"config": following, "ego": "me", "vehicles": ["lead.0"]}
    with pytest.raises(InputError, match=re.escape(message)):
        Sumo(**usual | arguments).describe_signals()


def test_what_sumo_cannot_load_is_bad_input_with_sumos_reason(following, tmp_path):
    (tmp_path / "road.net.xml").unlink()
    table = "use = 'sumo', config = { path = 'road.sumocfg' }, ego = 'me', vehicles = ['lead.0']"
    write(tmp_path / "case.toml", f"horizon = 5\nsimulator = {{ {table} }}")
    error = cli("run", "case.toml", "--json", cwd=tmp_path, status=2).stdout
    assert "road.net.xml' is not accessible" in error
