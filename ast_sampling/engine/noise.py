"""A policy's randomness and inference, in blocks whose shapes never change.

Floating-point sums round differently at different shapes. Computing each episode at the same row
of the same block makes it identical however a batch is shared among workers.
"""

from collections.abc import Iterator

import numpy as np

from ..core.arrays import Floats
from ..core.space import Space
from ..policies.base import Policy
from .jobs import Draw

_BLOCK_EPISODES = 64
_BLOCK_VALUES = 2**19
_JOINED, _WORTH_JOINING = 4, 12  # blocks: in one, and in a batch
# The first word of each generator's key, so that no two uses of a seed share numbers.
_POLICY, _SOLVER, _SUBSTREAMS, _TASKS, _DRAWS = range(5)


def block_size(space: Space) -> int:
    return max(1, min(_BLOCK_EPISODES, _BLOCK_VALUES // space.size))


def blocks_to_join(space: Space, steps: int) -> int:
    """How many blocks a policy unrolls as one, in a batch of this many steps.

    That saves it calls at every step, but a small batch would leave most of the rows unused.
    """
    size = block_size(space)
    is_large = steps >= _WORTH_JOINING * size * space.horizon
    return _JOINED if is_large and _JOINED * size * space.size <= _BLOCK_VALUES else 1


def blocks(rows: range, size: int) -> Iterator[tuple[int, slice]]:
    """Each block that `rows` touches, with the part of it that they cover."""
    for block in range(rows.start // size, -(-rows.stop // size)):
        yield block, slice(max(rows.start - block * size, 0), min(rows.stop - block * size, size))


def block_noise(policy: Policy, job: Draw, block: int) -> Floats:
    """(block_size, policy.noise_size) standard normals."""
    key = (_SUBSTREAMS, job.stream, job.substream) if job.substream else (_POLICY, job.stream)
    rng = _generator(job.seed, *key, block)
    return rng.standard_normal((block_size(policy.space), policy.noise_size))


def noise_of(policy: Policy, job: Draw, rows: range) -> Floats:
    """(rows, policy.noise_size), from whichever blocks hold them."""
    touched = blocks(rows, block_size(policy.space))
    parts = [block_noise(policy, job, block)[part] for block, part in touched]
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def unbiased_points(space: Space, seed: int, rows: range) -> Floats:
    """Those rows of a seed's endless stream of points from the problem's own law."""
    size = max(1, _BLOCK_VALUES // _BLOCK_EPISODES // space.size)
    parts = [
        _generator(seed, _DRAWS, block).standard_normal((size, space.size))[part]
        for block, part in blocks(rows, size)
    ]
    return np.concatenate(parts)


def task_rng(seed: int) -> np.random.Generator:
    return _generator(seed, _TASKS)


def solver_rng(seed: int, iteration: int) -> np.random.Generator:
    return _generator(seed, _SOLVER, iteration)


def _generator(seed: int, *key: int) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(np.random.SeedSequence(seed, spawn_key=key)))
