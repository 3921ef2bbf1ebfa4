"""Samples batches of paths from a policy, on a pool of stateful workers."""

import sys
from dataclasses import replace

import numpy as np

from ..core.arrays import map_tree
from ..core.paths import Paths
from ..core.space import Space
from ..core.validate import whole_number
from ..engine.noise import blocks_to_join
from .sampler import Sampler


class BatchSampler(Sampler):
    """Returns sliced and scored paths. Each worker gets new episodes as soon as it is free."""

    def obtain_samples(
        self, itr: int, batch_size: int | None = None, whole_paths: bool = True
    ) -> Paths:
        """The fewest paths that hold `batch_size` steps. The seed and `itr` fix their randomness.

        The default is `n_envs` horizons. With `whole_paths=False` there are exactly that many
        steps, and a path that had to be cut is marked as truncated.
        """
        space = self.problem.space
        if batch_size is None:
            batch_size = space.horizon * self._n_envs
        quota = whole_number("batch_size", batch_size, 1)
        job = replace(self._draw(sys.maxsize, itr), joined_blocks=blocks_to_join(space, quota))
        paths = self._collect(job, quota=quota)
        return paths if whole_paths else cut(space, paths, quota)


def cut(space: Space, paths: Paths, steps: int) -> Paths:
    """`paths` with the last one cut so that there are `steps` in all."""
    if paths.lengths.sum() == steps:
        return paths
    kept = map_tree(lambda flat: flat[:steps], paths.steps)
    last = map_tree(lambda flat: flat[paths.starts[-1] :], kept)
    length = len(last["rewards"])
    inputs = paths.initial_states[-1:], last["actions"][None]
    surprises, norms = space.measure(*inputs)
    ending = {
        "lengths": length,
        "failure_indices": -1,
        "distances": np.min(last["env_infos"].get("distance", np.nan)),
        "surprises": surprises.sum(),
        "log_likelihoods": space.log_likelihoods(*inputs, surprises).sum(),
        "returns": last["rewards"].sum(),
        "norms": norms.sum(),
        "ruled_out": False,
    }
    columns = {name: np.append(getattr(paths.episodes, name)[:-1], ending[name]) for name in ending}
    episodes = replace(paths.episodes, **columns)
    return replace(paths, episodes=episodes, steps=kept, next_observation=paths.observations[steps])
