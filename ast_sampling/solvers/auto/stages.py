"""What `auto` does to a failure at each stage, from finding it to the last improvement."""

import math
from collections.abc import Awaitable, Callable

import numpy as np

from ..evolution import Knots
from .descent import Effort, approach, descend
from .moves import deepen, prune, retime, shrink, trim
from .mutation import add_idle_channel, climb
from .ranges import calm, slide
from .rearranging import gather, rearrange
from .shapes import random_direction, random_signals, retimed
from .turns import Trial, Turn, cheapest, size


async def explore(turn: Turn, best: Trial | None, explored: int, boldness: float) -> list[Trial]:
    """Random shapes, and the end of following the distance from one that survived."""
    rng, count = turn.rng, min(8 + explored // 16 * 2, 64)
    if best is None:
        # About 3.5 deviations at every step, and ever further from that until something fails.
        spread = min(0.3 + explored / 100, 2.0)
        radii = 3.5 * np.sqrt(turn.space.size) * np.exp(rng.normal(0, spread, count))
    else:
        radii = max(size(turn.kept(best)), 1) * np.exp(rng.uniform(0, np.log(6), count))
    variety = 0.25 if explored < 24 else 0.6
    trials = await turn.run(radius * random_direction(turn, variety) for radius in boldness * radii)
    survivors = [each for each in trials if not each.failed and math.isfinite(each.distance)]
    is_first_find = best is None and turn.best.failed
    if survivors and explored >= 16 and not is_first_find:
        closest = min(survivors, key=lambda each: each.distance)
        start = closest if rng.random() < 0.5 else survivors[0]
        effort = _rough(turn) if best is None and explored > 50 else _GLANCE
        trials.append(await approach(turn, start, effort))
    return trials


async def evolve(turn: Turn, generations: int) -> Trial:
    """CMA-ES until something fails. It needs only the order of episodes, however rugged."""
    knots = Knots(turn.space, _KNOTS)
    strategy = knots.strategy(1.0, knots.usual_population, generations, turn.rng)
    while not (strategy.stop() or turn.best.failed):
        tried = await turn.run(knots.points(proposals := strategy.ask()))
        order = sorted(range(len(tried)), key=lambda row: tried[row].standing)
        strategy.tell(proposals, np.argsort(order).tolist())
    return turn.best


async def revive(turn: Turn, near_miss: Trial) -> Trial:
    """Where the distance leads from an episode that failed in an earlier run."""
    return await approach(turn, near_miss, _rough(turn))


async def sift(turn: Turn, trial: Trial) -> Trial:
    """A rough idea of what a new failure costs, for a few episodes."""
    if _can_slide(turn):
        trial = await calm(turn, trial)
    trial = await shrink(turn, await prune(turn, trial), 0.05)
    return await trim(turn, trial, blocks=3, bits=0)


async def develop(turn: Turn, trial: Trial) -> Trial:
    """Most of the way to the nearest optimum."""
    if _can_slide(turn):
        trial = await slide(turn, trial)
    trial = await trim(turn, trial, blocks=6, bits=2)
    descended = await descend(turn, await deepen(turn, trial), _rough(turn))
    return await retime(turn, cheapest(trial, descended))


def _can_slide(turn: Turn) -> bool:
    return bool(turn.space.flat_parameters.any()) and turn.space.has_disturbance


_TAILS = _KNOTS = 10
_GLANCE = Effort(rounds=3, orders=3, waste=0.02, tolerance=0.01)


def _rough(turn: Turn) -> Effort:
    return Effort(rounds=4, orders=_affordable_orders(turn), waste=0.03, tolerance=0.01)


def _affordable_orders(turn: Turn) -> int:
    return int(np.clip(turn.episodes_left // 3, 4, 1000))


async def _descend(turn: Turn, trial: Trial) -> Trial:
    effort = Effort(rounds=8, orders=_affordable_orders(turn), waste=0.002, tolerance=0.002)
    descended = await descend(turn, await deepen(turn, trial), effort, hold=turn.rng.random() < 0.5)
    return await retime(turn, descended)


async def _descend_over_jumps(turn: Turn, trial: Trial) -> Trial:
    effort = Effort(rounds=3, orders=6, waste=0.002, tolerance=0.002, at_jumps=True)
    return await descend(turn, await deepen(turn, trial), effort)


async def _delay(turn: Turn, trial: Trial) -> Trial | None:
    """Fail a little later, or earlier. Each step at which to fail has an optimum of its own."""
    rng, steps, horizon = turn.rng, trial.length, turn.space.horizon
    sign = 1 if steps < horizon and rng.random() < 0.8 else -1
    new_steps = max(1, min(horizon, steps + sign * math.ceil(steps * rng.uniform(0.01, 0.08))))
    point = retimed(turn, trial.point, steps, new_steps, stretch=True)
    (start,) = await turn.run(
        [point * rng.uniform(0.55, 0.95) * size(turn.kept(trial)) / max(size(point), 1e-9)]
    )
    if not start.failed and not (start := await approach(turn, start, _rough(turn))).failed:
        return None
    return await descend(turn, start, _rough(turn), hold=True)


async def _extend(turn: Turn, trial: Trial) -> Trial | None:
    """Use the steps after the failure: move it to the end, or let them finish a weaker one."""
    point, steps, horizon = turn.kept(trial), trial.length, turn.space.horizon
    if steps > 0.95 * horizon:
        return None
    points = np.tile(0.85 * point, (_TAILS, 1))
    used = turn.energies(point) > 0.1 * turn.energies(point).max()
    for row in points[1:]:
        tail = random_signals(turn.rng, horizon - steps, used.sum(), variety=0.5)
        turn.steps(row)[steps:, used] = 0.7 * size(point) * tail / np.linalg.norm(tail)
    points[0] = 1.05 * point
    turn.steps(points[0])[:] = np.roll(turn.steps(points[0]), horizon - steps, axis=0)
    later = [each for each in await turn.run(points) if each.failed and each.length > steps + 1]
    if not later:
        return None
    return await descend(turn, max(later, key=lambda each: each.length), _rough(turn))


async def _trim(turn: Turn, trial: Trial) -> Trial:
    start = await deepen(turn, trial) if turn.rng.random() < 0.3 else trial
    return await trim(turn, start, blocks=int(turn.rng.choice([10, 20, 40])), bits=3)


async def _climb(turn: Turn, trial: Trial) -> Trial:
    return await climb(turn, trial, rounds=10)


async def _add_idle_channel(turn: Turn, trial: Trial) -> Trial | None:
    if (start := await add_idle_channel(turn, trial, count=28)) is None:
        return None
    descended = await descend(turn, start, _rough(turn), hold=True)
    return await trim(turn, descended, blocks=12, bits=3)


async def _rearrange(turn: Turn, trial: Trial) -> Trial:
    effort = Effort(rounds=1, orders=_affordable_orders(turn), waste=0.002, tolerance=0.002)
    return await rearrange(turn, await deepen(turn, trial), effort)


IMPROVEMENTS: dict[str, tuple[Callable[[Turn, Trial], Awaitable[Trial | None]], float]] = {
    "rearrange": (_rearrange, 0.7),
    "gather": (gather, 0.72),
    "slide": (slide, 0.6),
    "descend": (_descend, 0.95),
    "delay": (_delay, 1.0),
    "extend": (_extend, 1.2),
    "trim": (_trim, 1.2),
    "enlist": (_add_idle_channel, 0.75),
    "climb": (_climb, 1.1),
    "descend over jumps": (_descend_over_jumps, 5.0),
}
"""Each way to improve a developed failure, and its price: the dearer, the more seldom tried.

Stored runs hold the keys.
"""


def improvements_for(turn: Turn) -> list[str]:
    applies = {"rearrange": not turn.coordinates.is_exact, "gather": turn.coordinates.is_stretched}
    if not turn.space.has_disturbance:  # and so no shape in time
        return ["descend", "climb", "descend over jumps"]
    applies["slide"] = _can_slide(turn)
    return [name for name in IMPROVEMENTS if applies.get(name, True)]
