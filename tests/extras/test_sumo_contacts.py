"""A failure in SUMO is a real contact, and a real contact is a failure."""

import math
from pathlib import Path
from xml.etree import ElementTree

import libsumo
import numpy as np
import pytest
import sumo
from helpers import run, write
from sumo_contacts import contacts, shipped

from ast_sampling import InputError, load_problem
from ast_simulators import Sumo

BIN = Path(sumo.SUMO_HOME) / "bin"
TYPES = """
<vType id="DEFAULT_VEHTYPE" sigma="0" speedDev="0"/>
<vType id="DEFAULT_PEDTYPE" vClass="pedestrian" speedDev="0" length="0.3" width="0.5"/>
<vType id="lorry" vClass="trailer" length="16" width="2.5" sigma="0" speedDev="0"/>
<vType id="impatient" sigma="0" speedDev="0" timeToTeleport="1"/>
"""
ENDS = {"w": (-200, 0), "e": (200, 0), "s": (0, -200), "n": (0, 200)}


def build(folder, edges, junction="priority", options=()):
    """Roads between the `ENDS` and the origin `o`. The edge `wo` leads from `w` to `o`."""
    nodes = [f'<node id="{name}" x="{x}" y="{y}"/>' for name, (x, y) in ENDS.items()]
    nodes.append(f'<node id="o" x="0" y="0" type="{junction}"/>')
    rows = (f'<edge id="{e}" from="{e[0]}" to="{e[1]}" speed="20" {edges[e]}/>' for e in edges)
    write(folder / "n.xml", f"<nodes>{''.join(nodes)}</nodes>")
    write(folder / "e.xml", f"<edges>{''.join(rows)}</edges>")
    files = "-n", "n.xml", "-e", "e.xml", "-o", "road.net.xml", "-X", "never"
    run([BIN / "netconvert", *files, "--offset.disable-normalization", *options], folder)


def crossroads(folder, junction="priority", options=()):
    edges = {"wo": 'priority="2"', "oe": 'priority="2"', "so": "", "on": "", "os": ""}
    build(folder, edges, junction, options)


def car(name, edges, position, speed=20, more="", inside="", depart=0):
    start = f'depart="{depart}" departPos="{position}" departSpeed="{speed}"'
    return f'<vehicle id="{name}" {start} {more}><route edges="{edges}"/>{inside}</vehicle>'


def standing(name, edges, position, more="", stop=""):
    place = f'lane="{edges.split()[0]}_0" endPos="{position}"'
    return car(name, edges, position, 0, more, f'<stop {place} duration="99" {stop}/>')


def configure(folder, *users, dt=0.1, options=""):
    write(folder / "r.xml", f"<routes>{TYPES}{''.join(users)}</routes>")
    inputs = f'<n v="road.net.xml"/><r v="r.xml"/><step-length v="{dt}"/>'
    return write(folder / "s.sumocfg", f"<configuration>{inputs}{options}</configuration>")


def episode(config, steps, action=None, **arguments):
    named = arguments if "pedestrians" in arguments else {"vehicles": ["other"], **arguments}
    simulator = Sumo(config, "ego", **named)
    actions = np.tile(action or simulator.disturbance().mode, (steps, 1)).astype(float)
    return simulator.simulate(actions, np.empty(0))


def sumos_collisions(config):
    """The times at which the program `sumo` reports one, with nothing of ours in between."""
    options = "--collision.check-junctions", "--collision.mingap-factor=0", "-X", "never", "-e=30"
    run([BIN / "sumo", "-c", config, *options, "--collision-output=c.xml"], config.parent)
    return [
        float(each.get("time")) for each in ElementTree.parse(config.parent / "c.xml").getroot()
    ]


def counted_now():
    return bool(libsumo.simulation.getCollisions())


def steady(signals):
    return 0


@pytest.mark.parametrize(("dt", "position"), [(1, 38), (0.5, 41)])
def test_a_car_inserted_on_road_that_the_ego_has_just_left_is_not_touched(tmp_path, dt, position):
    build(tmp_path, {"we": ""})
    inserted = car("other", "we", position, 0, depart=2)
    config = configure(tmp_path, car("ego", "we", 10), inserted, dt=dt)
    index, trace = episode(config, 8)
    assert (index, sumos_collisions(config)) == (-1, [])
    assert trace["gap"].min() == pytest.approx(10 + 2 * 20 - 5 - position)


def test_a_car_that_is_moved_past_the_ego_does_not_go_through_it(tmp_path):
    crossroads(tmp_path)
    config = configure(tmp_path, car("ego", "wo oe", 100, 0), car("other", "wo oe", 50, 0))
    moves = iter([50])

    def move_it(signals):
        for position in moves:
            libsumo.vehicle.moveTo("other", "oe_0", position)
        return 0

    index, trace = episode(config, 3, controller=move_it)
    assert trace["other_x"][0] > trace["ego_x"][0]
    assert (index, trace["gap"].min()) == (-1, 100)


def test_a_car_that_teleports_out_of_a_jam_does_not_go_through_the_ego(tmp_path):
    crossroads(tmp_path)
    stuck = car("other", "wo oe", 182.4, 0, 'type="impatient"')
    config = configure(tmp_path, standing("ego", "wo oe", 190), stuck, dt=1)
    index, trace = episode(config, 6)
    assert trace["other_x"][0] < trace["ego_x"][-1] < trace["other_x"][-1]
    assert (index, sumos_collisions(config)) == (-1, [])


@pytest.mark.parametrize("controller", [None, steady])
def test_traffic_on_a_bridge_with_no_height_is_neither_touched_nor_near(tmp_path, controller):
    build(tmp_path, {"we": "", "sn": ""})
    config = configure(tmp_path, car("ego", "we", 160), car("other", "sn", 157))
    index, trace = episode(config, 40, controller=controller)
    assert np.hypot(trace["ego_x"] - trace["other_x"], trace["ego_y"] - trace["other_y"]).min() < 1
    assert (index, trace["gap"].min(), sumos_collisions(config)) == (-1, 100, [])


def test_nor_is_someone_on_a_footbridge(tmp_path):
    build(tmp_path, {"we": "", "sn": 'allow="pedestrian"'})
    walker = '<person id="p" depart="0" departPos="196"><walk edges="sn"/></person>'
    index, trace = episode(
        configure(tmp_path, car("ego", "we", 165), walker), 30, pedestrians=["p"]
    )
    assert np.hypot(trace["ego_x"] - trace["p_x"], trace["ego_y"] - trace["p_y"]).min() < 1
    assert (index, trace["gap"].min()) == (-1, 100)


@pytest.mark.parametrize("dt", [0.1, 1])
def test_a_turning_lorry_bends_round_those_who_wait_inside_its_turn(tmp_path, dt):
    build(tmp_path, {"wo": "", "os": 'sidewalkWidth="2"', "oe": ""})
    lorry = car("ego", "wo os", 170, 5, 'type="lorry"')
    walker = '<person id="p" depart="0" departPos="0.3"><walk edges="os"/></person>'
    config = configure(tmp_path, lorry, walker, dt=dt)
    index, trace = episode(config, round(8 / dt), [-1.5, 12], pedestrians=["p"])
    assert trace["ego_heading"][-1] == pytest.approx(-math.pi / 2)
    assert index == -1
    assert 0.1 < trace["gap"].min() < 2


@pytest.mark.parametrize("dt", [0.1, 1])
def test_the_back_of_a_lorry_whose_front_has_turned_off_can_be_hit(tmp_path, dt):
    crossroads(tmp_path)
    stop = '<stop lane="os_0" endPos="1" duration="99"/>'
    lorry = car("other", "wo os", 190, 0, 'type="lorry"', stop)
    config = configure(tmp_path, lorry, car("ego", "wo oe", 10, 19), dt=dt)
    index, _ = episode(config, round(12 / dt), controller=steady)
    corner = libsumo.lane.getLinks("wo_0")[0][-1]
    back = libsumo.lane.getLength("wo_0") + corner + libsumo.vehicle.getLanePosition("other") - 16
    assert libsumo.vehicle.getLaneID("other") == "os_0"
    assert index + 1 == math.ceil((back - 10) / 19 / dt)


@pytest.mark.parametrize(("dt", "sumo_sees"), [(0.1, True), (1, False)])
def test_a_crash_at_a_junction_is_a_failure_even_if_sumo_steps_over_it(tmp_path, dt, sumo_sees):
    crossroads(tmp_path)
    seen_by_sumo = set()

    def neither_brakes(signals):
        libsumo.vehicle.setSpeedMode("other", 32)
        libsumo.vehicle.setSpeed("other", 20)
        return 0

    for start in range(146, 168, 2):
        ego = car("ego", "so on", start, more='insertionChecks="none"')
        config = configure(tmp_path, car("other", "wo oe", 160), ego, dt=dt)
        index, trace = episode(config, round(4 / dt), controller=neither_brakes)
        assert {*trace["speed"], *trace["other_speed"]} == {20}
        # Cars of 5 m by 1.8 m, whose lanes cross at (1.6, -1.6). SUMO cuts their corners off.
        late = abs((200 - 1.6 - start) - (200 + 1.6 - 160))
        assert not 6 < late < 5 + 1.8 - 0.1
        assert (index >= 0) == (late < 6)
        if index >= 0:
            seen_by_sumo.add(counted_now())
    assert sumo_sees in seen_by_sumo


def test_a_long_step_does_not_jump_over_a_car_that_was_far_away(tmp_path):
    build(tmp_path, {"we": ""})
    users = standing("other", "we", 390), standing("far", "we", 150), car("ego", "we", 10)
    assert episode(configure(tmp_path, *users, dt=10), 1, controller=steady)[0] == 0


def test_a_collision_by_the_configurations_own_measure_is_a_failure(tmp_path):
    build(tmp_path, {"we": ""})
    users = standing("other", "we", 100.2), car("ego", "we", 50, 10)
    keep_clear = '<collision.mingap-factor value="1"/>'
    # It closes by 1 m a step from 45.2 m, and its minGap is 2.5 m.
    assert episode(configure(tmp_path, *users), 50, controller=steady)[0] == 45
    assert episode(configure(tmp_path, *users, options=keep_clear), 50, controller=steady)[0] == 42


@pytest.mark.parametrize(("controller", "fails"), [(None, False), (steady, True)])
def test_at_an_unregulated_junction_only_a_controller_can_crash(
    tmp_path, caplog, controller, fails
):
    crossroads(tmp_path, "unregulated")
    config = configure(tmp_path, car("ego", "wo oe", 160), car("other", "so on", 157))
    assert (episode(config, 40, controller=controller)[0] >= 0) == fails
    assert sumos_collisions(config) == []
    assert "a crash there can be missed: o." in caplog.text


@pytest.mark.parametrize(("options", "warns"), [((), False), (["--no-internal-links"], True)])
def test_a_junction_without_internal_lanes_is_warned_of(tmp_path, caplog, options, warns):
    crossroads(tmp_path, options=options)
    episode(configure(tmp_path, car("ego", "wo oe", 10), car("other", "so on", 10)), 1)
    assert ("can be missed" in caplog.text) == warns


def test_a_car_parked_beside_the_road_is_not_in_the_way(tmp_path):
    build(tmp_path, {"we": 'width="1.5"'})
    parked = standing("other", "we", 100, stop='parking="true"')
    config = configure(tmp_path, car("ego", "we", 10), parked)
    index, trace = episode(config, 70)
    assert trace["ego_x"][-1] > trace["other_x"][-1]
    assert (index, sumos_collisions(config)) == (-1, [])


@pytest.mark.parametrize("dt", [0.1, 1])
@pytest.mark.parametrize(("y", "fails"), [(-1.6, True), (-2.4, True), (-2.9, False)])
def test_a_pedestrian_in_the_road_is_hit_though_sumo_does_not_see_it(tmp_path, dt, y, fails):
    build(tmp_path, {"we": 'sidewalkWidth="2"'})
    walker = '<person id="p" depart="0" departPos="60"><walk edges="we"/></person>'

    def stand_in_the_road(signals):
        libsumo.person.moveToXY("p", "", -140, y, keepRoute=2)
        return 0

    config = configure(tmp_path, car("ego", "we", 10), walker, dt=dt)
    index, _ = episode(config, round(4 / dt), pedestrians=["p"], controller=stand_in_the_road)
    assert (index >= 0, counted_now()) == (fails, False)


def test_a_pedestrian_who_steps_aside_does_not_swing_a_shoulder_into_the_ego():
    """They stop 8 mm from its side. SUMO's angle for them then turns by 90° for one step."""
    simulator = load_problem("sumo-crossing").simulator
    simulator.set_parameters({"channels": ["pedestrian_sight"]})
    simulator.reset(np.empty(0))
    angles, gaps = [], []
    for step in range(50):
        simulator.closed_loop_step(np.array([0.0 if step >= 28 else 12.0]))
        assert not simulator.is_goal()
        if (gap := simulator.get_reward_info()["gap"]) < 0.1:
            gaps.append(gap)
            angles.append(libsumo.person.getAngle("pedestrian"))
    assert gaps == pytest.approx([0.008] * len(gaps), abs=0.001)
    assert {round(angle) for angle in angles} == {0, 270}


def test_pedestrians_whom_the_traffic_cannot_see_are_refused_or_left_out(tmp_path):
    build(tmp_path, {"we": ""})
    walker = '<person id="p" depart="0" departPos="60"><walk edges="we"/></person>'
    users = car("ego", "we", 10), car("other", "we", 200), walker
    config = configure(tmp_path, *users, options='<pedestrian.model value="nonInteracting"/>')
    assert (episode(config, 40)[0], sumos_collisions(config)) == (-1, [])
    with pytest.raises(InputError, match="nonInteracting"):
        Sumo(config, "ego", pedestrians=["p"])


def test_nobody_touches_in_the_configurations_that_sumo_ships(tmp_path):
    # Each is long enough for boxes to overlap: by insertion, bridges, lorries and cycle lanes.
    seconds = {"A10KW": 50, "cross_demo": 110, "fkk_in": 90, "grid6": 75}
    configs = [each for each in shipped(tmp_path) if each.stem in seconds]
    assert len(configs) == len(seconds)
    for config in configs:
        found = contacts(config, seconds[config.stem])
        assert found.vehicles > 40
        assert found.by_outlines == found.by_sumo == set()


def test_sumo_does_not_brake_in_secret_for_a_controller(tmp_path):
    build(tmp_path, {"we": ""})
    ahead, stop = standing("other", "we", 150), '<stop lane="we_0" endPos="100" duration="99"/>'
    config = configure(tmp_path, car("ego", "we", 10), ahead)
    assert episode(config, 100, controller=lambda _: 0.0)[0] >= 0
    config = configure(tmp_path, car("ego", "we", 10, inside=stop), ahead)
    assert episode(config, 100, controller=lambda _: None)[0] == -1
    with pytest.raises(InputError, match="SUMO slowed ego"):
        episode(config, 100, controller=lambda _: 0.0)
