"""OpenSCENARIO against ASAM's schema, and TensorBoard's event files."""

import importlib.metadata
import re
import struct
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import xmlschema
from exported_cases import edited, found, recurrence
from helpers import ROOT
from report_cases import AWKWARD, READABLE, saved, swerve
from scenario_files import edit
from tensorboardX.proto.event_pb2 import Event
from toys import walk

from ast_sampling import Gaussian, InputError, export, load_problem, open_run
from ast_sampling.runs import recorder
from ast_simulators import OpenScenario
from ast_simulators.openscenario.player import Scenario


def schema_of(version):
    shipped = importlib.metadata.distribution("scenariogeneration")
    return xmlschema.XMLSchema(str(shipped.locate_file(f"schemas/OpenSCENARIO_{version}.xsd")))


@pytest.fixture(scope="module")
def schema():
    return schema_of("1_2")


def trajectories(file):
    """The time, x, y and heading of each vertex, by actor."""
    return {
        group.find("Actors/EntityRef").get("entityRef"): [
            [float(vertex.get("time")), *(float(vertex[0][0].get(name)) for name in "xyh")]
            for vertex in group.iter("Vertex")
        ]
        for group in ElementTree.parse(file).iter("ManeuverGroup")
    }


def test_the_crosswalks_scenarios_validate_and_follow_the_trace(schema):
    result = saved("crosswalk-easy", solver="auto", episodes=2500)
    files = export("run", "openscenario").files
    assert len(files) == 3
    for file, failure in zip(files, result.best_failures, strict=True):
        schema.validate(file)
        times, x, y, _ = np.transpose(trajectories(file)["pedestrian"])
        np.testing.assert_allclose(times, 0.1 * np.arange(1, failure.failure_index + 2))
        np.testing.assert_array_equal(x, failure.trace["pedestrian_x"])
        np.testing.assert_array_equal(y, failure.trace["pedestrian_y"])


def test_actors_come_and_go_and_their_names_stay_text(schema):
    best = saved(swerve(AWKWARD)).best
    file = export("run", "openscenario", out="best.xosc").path
    schema.validate(file)
    paths, root = trajectories(file), ElementTree.parse(file)
    assert list(paths) == [READABLE, "van", f"_{READABLE}"]  # $ would start a parameter
    assert [row[3] for row in paths[READABLE]] == np.arctan2(best.actions[:, 0], 5).tolist()
    behind = float(root.find(".//ScenarioObject[@name='van']//Center").get("x"))
    assert paths["van"] == [[1.0, 21 - behind, 7, 0], [1.5, 22 - behind, 7, 0]]
    when = ".//Event[@name='van {}']//SimulationTimeCondition"
    assert [root.find(when.format(each)).get("value") for each in ("enters", "leaves")] == [
        "1.0",
        "2.0",
    ]


def test_played_again_each_box_is_where_the_trace_has_it():
    best = saved(swerve()).best
    file = export("run", "openscenario", out="best.xosc").path
    player = Scenario(file).start(time_step=0.5)
    car, van = player.entities["car"], player.entities["van"]
    for step, centre in enumerate(zip(best.trace["x"], best.trace["car y"], strict=True)):
        player.step()
        if step:  # the trace does not tell how it came to its first pose
            assert car.centre == pytest.approx(centre)
    assert not van.is_present
    assert ElementTree.parse(file).find(".//RearAxle").get("positionX") == "0.0"
    assert 0 < car.centre_x < car.wheelbase < car.length


def test_an_ego_that_is_freed_starts_at_its_speed():
    best = saved("crosswalk-easy", solver="auto", episodes=2500).best
    tree = ElementTree.parse(file := export("run", "openscenario", out="best.xosc").path)
    act = tree.find(".//Act")
    act.remove(act.find("ManeuverGroup[@name='group of car']"))
    tree.write(file)
    player = Scenario(file).start(time_step=0.1)
    assert player.entities["car"].speed == pytest.approx(11.17, abs=0.2)
    player.step()
    assert player.entities["car"].centre[0] == pytest.approx(best.trace["car_x"][0])


def test_a_failure_at_the_first_step_validates(schema):
    touching = load_problem("crosswalk-easy").replace(initial_state=[0, 0, 0, 11.17, -1])
    assert saved(touching).best.failure_index == 0
    schema.validate(export("run", "openscenario").files[0])


@pytest.mark.parametrize("version", ["1_0", "1_1", "1_2", "1_3_1"])
def test_a_scenario_is_handed_back_valid_in_its_own_version(version):
    file = edited(Path.cwd())
    edit(file, 'revMinor="2"', f'revMinor="{version[2]}"')
    edit(file, 'priority="override"', 'priority="parallel"')
    edit(file, "greaterOrEqual", "greaterThan")
    edit(file, "${$EgoSpeed_kph / 3.6}", "15.3")
    edit(file, "${$OtherSpeed_kph / 3.6}", "11")
    edit(file, "${20 + $Ahead_m}", "40")
    file.write_text(
        re.sub(r"\s*<ConstraintGroup>.*</ConstraintGroup>\s*", "", file.read_text(), flags=re.S)
    )
    found(file)
    schema_of(version).validate(export("run", "openscenario").files[0])


@pytest.mark.parametrize(
    ("name", "version"),
    [("alks_scenario_4_4_1_cut_in_no_collision_template", "1_1"), ("CPNCO", "1_3_1")],
)
def test_public_scenarios_are_handed_back_valid_and_fail_alike(name, version):
    files = (ROOT.parent / "shared/openscenario").rglob(f"{name}.xosc")
    (file,) = (each for each in files if "Variations" not in each.parts)
    channels = {"sensor_dropout": 1.0, "sensor_x": Gaussian(0.1)}
    best = saved(OpenScenario(file).problem(disturbance=channels), episodes=4, keep=1).best
    schema_of(version).validate(handed := export("run", "openscenario").files[0])
    index, trace = recurrence(handed, steps=600)
    assert index == best.failure_index
    assert trace["impact_speed"][-1] == pytest.approx(best.trace["impact_speed"][-1])


def scalars(folder):
    """Each tag's steps and values. A record is its length, a checksum, data and a checksum."""
    (file,) = Path(folder).iterdir()
    data, curves = file.read_bytes(), {}
    while data:
        (length,) = struct.unpack_from("<Q", data)
        event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
        for value in event.summary.value:
            curves.setdefault(value.tag, []).append((event.step, value.simple_value))
    return curves


def test_tensorboard_follows_a_run_that_is_still_going(monkeypatch):
    monkeypatch.setattr(recorder, "CHECKPOINT_SECONDS", 0)
    early = {}

    def look(progress):
        if not early and open_run("run").progress:
            early.update(scalars(export("run", "tensorboard")))

    result = saved(walk(), solver="cem", episodes=500, on_progress=look)
    curves = scalars(export("run", "tensorboard"))
    assert curves["search/episodes"] == [(row["steps"], row["episodes"]) for row in result.progress]
    assert curves["search/episodes"][:1] == early["search/episodes"]
    assert curves["solver/mean_std"][0][1] == pytest.approx(result.progress[0]["mean_std"])
    with pytest.raises(InputError, match="is a file, not a folder"):
        export("run", "tensorboard", out="run/run.db")
