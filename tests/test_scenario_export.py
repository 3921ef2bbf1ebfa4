"""A failure on a scenario file, handed back as a scenario and played again."""

import csv
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from exported_cases import edited, event, found, recurrence
from report_cases import Page
from road_files import lane, section, straight, write_roads
from scenario_files import edit, listed, stepped, write_variation

from ast_sampling import Categorical, InputError, export, play, write_report
from ast_simulators.geometry import gap_at_rest
from ast_simulators.openscenario.player import Scenario


def played(file, time_step=0.05):
    player = Scenario(file).start(time_step=time_step)
    while not player.is_over:
        player.step()
        yield player


def assert_replays(file, trace):
    """Both boxes are where the run had them, at every step up to the failure."""
    rows = [[*x.entities["Ego"].centre, *x.entities["Other"].centre] for x in played(file)]
    logged = [trace[name] for name in ("ego_x", "ego_y", "Other_x", "Other_y")]
    np.testing.assert_allclose(rows, np.transpose(logged), atol=1e-6)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return found(edited(tmp_path_factory.mktemp("export")))


def test_moved_elsewhere_it_ends_in_the_same_collision():
    best = found(edited(Path.cwd())).best
    export("run", "openscenario", out="handed")
    shutil.rmtree("cut_in")
    file = Path(shutil.move("handed", "elsewhere"), "failure-01.xosc")
    values = Scenario(file).values()
    assert (values["Ahead_m"], values["Model"]) == (best.initial_state[0], "van")
    assert_replays(file, best.trace)
    *_, last = played(file, 0.01)
    assert gap_at_rest(last.entities["Ego"].box, last.entities["Other"].box) <= 0
    play(file, out="poses.csv")
    *_, row = csv.DictReader(Path("poses.csv").read_text().splitlines())
    assert float(row["time"]) == pytest.approx(0.05 * len(best.actions))
    index, trace = recurrence(file)
    assert index == best.failure_index
    np.testing.assert_allclose(trace["impact_speed"], best.trace["impact_speed"], atol=1e-6)


@pytest.mark.slow
def test_a_variation_file_is_handed_back_as_its_scenario_with_its_values():
    folder = edited(Path.cwd()).parent
    varied = write_variation(folder, stepped("Ahead_m", 20, 22, 1), listed("Model", "van"))
    best = found(varied, None).best
    file = export("run", "openscenario", out="best.xosc").path
    values = Scenario(file).values()
    assert (values["Ahead_m"], values["Model"]) == (best.initial_state[0], "van")
    assert_replays(file, best.trace)


def test_it_says_that_other_players_lack_the_errors_of_perception(run, caplog):
    file = export(run.folder, "openscenario", out="best.xosc").path
    words = r"no place for errors of perception \(sensor_dropout\).*may not fail"
    assert re.search(words, caplog.text)
    assert re.search(words, file.read_text())
    assert recurrence(file, parameters={"AST_PerceptionErrors": False})[0] == -1


def test_a_mended_controller_is_free_and_the_others_go_on(run):
    file = export(run.folder, "openscenario", out="best.xosc").path
    index, trace = recurrence(file, controller=lambda view: (-5.0, 0.0))
    assert index == -1
    assert trace["speed"][-1] < 0.1
    assert len(trace["speed"]) > len(run.best.actions) + 100
    after = trace["Other_speed"][len(run.best.actions) :][:100]
    assert after == pytest.approx(run.best.trace["Other_speed"][-1], abs=0.5)


FASTER = (
    '<PrivateAction><LongitudinalAction><SpeedAction><SpeedActionDynamics dynamicsShape="step" '
    'dynamicsDimension="time" value="0"/><SpeedActionTarget><AbsoluteTargetSpeed value="22"/>'
    "</SpeedActionTarget></SpeedAction></LongitudinalAction></PrivateAction>"
)
CUTTING_IN = (
    '<StoryboardElementStateCondition storyboardElementType="action" '
    'storyboardElementRef="LaneChange" state="runningState"/>'
)
PLACE = '<Position><LanePosition roadId="0" laneId="-2" s="55"/></Position>'
AT = '<SimulationTimeCondition value="{}" rule="greaterThan"/>'.format
ENTITY = '<GlobalAction><EntityAction entityRef="Other">{}</EntityAction></GlobalAction>'.format


@pytest.mark.slow
@pytest.mark.parametrize(
    "groups",
    [
        event("Ego", FASTER, CUTTING_IN, delay=1),
        event(
            "Other",
            f"<PrivateAction><TeleportAction>{PLACE}</TeleportAction></PrivateAction>",
            AT(1),
        ),
        event("Other", ENTITY("<DeleteEntityAction/>"), AT(0.5))
        + event("Other", ENTITY(f"<AddEntityAction>{PLACE}</AddEntityAction>"), AT(1)),
    ],
    ids=["the ego waits on another's action", "teleported", "deleted and added"],
)
def test_what_the_storyboard_did_is_kept(groups):
    best = found(edited(Path.cwd(), groups), dropout=1.0).best
    file = export("run", "openscenario", out="best.xosc").path
    presence = [player.entities["Other"].is_present for player in played(file)]
    assert presence == best.trace["Other_present"].astype(bool).tolist()
    assert_replays(file, best.trace)
    index, trace = recurrence(file)
    assert index == best.failure_index
    np.testing.assert_allclose(trace["ego_x"], best.trace["ego_x"], atol=1e-6)


@pytest.mark.slow
def test_an_export_can_be_searched_and_exported_again(run):
    first = export(run.folder, "openscenario", out="first.xosc").path
    best = found(first, initial_state=(), dropout=0.0).best
    second = export("run", "openscenario", out="second.xosc").path
    assert_replays(second, best.trace)
    assert recurrence(second)[0] == best.failure_index


@pytest.mark.slow
def test_the_scenarios_own_files_are_neither_replaced_nor_trusted():
    found(file := edited(Path.cwd()))
    with pytest.raises(InputError, match="one of the scenario's own files"):
        export("run", "openscenario", out=file)
    road = file.with_name("motorway.xodr")
    road.write_text(road.read_text().replace('a="3.5"', 'a="3.75"'))
    with pytest.raises(InputError, match=r"motorway\.xodr has changed since the run"):
        export("run", "openscenario")
    file.write_text(file.read_text() + "\n")
    with pytest.raises(InputError, match=r"cut_in\.xosc, has changed"):
        export("run", "openscenario")


@pytest.mark.slow
def test_a_change_to_a_file_that_the_run_did_not_list_shows_in_the_motion():
    found(file := edited(Path.cwd()), files=[])
    edit(file.with_name("motorway.xodr"), 'a="3.5"', 'a="3.75"')
    with pytest.raises(InputError, match="no longer plays as it did"):
        export("run", "openscenario")


@pytest.mark.slow
def test_the_report_draws_the_road_that_the_failures_parameters_chose():
    file = edited(Path.cwd())
    edit(file, 'filepath="motorway.xodr"', 'filepath="$Road"')
    declared = '<ParameterDeclaration name="Road" parameterType="string" value="motorway.xodr"/>'
    edit(file, "<ParameterDeclarations>", "<ParameterDeclarations>" + declared)
    write_roads(straight(900, lanes=section("", "".join(map(lane, range(-5, 0))))), "cut_in/5.xodr")
    found(file, {"Road": Categorical(["motorway.xodr", "5.xodr"], [1e-6, 1 - 1e-6])}, dropout=1.0)
    page = Page(write_report("run").path.read_text())
    assert len(page.all("polyline", "lane")) == 5 * len(page.all("svg", "scene")) > 0
    shutil.rmtree("cut_in")
    assert "are those of its default parameters" in Page(write_report("run").path.read_text()).text


def test_the_report_draws_the_road_and_says_if_it_was_avoidable(run):
    page = Page(write_report(run.folder, out="report.html").path.read_text())
    assert run.best.avoidable
    assert "Was it avoidable? Yes. UN R157's careful and competent driver avoids" in page.text
    assert page.text.count(" yes") > len(run.best_failures)
    assert len(page.all("polyline", "lane")) >= 2
