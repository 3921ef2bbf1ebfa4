"""Shapes in time that a disturbance may take."""

import numpy as np

from ...core.arrays import Floats
from .turns import Turn


def cosines(steps: int, orders: range) -> Floats:
    """(orders, steps): rows of the orthonormal cosine basis, from slow to fast."""
    order = np.array(orders)[:, None]
    return np.cos(np.pi * order * (np.arange(steps) + 0.5) / steps) * np.sqrt(
        (1 + (order > 0)) / steps
    )


def plain_draws(turn: Turn, count: int) -> Floats:
    """From the disturbance itself."""
    return turn.coordinates.from_normals(turn.rng.standard_normal((count, turn.space.size)))


def random_signals(rng: np.random.Generator, steps: int, count: int, variety: float) -> Floats:
    """(steps, count), of one family and about unit size. Without `variety`, they are slow."""
    time = (np.arange(steps)[:, None] + 0.5) / steps
    family = (
        rng.choice(["wave", "pulse", "noise"], p=[0.5, 0.35, 0.15])
        if rng.random() < variety
        else "slow"
    )
    if family == "slow":
        orders = min(steps, int(rng.choice([1, 2, 3, 5])))
        return (
            cosines(steps, range(orders)).T
            @ rng.standard_normal((orders, count))
            * np.sqrt(steps / orders)
        )
    if family == "wave":
        cycles = (
            np.exp(rng.uniform(0, np.log(steps))) / 2
            if rng.random() < 0.5
            else rng.uniform(0, steps / 2)
        )
        phases = rng.uniform(0, 2 * np.pi, count)
        return 1.4 * np.cos(2 * np.pi * cycles * time + phases) * rng.standard_normal(count)
    if family == "pulse":
        width = int(np.exp(rng.uniform(0, np.log(steps + 1))))
        start = np.clip(rng.integers(1 - width, steps), 0, steps - 1)
        pulse = np.zeros((steps, 1))
        pulse[start : start + width] = 1
        return pulse / np.sqrt(pulse.mean()) * rng.standard_normal(count)
    return rng.standard_normal((steps, count))


def random_direction(turn: Turn, variety: float, steps: int | None = None) -> Floats:
    """A unit vector that moves a few channels, or all, over the first `steps` steps."""
    rng, space, steps = turn.rng, turn.space, steps or turn.space.horizon
    point = np.zeros(space.size)
    count = space.channels
    if rng.random() < variety:
        count = int(np.exp(rng.uniform(0, np.log(space.channels + 1))))
    channels = rng.permutation(space.channels)[:count]
    turn.steps(point)[:steps, channels] = random_signals(rng, steps, count, variety)
    if space.initial_size:
        weight = rng.choice([0.1, 1.0, 10.0], p=[0.25, 0.5, 0.25]) * np.sqrt(steps)
        point[: space.initial_size] = weight * rng.standard_normal(space.initial_size)
    return point / np.linalg.norm(point)


def retimed(turn: Turn, point: Floats, steps: int, new_steps: int, stretch: bool) -> Floats:
    """The first `steps` steps, stretched or shifted so that they end after `new_steps`."""
    moved = np.zeros_like(point)
    moved[: turn.space.initial_size] = point[: turn.space.initial_size]
    now = np.arange(new_steps)
    then = (now + 0.5) * steps / new_steps - 0.5 if stretch else now + steps - new_steps
    for channel, signal in enumerate(turn.steps(point)[:steps].T):
        turn.steps(moved)[:new_steps, channel] = np.interp(then, np.arange(steps), signal)
    return moved
