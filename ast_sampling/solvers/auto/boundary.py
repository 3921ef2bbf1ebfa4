"""Finds where failing begins along a line, and which way the boundary faces there."""

import math
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ...core.arrays import Floats
from .shapes import cosines
from .turns import Trial, Turn, size

_DIFFERENCE_STEP = 2e-4  # all lengths here are fractions of the distance from the origin
_VERDICT_STEP = 5e-3
_VERDICT_BITS = 6
_ABOVE_NOISE, _WIDEST_STEP, _SURELY_NOT_NOISE = 60, 0.5, 3
_STEEPEST = 6.0


@dataclass(frozen=True, eq=False)
class Plane:
    """Failures lie where `normal @ point >= offset`. The normal has length 1."""

    normal: Floats
    offset: float

    def depth(self, point: Floats) -> float:
        return float(self.normal @ point) - self.offset


async def cross(turn: Turn, hit: Trial, miss: Trial, tolerance: float) -> tuple[Trial, Trial]:
    """Close in on the boundary between a failure and a survivor, two episodes at a time."""
    earlier_miss, trusts_distance, tolerance = None, True, max(tolerance, min(turn.blur, 0.1))
    while (width := size(hit.point - miss.point)) > (
        precision := tolerance * max(size(hit.point), 0.1)
    ):
        fractions = [1 / 3, 2 / 3]
        if (
            earlier_miss is not None
            and trusts_distance
            and turn.gap(earlier_miss) > turn.gap(miss) > 0
        ):
            # Where the distance would reach 0, going on as it has.
            slope = (earlier_miss.distance - miss.distance) / size(earlier_miss.point - miss.point)
            if (guess := turn.gap(miss) / slope / width) < 1:
                spread = max(0.45 * precision / width, 0.02 * guess)
                fractions = [max(guess - spread, guess / 2), min(guess + spread, (1 + guess) / 2)]
        for trial in await turn.run(miss.point + np.outer(fractions, hit.point - miss.point)):
            if trial.failed:
                hit = trial
                break
            earlier_miss, miss = miss, trial
        trusts_distance = size(hit.point - miss.point) < width / 2
    return hit, miss


async def plane_by_distance(
    turn: Turn, miss: Trial, steps: int, orders: int, waste: float
) -> Plane | None:
    """Where the distance would reach 0 if it were linear. None if it is flat or missing."""
    if not math.isfinite(miss.distance):
        return None
    share = min(max(_DIFFERENCE_STEP, _ABOVE_NOISE * turn.blur), _WIDEST_STEP)
    step = share * max(size(miss.point), 1.0)
    if share > _VERDICT_STEP:  # or probes would fail, and their distances might be clipped
        (miss,) = await turn.run([(1 - share) * miss.point])
        if not math.isfinite(miss.distance):
            return None

    async def slopes(directions: Floats) -> Floats:
        trials = await turn.run(miss.point + step * directions)
        falls = np.nan_to_num([miss.distance - it.distance for it in trials], posinf=0, neginf=0)
        return np.where(np.abs(falls) > _SURELY_NOT_NOISE * turn.noise, falls, 0) / step

    gradient = await _assemble(turn, slopes, steps, orders, waste)
    if not (steepness := size(gradient)):
        return None
    normal = gradient / steepness
    return Plane(normal, float(normal @ miss.point) + turn.gap(miss) / steepness)


async def plane_by_verdicts(
    turn: Turn, hit: Trial, miss: Trial, orders: int, waste: float
) -> Plane | None:
    """The boundary's tangent, from failing and surviving alone.

    A small step aside moves the place where the line crosses the boundary, in proportion to the
    normal's component that way. All those places are bisected at once.
    """
    inward = (hit.point - miss.point) / size(hit.point - miss.point)
    share = min(max(_VERDICT_STEP, _ABOVE_NOISE * turn.blur), _WIDEST_STEP)
    hit, miss = await cross(turn, hit, miss, share / 50)
    centre, step = (hit.point + miss.point) / 2, share * max(size(hit.point), 0.1)

    def slope_at(place: Floats) -> Floats:  # finest near 0, where most components are
        return _STEEPEST * np.sinh(4 * place) / np.sinh(4)

    async def slopes(directions: Floats) -> Floats:
        place = np.zeros(len(directions))
        for bit in range(1, _VERDICT_BITS + 1):
            trials = await turn.run(
                centre + step * (directions - np.outer(slope_at(place), inward))
            )
            place += np.where([trial.failed for trial in trials], 1, -1) / 2**bit
        return np.where(np.abs(place) > 2**-_VERDICT_BITS, slope_at(place), 0.0)

    gradient = await _assemble(turn, slopes, hit.length, orders, waste)
    if not (steepness := size(gradient)):
        return None
    return Plane(gradient / steepness, float(gradient @ hit.point) / steepness)


async def _assemble(
    turn: Turn, slopes: Callable[[Floats], Awaitable[Floats]], steps: int, orders: int, waste: float
) -> Floats:
    """A gradient over the first `steps` steps, from slopes along as few directions as it takes.

    Each channel is measured in cosines, from slow to fast and up to `orders` of them. One random
    direction tells how much of it is still unmeasured, and it is left once that is under `waste`.
    """
    space, gradient = turn.space, np.zeros(turn.space.size)

    def along(signal: Floats, channel: int) -> Floats:
        direction = np.zeros(space.size)
        turn.steps(direction)[:steps, channel] = signal
        return direction

    async def measure(directions: Iterable[Floats]) -> None:
        for chunk in turn.chunks(directions):
            gradient[:] += await slopes(chunk) @ chunk

    is_free = turn.coordinates.high > turn.coordinates.low
    initial = np.flatnonzero(is_free[: space.initial_size]).tolist()
    await measure(np.eye(1, space.size, column)[0] for column in initial)
    channels = np.flatnonzero(turn.steps(is_free)[0]).tolist()
    if steps <= 2 or not channels:
        await measure(along(signal, channel) for channel in channels for signal in np.eye(steps))
        return gradient

    noise = turn.rng.standard_normal((len(channels), steps)) / np.sqrt(steps)

    def probes() -> Iterator[Floats]:  # made anew each time, since there is one a channel
        return turn.chunks(map(along, noise, channels))

    probed = np.concatenate([await slopes(chunk) for chunk in probes()])
    done, open_rows = 0, np.arange(len(channels))
    while done < min(orders, steps):
        measured = np.concatenate([chunk @ gradient for chunk in probes()])
        unmeasured = steps * (probed - measured) ** 2
        total = unmeasured.sum() + gradient @ gradient
        open_rows = open_rows[
            unmeasured[open_rows] > waste * total * (max(1, done / 4) if done else 0.05)
        ]
        if not len(open_rows):
            break
        band = cosines(steps, range(done, done := min(max(done + 2, done * 3 // 2), orders, steps)))
        await measure(along(signal, channels[row]) for row in open_rows for signal in band)
    return gradient
