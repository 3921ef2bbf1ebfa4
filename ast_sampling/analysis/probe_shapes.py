"""Shapes of disturbance to try in the look for other modes, as pushes on a `GridRunner`'s grid."""

from collections.abc import Iterator

import numpy as np

from ..core.arrays import Floats
from .grids import GridRunner

_RANDOM_SHAPES, _MOST_DELAYS = 64, 16


def mirror_images(pushes: Floats) -> Iterator[Floats]:
    """With everything reversed, or its later half, or one channel, or all channels but one."""
    yield -pushes
    if len(rows := np.flatnonzero(pushes.any(axis=1))) > 1:
        yield np.where(np.arange(len(pushes))[:, None] < rows[len(rows) // 2], pushes, -pushes)
    columns = np.flatnonzero(pushes.any(axis=0))
    for column in columns if len(columns) > 1 else ():
        flipped = np.where(np.arange(pushes.shape[1]) == column, -pushes, pushes)
        yield from (flipped, -flipped) if len(columns) > 2 else (flipped,)


def other_times(runner: GridRunner, pushes: Floats) -> Iterator[Floats]:
    """The same at other moments, which do not overlap its own."""
    if (rows := np.flatnonzero(pushes[:, runner.first_channel :].any(axis=1))).size:
        span = rows[-1] + 1 - rows[0]
        stride = max(span // 2, -(-len(pushes) // _MOST_DELAYS))
        for delay in range(-rows[0], len(pushes) - rows[-1], stride):
            if abs(delay) >= span:
                yield runner.delayed(pushes, delay)


def single_channels(runner: GridRunner) -> Iterator[Floats]:
    for column in _searched_columns(runner):
        pushes = _pulse(runner, column, 0, runner.space.horizon)
        yield from (pushes, -pushes)


def random_pulses(runner: GridRunner, rng: np.random.Generator) -> Iterator[Floats]:
    """A few channels, each held at one value over one window."""
    for _ in range(_RANDOM_SHAPES):
        pulses = [
            _pulse(runner, column, *sorted(rng.choice(runner.space.horizon + 1, 2, replace=False)))
            for column in rng.permutation(_searched_columns(runner))[: rng.geometric(0.4)]
        ]
        yield np.tensordot(rng.standard_normal(len(pulses)), pulses, 1)


def _pulse(runner: GridRunner, column: int, start: int, stop: int) -> Floats:
    pushes = np.zeros_like(runner.rest)
    pushes[slice(1) if column < runner.first_channel else slice(start, stop), column] = 1
    return pushes / np.linalg.norm(pushes)


def _searched_columns(runner: GridRunner) -> range:
    return range(runner.first_channel - runner.space.initial_size, len(runner.scales))
