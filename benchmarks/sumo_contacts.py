"""Who touches whom in undisturbed traffic, by our outlines and by SUMO's own count.

Runs every .sumocfg in SUMO's wheel, with each vehicle in turn as the ego.
"""

import argparse
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import sumo
from scipy.spatial import KDTree

from ast_simulators.sumo.network import Network
from ast_simulators.sumo.road_users import Vehicle
from ast_simulators.sumo.scenario import Scenario, unload
from ast_simulators.sumo.survey import is_over
from ast_simulators.sumo.traffic import Traffic, present

GAME = Path(sumo.SUMO_HOME) / "tools" / "game"


class Contacts(NamedTuple):
    seconds: float
    vehicles: int
    by_outlines: set[frozenset[str]]
    by_sumo: set[frozenset[str]]


def contacts(config: Path, seconds: float, time_step: float | None = None) -> Contacts:
    scenario = Scenario(config, time_step)
    libsumo = scenario.load()
    clock, traffic = libsumo.simulation, Traffic(libsumo, Network(libsumo))
    begin, vehicles, ours, sumos = clock.getTime(), set(), set(), set()
    while clock.getTime() < begin + seconds and clock.getMinExpectedNumber():
        libsumo.simulationStep()
        traffic.follow(present(libsumo))
        vehicles.update(libsumo.vehicle.getIDList())
        sumos |= {frozenset({each.collider, each.victim}) for each in clock.getCollisions()}
        for ego, other in neighbours(list(traffic.users.values())):
            is_judged = isinstance(ego, Vehicle) and (isinstance(other, Vehicle) or ego.speed > 0.1)
            if is_judged and traffic.gap(ego, other) <= 0:
                ours.add(frozenset({ego.id, other.id}))
        if is_over(libsumo):
            break
    found = Contacts(clock.getTime() - begin, len(vehicles), ours, sumos)
    unload()
    return found


def neighbours(users):
    """The pairs that are near enough to have touched, with a vehicle first if there is one."""
    if not users:
        return []
    centres = np.array([user.box[:2] for user in users])
    moves = centres - [user.move[0][:2] for user in users]
    radii = np.array([np.hypot(*user.box[3:]) / 2 for user in users])
    farthest = 2 * (radii + np.hypot(*moves.T)).max()
    one, other = KDTree(centres).query_pairs(farthest, output_type="ndarray").T
    reach = radii[one] + radii[other] + np.hypot(*(moves[one] - moves[other]).T)
    is_near = np.hypot(*(centres[one] - centres[other]).T) <= reach
    return [(users[i], users[j]) for i, j in zip(one[is_near], other[is_near], strict=True)]


def shipped(folder: Path) -> list[Path]:
    """Copies of the configurations, less the one option that only SUMO's 3D viewer accepts."""
    configs = sorted(Path(shutil.copytree(GAME, folder / "game")).rglob("*.sumocfg"))
    for config in configs:
        config.write_text(config.read_text().replace('<osg-view value="true"/>', ""))
    return configs


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600, help="of traffic, at most")
    parser.add_argument("--time-step", type=float, help="by default each configuration's")
    options = parser.parse_args()
    print("| configuration | seconds | vehicles | SUMO's collisions | further contacts |")
    print("| --- " * 5 + "|")
    with tempfile.TemporaryDirectory() as folder:
        for config in shipped(Path(folder)):
            found = contacts(config, options.seconds, options.time_step)
            further = len(found.by_outlines - found.by_sumo)
            figures = f"{found.seconds:.0f} | {found.vehicles} | {len(found.by_sumo)} | {further}"
            print(f"| {config.stem} | {figures} |", flush=True)
