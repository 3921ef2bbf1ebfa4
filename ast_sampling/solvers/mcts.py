"""Monte Carlo tree search with double progressive widening.

After Couëtoux, Hoock, Sokolovska, Teytaud and Bonnard 2011, as Lee et al. 2015 use it for stress
testing. The simulator is deterministic given its actions, so each action has one next state and
only the actions need widening. Blind values are from Couëtoux, Doghmen and Teytaud 2012.
"""

import math
from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from pydantic import Field

from ..core.arrays import Bools, Floats, Tree
from ..core.episodes import Episodes
from ..core.options import Count, Fraction, Population, Positive
from ..core.problem import Problem
from ..engine.driver.evaluator import Evaluator
from .base import Solver, SolverOptions, gives_no_lead
from .batches import evaluate_in_batches, warn_if_below_batch, whole_batches
from .rollouts import AdaptiveRollouts

_BLIND_CANDIDATES = 10
_ELITES = 4
_FRESH_SHARE, _FRESH_SHARE_AFTER_FAILURE = 0.5, 0.15  # of the rollouts
_CLEAR_GAIN = 0.01  # of the return, or of a survivor's distance


@dataclass(eq=False)
class Node:
    move: Floats  # a step's normals; for the root's children, the initial state's if it is searched
    visits: int = 0
    total: float = 0.0
    children: list["Node"] = field(default_factory=list)


class MCTS(Solver):
    """Grows a tree of action prefixes, and finishes each with a random rollout.

    Most rollouts, and so most new actions, vary the best episodes so far. Whenever those stop
    gaining, it commits to the next action of the best, and searches on from there.
    """

    class Options(SolverOptions):
        exploration: Annotated[float, Field(ge=0)] = 0.3
        widening_factor: Positive = 1.0
        widening_exponent: Fraction = 0.5
        blind_value: bool = False
        episodes_per_step: Annotated[Count, Field(le=100_000)] = 48
        batch: Population = 16  # leaves that are ranked against each other

        def without_effect(self) -> dict[str, str]:
            reason = f"below batch={self.batch}, since it commits only between batches"
            return {"episodes_per_step": reason} if self.episodes_per_step < self.batch else {}

    accepts_seeds = accepts_batch = True

    def __init__(self, problem: Problem, options: Options, seed: int) -> None:
        super().__init__(problem, options, seed)
        self._rollouts = AdaptiveRollouts(self.space)
        self._restart()

    def _restart(self) -> None:
        self._root = Node(np.empty(0))
        self._committed = self._since_commit = 0  # coordinates, and episodes
        self._best: tuple[Floats, Episodes] | None = None  # the elites, best first

    def prepare(self, evaluate: Evaluator) -> None:
        warn_if_below_batch(self.options, "batch", evaluate.batch)
        warn_if_below_batch(self.options, "episodes_per_step", evaluate.batch)

    def start_from(self, points: Floats, episodes: Episodes) -> None:
        if self._best is not None:
            points = np.vstack([self._best[0], points])
            episodes = Episodes.concatenate([self._best[1], episodes])
        best = episodes.ranking()[:_ELITES]
        self._best = points[best], episodes[best]

    def iterate(self, evaluate: Evaluator, rng: np.random.Generator) -> dict[str, float]:
        if self._since_commit >= self.options.episodes_per_step:
            self._commit()
        points, is_fresh = self._propose(rng, whole_batches(self.options.batch, evaluate.batch))
        branches, ends = zip(*(self._select(each, rng) for each in points), strict=True)
        steps = (np.array(ends) - self.space.initial_size) // max(self.space.channels, 1)
        episodes = evaluate_in_batches(evaluate, points, steps)
        if is_fresh.any():
            self._rollouts.learn(episodes[is_fresh])
        before = self._best
        self.start_from(points, episodes)
        self._since_commit += len(points)
        if before and self._best and _is_clear_gain(self._best[1], before[1]):
            self._since_commit = 0
        for branch, value in zip(branches, _values(episodes), strict=True):
            for node in branch:
                node.total += value
        return {"depth": steps.mean()}

    def _propose(self, rng: np.random.Generator, count: int) -> tuple[Floats, Bools]:
        """Whole rollouts after the committed moves, and which of them owe nothing to the elites."""
        points = self._rollouts.draw(rng, count)
        if self._best is None:
            return points, np.ones(count, bool)
        elites, episodes = self._best
        share = _FRESH_SHARE_AFTER_FAILURE if episodes.failed[0] else _FRESH_SHARE
        is_fresh = (rng.random(count) < share) | gives_no_lead(episodes)
        points[~is_fresh] = self._rollouts.draw_near(rng, count, elites, episodes)[~is_fresh]
        points[:, : self._committed] = elites[0, : self._committed]
        return points, is_fresh

    def _move_end(self, start: int) -> int:
        return start + (
            self.space.channels if start else self.space.initial_size or self.space.channels
        )

    def _commit(self) -> None:
        assert self._best is not None
        (point, *_), episodes = self._best
        start, stop = self._committed, self._move_end(self._committed)
        if stop >= self.space.initial_size + episodes.lengths[0] * self.space.channels:
            self._restart()
            return
        taken = (
            child for child in self._root.children if np.array_equal(child.move, point[start:stop])
        )
        self._root = next(taken, Node(point[start:stop]))
        self._committed, self._since_commit = stop, 0

    def _select(self, point: Floats, rng: np.random.Generator) -> tuple[list[Node], int]:
        """Descend to a new leaf, writing the moves into `point`. Also says where they end.

        Visits count at once and values later, which steers the rest of the batch elsewhere.
        The last step's move is always a new one, since an old one would repeat an episode.
        """
        options, branch, start = self.options, [node := self._root], self._committed
        node.visits += 1
        while start < len(point) and (node is self._root or node.visits > 1):
            stop = self._move_end(start)
            width = options.widening_factor * node.visits**options.widening_exponent
            if len(node.children) < width or stop == len(point):
                drawn = point[start:stop].copy()
                move = self._blind_move(node, drawn, rng) if options.blind_value else drawn
                node.children.append(node := Node(move))
            else:
                node = node.children[int(np.argmax(self._upper_bounds(node)))]
            node.visits += 1
            point[start:stop], start = node.move, stop
            branch.append(node)
        return branch, start

    def _upper_bounds(self, node: Node) -> list[float]:
        bonus = self.options.exploration * math.sqrt(math.log(node.visits))
        return [
            child.total / child.visits + bonus / math.sqrt(child.visits) for child in node.children
        ]

    def _blind_move(self, node: Node, drawn: Floats, rng: np.random.Generator) -> Floats:
        """Of several candidates, the one furthest from the poor moves already tried."""
        if len(node.children) < 2:
            return drawn
        candidates = np.vstack(
            [drawn, drawn + rng.standard_normal((_BLIND_CANDIDATES - 1, len(drawn)))]
        )
        bounds, moves = (
            np.array(self._upper_bounds(node)),
            np.array([each.move for each in node.children]),
        )
        ratio = bounds.std() / np.linalg.norm(candidates - drawn, axis=1).std()
        gaps = np.linalg.norm(candidates[:, None] - moves, axis=2)
        return candidates[(ratio * gaps + bounds).min(axis=1).argmax()]

    def get_state(self) -> Tree:
        nodes, parents = [self._root], [-1]
        for index, node in enumerate(nodes):
            nodes += node.children
            parents += [index] * len(node.children)
        return {
            "parents": np.array(parents),
            "visits": np.array([node.visits for node in nodes]),
            "totals": np.array([node.total for node in nodes]),
            "moves": np.concatenate([node.move for node in nodes]),
            "move_sizes": np.array([len(node.move) for node in nodes]),
            "place": [self._committed, self._since_commit],
            "best": self._best and [self._best[0], vars(self._best[1])],
            "rollouts": self._rollouts.get_state(),
        }

    def set_state(self, state: Tree) -> None:
        moves = np.split(state["moves"], state["move_sizes"].cumsum()[:-1])
        nodes = list(map(Node, moves, state["visits"].tolist(), state["totals"].tolist()))
        for node, parent in zip(nodes[1:], state["parents"][1:], strict=True):
            nodes[parent].children.append(node)
        self._root, (self._committed, self._since_commit) = nodes[0], state["place"]
        self._best = state["best"] and (state["best"][0], Episodes(**state["best"][1]))
        self._rollouts.set_state(state["rollouts"])


def _is_clear_gain(new: Episodes, old: Episodes) -> bool:
    """Whether the first of `new` is well ahead of the first of `old`, which is no better."""
    if old.failed[0]:
        return bool(new.returns[0] > old.returns[0] + _CLEAR_GAIN * abs(old.returns[0]))
    return bool(new.failed[0] or new.distances[0] < (1 - _CLEAR_GAIN) * old.distances[0])


def _values(episodes: Episodes) -> list[float]:
    """From 1 for the batch's best to 0 for its worst, so that no reward's scale needs tuning."""
    return (1 - np.argsort(episodes.ranking()) / max(len(episodes) - 1, 1)).tolist()
