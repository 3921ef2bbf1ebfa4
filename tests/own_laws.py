"""Laws as an outsider would write them: from the docs, with public names only."""

import numpy as np
from scipy import stats

from ast_sampling import Disturbance

PEAK = -np.log(2 * np.pi) / 2


class UnitInnovations(Disturbance):
    """Written for release 0.1, as all that define `from_normal` are."""

    def __init__(self):
        super().__init__(np.zeros(1), np.ones(1), None, None)

    def from_normal(self, normals, previous=None):
        return normals.copy()

    def to_normal(self, actions):
        return actions.copy()

    def surprise(self, actions):
        return (self.to_normal(actions) ** 2).sum(axis=-1) / 2

    def log_peaks(self, steps):
        return np.full(steps, PEAK)

    def parameters(self):
        return {"type": type(self).__name__}


class TwoLags(UnitInnovations):
    """x[t] = 1.2 x[t-1] - 0.5 x[t-2] + z[t], in whole episodes."""

    def from_normal(self, normals, previous=None):
        actions = np.empty_like(normals)
        older = np.zeros(normals[..., 0, :].shape)
        last = older if previous is None else previous
        for step in range(normals.shape[-2]):
            older, last = last, 1.2 * last - 0.5 * older + normals[..., step, :]
            actions[..., step, :] = last
        return actions

    def to_normal(self, actions):
        normals = actions.copy()
        normals[..., 1:, :] -= 1.2 * actions[..., :-1, :]
        normals[..., 2:, :] += 0.5 * actions[..., :-2, :]
        return normals


class SteppedTwoLags(TwoLags):
    """The same law, a step at a time."""

    def next_actions(self, normals, previous, state):
        last = np.zeros_like(normals) if previous is None else previous
        older = 0 if state is None else state
        return 1.2 * last - 0.5 * older + normals, last


class Drift(UnitInnovations):
    """Noise on a bias that no single action shows: a third of all the earlier normals."""

    def next_actions(self, normals, previous, state):
        bias = 0 if state is None else state
        return bias + normals, bias + normals / 3

    def to_normal(self, actions):
        normals, bias = np.empty_like(actions), 0
        for step in range(actions.shape[-2]):
            normals[..., step, :] = actions[..., step, :] - bias
            bias = bias + normals[..., step, :] / 3
        return normals


class Laplace(UnitInnovations):
    """Its arithmetic gives infinity beyond a normal of about 8."""

    def __init__(self, spread=1.0):
        super().__init__()
        self.spread = spread

    def from_normal(self, normals, previous=None):
        return stats.laplace.ppf(stats.norm.cdf(normals), scale=self.spread)

    def to_normal(self, actions):
        return stats.norm.ppf(stats.laplace.cdf(actions, scale=self.spread))

    def surprise(self, actions):
        return np.abs(actions[..., 0]) / self.spread

    def log_peaks(self, steps):
        return np.full(steps, -np.log(2 * self.spread))

    def parameters(self):
        return {"type": "own-laplace", "spread": self.spread}


class LateGust(UnitInnovations):
    """Nothing happens in the first two steps."""

    def from_normal(self, normals, previous=None):
        return normals * (np.arange(normals.shape[-2]) >= 2)[:, None]


class Tickets(Disturbance):
    """Like `Seeds`, and no kin of theirs."""

    has_density = False

    def __init__(self):
        super().__init__(np.array([500.0]), np.array([500.0]), "ticket", None)

    def next_actions(self, normals, previous, state):
        return np.minimum(np.floor(1000 * stats.norm.cdf(normals)), 999), None

    def to_normal(self, actions):
        return stats.norm.ppf((actions + 0.5) / 1000)

    def surprise(self, actions):
        return np.full(actions.shape[:-1], np.nan)

    def log_peaks(self, steps):
        return np.zeros(steps)

    def parameters(self):
        return {"type": "tickets"}
