"""Follows the road users through SUMO's steps, and decides who touches whom."""

import math
from collections.abc import Iterable
from typing import Any

from ..geometry import least_gap
from .network import Network
from .road_users import Key, Pedestrian, RoadUser, Vehicle
from .sweeps import Rounded, Sweep, least_gap_of

_STOREY = 3.0  # m; further above or below is on another level
_GRAZE = 0.01  # m; the gap between cars of which only the corners that SUMO cuts off overlap


def present(sumo: Any) -> dict[Key, Any]:
    """Everyone who is on the road, with their part of libsumo. Passengers are not."""
    walking = [each for each in sumo.person.getIDList() if not sumo.person.getVehicle(each)]
    vehicles: dict[Key, Any] = {(Vehicle, each): sumo.vehicle for each in sumo.vehicle.getIDList()}
    return vehicles | {(Pedestrian, each): sumo.person for each in walking}


class Traffic:
    """The road users of one episode."""

    def __init__(self, sumo: Any, network: Network) -> None:
        self._sumo, self._network = sumo, network
        self.users: dict[Key, RoadUser] = {}

    def follow(self, watched: Iterable[Key]) -> None:
        """Take in the step that SUMO has made."""
        sumo, known, self.users = self._sumo, self.users, {}
        teleported = {(Vehicle, each) for each in sumo.simulation.getEndingTeleportIDList()}
        for key in watched:
            if key in known:
                known[key].follow(was_teleported=key in teleported)
            self.users[key] = known.get(key) or key[0](sumo, self._network, key[1])

    def collided_with(self, key: Key) -> set[Key]:
        """Those with whom SUMO itself counts a collision in this step."""
        collisions = self._sumo.simulation.getCollisions()
        pairs = ({(Vehicle, each.collider), self._victim_of(each)} for each in collisions)
        return {other for pair in pairs if key in pair for other in pair - {key}}

    def _victim_of(self, collision: Any) -> Key:
        people, victim = self._sumo.person, collision.victim
        if victim in people.getIDList() and people.getTypeID(victim) == collision.victimType:
            return Pedestrian, victim
        return Vehicle, victim

    def gap(self, ego: Vehicle, other: RoadUser) -> float:
        """The least space between the two in this step. Infinite if they cannot touch."""
        if abs(ego.height - other.height) > _STOREY:
            return math.inf
        if ego.lane and other.lane and self._network.is_bridge(ego.lane, other.lane):
            return math.inf
        gap = _gap_of_boxes(ego, other)
        if gap <= ego.slack + other.slack:
            gap = _gap_of_sweeps(ego, other)
        if gap > 0:
            return gap
        if not self._share_road(ego, other):
            return math.inf
        is_graze = isinstance(other, Vehicle) and _gap_of_sweeps(ego, other, rounded=True) > 0
        return _GRAZE if is_graze else gap

    def _share_road(self, ego: Vehicle, other: RoadUser) -> bool:
        """Whether outlines that overlap are on the same ground, and not only drawn so."""
        network = self._network
        own, others = (user.sweep.lanes | user.pose.lanes for user in (ego, other))
        if ego.is_off_road() or other.is_off_road():
            return True
        if ego.leaves_lane() or other.leaves_lane():
            return any(network.adjoin(one, another) for one in own for another in others)
        if any(network.lane(lane).conflicts & others for lane in own):
            return True
        if any(network.lane(lane).conflicts & own for lane in others):
            return True
        # Where SUMO has no collisions its drivers go through one another, but a controller may not.
        shared = self._junctions_among(own) & self._junctions_among(others)
        return ego.is_controlled and any(map(network.is_unchecked, shared))

    def _junctions_among(self, lanes: set[str]) -> set[str]:
        return {junction for lane in lanes for junction in self._network.lane(lane).junctions}


# SUMO moves vehicles, then changes their lanes, and then inserts others. So one that has just
# appeared was never in the way of a move, and a move may end elsewhere than the step does.
def _gap_of_boxes(one: RoadUser, other: RoadUser) -> float:
    gap = math.inf if one.has_appeared or other.has_appeared else least_gap(one.move, other.move)
    if gap == math.inf or (one.move[1], other.move[1]) != (one.box, other.box):
        return min(gap, least_gap((one.box, one.box), (other.box, other.box)))
    return gap


def _gap_of_sweeps(one: RoadUser, other: RoadUser, rounded: bool = False) -> float:
    def shaped(user: RoadUser, sweep: Sweep) -> Sweep | Rounded:
        return Rounded(sweep) if rounded and user.is_rounded else sweep

    gap = least_gap_of(shaped(one, one.pose), shaped(other, other.pose))
    if one.has_appeared or other.has_appeared:
        return gap
    return min(gap, least_gap_of(shaped(one, one.sweep), shaped(other, other.sweep)))
