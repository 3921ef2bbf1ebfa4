"""Ends the search of a noisy simulator: finds the likeliest failure that recurs half the time."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Tree
from ..core.space import Space
from ..engine.driver.evaluator import Evaluator
from ..engine.jobs import Fresh
from ..engine.selection import identity
from ..policies.base import Inputs
from ..results.run_data import Failure, failure_of
from .ladder import RUNGS, SURE, Ladder, chance_of_half

_MOST_PROBES, _MOST_COUNTED = 50, 40
_PROBING_SHARE = 0.5
_WORTH_A_PROBE = 0.6  # the chance that a rung recurs half the time
# Of many lucky failures one will recur a few times in a row, and must not pass for the best.
_SURE_OF_A_RIVAL = 0.999
_SURE_AFTER = 3
_IN_DOUBT = 0.85
_RISK = 1.5  # a hundredth more of it is as bad as this many hundredths more cost
_NEAR_COPY = 0.95
_A_PLACE = 1e-9
_WORTH_A_CHANGE = 0.05  # of the cost, to begin on another failure


class _Candidate:
    """A kept failure, and its replays at each rung of its ladder."""

    def __init__(self, failure: Failure, space: Space, width: float, place: int) -> None:
        self.failure, self._space = failure, space
        self.ladder, self.is_probed = Ladder(width), False
        self.ladder.note(0, failure.replays, failure.recurrences)
        self.paths: dict[int, list[Tree]] = defaultdict(list)
        self._found = Inputs(failure.initial_state[None], space.pad(failure.actions)[None])
        # Where the law is flat, surprise ranks nothing, and the place by severity does.
        self.costs: Floats = np.full(1, failure.unlikeliness or _A_PLACE * (1 + place))
        self._offset = np.zeros((1, space.size))
        if space.has_mode:
            self._origin = space.to_normal(*space.undisturbed())
            point = space.to_normal(self._found.initial_states, self._found.actions)
            self._offset = np.nan_to_num(point - self._origin, posinf=0, neginf=0)
            self.costs = self.costs * np.exp(2 * RUNGS)

    @property
    def chances(self) -> Floats:
        """Those of the rungs that it has: seeds cannot be scaled."""
        return self.ladder.chances[: len(self.costs)]

    def lowest(self, chance: float) -> int | None:
        """The lowest rung that has this chance of recurring half the time."""
        return next(iter(np.flatnonzero(self.chances >= chance).tolist()), None)

    def is_like(self, other: "_Candidate") -> bool:
        lengths = np.linalg.norm(self._offset) * np.linalg.norm(other._offset)
        return bool(np.vdot(self._offset, other._offset) > _NEAR_COPY * lengths)

    def inputs(self, rung: int) -> Inputs:
        if not rung:
            return self._found
        point = self._origin + np.exp(RUNGS[rung]) * self._offset
        initial_states, actions = self._space.from_normal(point)
        return Inputs(
            initial_states, self._space.pad(actions[0, : len(self.failure.actions)])[None]
        )


class _Rung(NamedTuple):
    candidate: _Candidate
    number: int

    @property
    def cost(self) -> float:
        return float(self.candidate.costs[self.number])

    @property
    def chance(self) -> float:
        return float(self.candidate.chances[self.number])

    @property
    def paths(self) -> list[Tree]:
        return self.candidate.paths[self.number]


class Confirmation:
    """Replays the kept failures, probes larger copies, and counts how often the best recurs.

    That count is of replays made after the choice, so the luck that led to it is not in its rate.

    Args:
        screened: Whether each failure that was replayed during the search recurred, by episode.
        allowance: The most episodes to spend.
    """

    def __init__(
        self,
        evaluate: Evaluator,
        failures: list[Failure],
        screened: dict[int, bool],
        fresh: Fresh,
        allowance: int,
    ) -> None:
        self._evaluate, self._fresh, self._left = evaluate, fresh, allowance
        # If the distance falls evenly to 0 at the failure, this much of the way is one deviation.
        width = evaluate.noise / evaluate.settings.distance_scale
        self._candidates = [
            _Candidate(each, evaluate.space, width, place) for place, each in enumerate(failures)
        ]
        for each in self._candidates:
            if (episode := each.failure.episode) in screened:
                each.ladder.note(0, 1, screened[episode])

    def run(self, to_verify: list[int], repeats: int) -> list[Failure]:
        """The failures at `to_verify` with their counts, and the best, which may be a new one."""
        found = [_Rung(each, 0) for each in self._candidates if each.failure.episode in to_verify]
        self._probe(found * repeats, repeats)
        best = self._count(repeats)
        others = [
            each for each in found if not best or each.candidate.failure.episode != best.episode
        ]
        self._replay_until_sure([each for each in others if not _is_rival(each, best)])
        counted = [
            _with_count(
                each.candidate.failure,
                each.paths,
                _chance(each.paths) >= (_SURE_OF_A_RIVAL if _is_rival(each, best) else SURE),
            )
            for each in others
        ]
        return [*counted, best] if best else counted

    def _probe(self, waiting: list[_Rung], repeats: int) -> None:
        """Narrow down where the failures begin to recur. The `waiting` replays go first."""
        spare = self._left - len(waiting)
        probes = min(int(_PROBING_SHARE * spare), spare - repeats, _MOST_PROBES)
        if not (batch := self._evaluate.batch):
            self._replay(waiting)
            waiting = []
        while probes > 0 and (promising := self._promising()):
            count = min(probes, (batch or 1) - len(waiting) % (batch or 1))
            some = _spread(promising, count)
            for each in some:
                each.candidate.is_probed = True
            self._replay(waiting + some)
            probes, waiting = probes - count, []
        self._replay(waiting)

    def _promising(self) -> list[_Rung]:
        """Each failure's lowest rung that is worth a probe, the cheapest first."""
        rungs = [
            _Rung(each, number)
            for each in self._candidates
            if (number := each.lowest(_WORTH_A_PROBE)) is not None
        ]
        probed = [each for each in rungs if each.candidate.is_probed]

        def expected_cost(rung: _Rung) -> float:
            if rung.candidate.is_probed:
                return rung.cost
            # A near copy of a failure has the same way to go.
            cost = max(
                [rung.cost, *(it.cost for it in probed if it.candidate.is_like(rung.candidate))]
            )
            return cost + _WORTH_A_CHANGE * abs(cost)

        return sorted(rungs, key=expected_cost)

    def _choice(self) -> _Rung:
        """The cheapest rung, with a charge for the risk that it recurs less than half the time."""
        rungs = [
            _Rung(each, number) for each in self._candidates for number in range(len(each.costs))
        ]
        least = min(SURE, max(each.chance for each in rungs) - (1 - SURE))
        return min(
            (each for each in rungs if each.chance >= least),
            key=lambda each: each.cost + abs(each.cost) * _RISK * (1 - each.chance),
        )

    def _count(self, repeats: int) -> Failure | None:
        """Replay the choice. Only if that shows it to be wrong is another one made."""
        step = self._evaluate.batch or _SURE_AFTER
        choice, paths = None, list[Tree]()
        while count := min(step, self._left, max(_MOST_COUNTED, repeats) - len(paths)):
            if choice is None or (choice.chance < _IN_DOUBT and self._left >= _SURE_AFTER):
                if (better := self._choice()) != choice:
                    choice, paths = better, []
                if better.chance < _WORTH_A_PROBE and better.number:
                    return None  # nothing recurs, however large
            paths += self._replay([choice] * count)
        if choice is None or (failure := _failure_at(choice)) is None:
            return None
        return _with_count(failure, paths, max(choice.chance, _chance(paths)) >= SURE)

    def _replay_until_sure(self, rungs: list[_Rung]) -> None:
        """Spend what is left on those that have always recurred, but too few times to tell."""
        wanted: list[_Rung] = []
        for each in rungs:
            more = [each] * (_SURE_AFTER - len(each.paths))
            if all(map(_has_failed, each.paths)) and len(wanted) + len(more) <= self._left:
                wanted += more
        self._replay(wanted)

    def _replay(self, rungs: list[_Rung]) -> list[Tree]:
        if not rungs:
            return []
        inputs = Inputs.concatenate([each.candidate.inputs(each.number) for each in rungs])
        ran = self._evaluate.repeat_paths(inputs, self._fresh)
        self._left -= len(rungs)
        paths = [
            path | {"episode": int(episode), "norm": float(norm)}
            for path, episode, norm in zip(
                ran, ran.episodes.indices, ran.episodes.norms, strict=True
            )
        ]
        for rung, path in zip(rungs, paths, strict=True):
            rung.paths.append(path)
            rung.candidate.ladder.note(rung.number, 1, _has_failed(path))
        return paths


def _spread(promising: list[_Rung], count: int) -> list[_Rung]:
    """Probes that run at once: up the most promising ladder, and a third on the next ones."""
    others = promising[1 : 1 + count // 3]
    first, own = promising[0], count - len(others)
    if own == 1:
        return [first, *others]
    chances = np.linspace(_WORTH_A_PROBE / 2, first.candidate.chances.max(), own + 1)[:-1]
    return [first._replace(number=first.candidate.lowest(each) or 0) for each in chances] + others


def _failure_at(rung: _Rung) -> Failure | None:
    """The failure that was found, or else the latest to fail at this rung.

    A failure's actions end with it, so one that came early by luck would lack some that it needs.
    """
    found = rung.candidate.failure
    if not rung.number:
        return found
    if not (failed := [*filter(_has_failed, rung.paths)]):
        return None
    path = max(failed, key=lambda each: each["failure_index"])
    scaled = failure_of(path["episode"], path, path["norm"])
    is_same = identity(scaled.initial_state, scaled.actions) == identity(
        found.initial_state, found.actions
    )
    return found if is_same else scaled  # categories may not have moved


def _is_rival(rung: _Rung, best: Failure | None) -> bool:
    return best is not None and best.verified and rung.candidate.failure.rank < best.rank


def _has_failed(path: Tree) -> bool:
    return bool(path["outcome"] == "failed")


def _chance(paths: list[Tree]) -> float:
    return chance_of_half(len(paths), sum(map(_has_failed, paths)))


def _with_count(failure: Failure, paths: list[Tree], is_sure: bool) -> Failure:
    return replace(
        failure,
        replays=len(paths),
        recurrences=sum(map(_has_failed, paths)),
        replay_error=next((each["error"].message for each in paths if each["error"]), None),
        may_be_luck=not is_sure,
    )
