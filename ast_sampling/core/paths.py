"""Whole episodes, step by step, stored as flat arrays plus lengths."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, overload

import numpy as np

from .arrays import Array, Floats, Ints, Tree, concatenate_trees, map_tree
from .episodes import EpisodeError, Episodes


@dataclass(frozen=True, eq=False, repr=False)
class Paths(Sequence[dict[str, Any]]):
    """A batch of paths. `paths[i]` reads as a mapping; the attributes hold all paths at once.

    `steps` has `observations`, `actions`, `rewards`, `env_infos` and `agent_infos`, with one row
    for each kept step. An error keeps no steps; its inputs are in `errors`, by episode index.
    """

    episodes: Episodes
    initial_states: Floats
    steps: Tree
    errors: dict[int, EpisodeError] = field(default_factory=dict)
    next_observation: Floats | None = None
    """What the policy would have seen next, if a sampler cut the last path short."""

    @property
    def lengths(self) -> Ints:
        return self.episodes.lengths

    @property
    def observations(self) -> Floats:
        return self.steps["observations"]

    @property
    def actions(self) -> Floats:
        return self.steps["actions"]

    @property
    def rewards(self) -> Floats:
        return self.steps["rewards"]

    @property
    def env_infos(self) -> Tree:
        return self.steps["env_infos"]

    @property
    def agent_infos(self) -> Tree:
        return self.steps["agent_infos"]

    @cached_property
    def starts(self) -> Ints:
        """The row of each path's first step."""
        return np.cumsum(self.lengths) - self.lengths

    def __len__(self) -> int:
        return len(self.episodes)

    def __repr__(self) -> str:
        failures = self.episodes.failed.sum()
        return (
            f"<Paths: {len(self)} paths, {self.lengths.sum()} steps, "
            f"{failures} failures, {len(self.errors)} errors>"
        )

    @overload
    def __getitem__(self, row: int) -> dict[str, Any]: ...
    @overload
    def __getitem__(self, row: slice | Array) -> Self: ...
    def __getitem__(self, row: int | slice | Array) -> dict[str, Any] | Self:
        if isinstance(row, slice | np.ndarray):
            return self._select(np.arange(len(self))[row])
        row = range(len(self))[row]
        episodes, start = self.episodes, self.starts[row]
        error = self.errors.get(int(episodes.indices[row]))
        failure_index = int(episodes.failure_indices[row])
        distance, impact_speed = float(episodes.distances[row]), float(episodes.impact_speeds[row])
        return map_tree(lambda flat: flat[start : start + self.lengths[row]], self.steps) | {
            "initial_state": self.initial_states[row],
            "outcome": "error" if error else "failed" if failure_index >= 0 else "survived",
            "failure_index": failure_index,
            "distance": None if np.isnan(distance) else distance,
            "impact_speed": None if np.isnan(impact_speed) else impact_speed,
            "surprise": float(episodes.surprises[row]),
            "log_likelihood": float(episodes.log_likelihoods[row]),
            "return": float(episodes.returns[row]),
            "truncated": self.next_observation is not None and row == len(self) - 1,
            "error": error,
        }

    def _select(self, rows: Ints) -> Self:
        episodes = self.episodes[rows]
        shifts = self.starts[rows] - (np.cumsum(episodes.lengths) - episodes.lengths)
        steps = np.repeat(shifts, episodes.lengths) + np.arange(episodes.lengths.sum())
        keeps_last = len(rows) > 0 and rows[-1] == len(self) - 1
        return replace(
            self,
            episodes=episodes,
            initial_states=self.initial_states[rows],
            steps=map_tree(lambda flat: flat[steps], self.steps),
            errors={int(index): self.errors[index] for index in episodes.indices[episodes.errored]},
            next_observation=self.next_observation if keeps_last else None,
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join batches of whole paths."""
        if len(parts) == 1:
            return parts[0]
        rows = [int(part.lengths.sum()) for part in parts]
        return cls(
            Episodes.concatenate([part.episodes for part in parts]),
            np.concatenate([part.initial_states for part in parts]),
            concatenate_trees([part.steps for part in parts], rows),
            {index: error for part in parts for index, error in part.errors.items()},
        )

    @classmethod
    def of_error(cls, index: int, error: EpisodeError) -> Self:
        steps = {
            "observations": np.empty((0, 0), np.float32),
            "actions": error.actions[:0],
            "rewards": np.empty(0),
            "env_infos": {},
            "agent_infos": {},
        }
        return cls(
            Episodes.errors(np.array([index])), error.initial_state[None], steps, {index: error}
        )
