"""Tries a model where it says that episodes survive, in every direction, as far out as matters.

A model is sure of regions that it has never seen. A way to fail that the distance hides, or that
a gentler margin masks, shows only in a real episode that lies beyond its brink.
"""

import numpy as np
from scipy.special import ndtri
from scipy.stats import ortho_group

from ...core.arrays import Floats
from ...core.space import Space
from ...surrogates.limit_state import LimitState
from .strata import SPREAD

_FEW_INPUTS = 2
_SHARE_THAT_MATTERS = 0.5  # of the probability
_CHANCE_TO_MISS = 0.02
_INSIDE = 0.92  # of the way to the model's brink
_STEPS = np.linspace(0.04, 1 / _INSIDE, 80)


def audit_axes(space: Space, rng: np.random.Generator) -> Floats:
    """A random frame, and each parameter's own axis, since a cliff is so often in one of them."""
    size = space.size
    if size == 1:
        return np.ones((1, 1))
    frames = [ortho_group.rvs(size, random_state=rng) for _ in range(1 + (size <= _FEW_INPUTS))]
    return np.vstack([np.eye(size)[: size if space.horizon == 1 else space.initial_size], *frames])


def audit_points(
    model: LimitState, probability: float, axes: Floats, rng: np.random.Generator
) -> Floats:
    """If none of these fails, then no plane that the model lacks has much probability behind it."""
    size = axes.shape[1]
    # Whichever way a plane faces, some axis is about this well aligned with it.
    normals = rng.standard_normal((1000, size))
    cosines = np.abs(normals @ axes.T).max(axis=1) / np.linalg.norm(normals, axis=1)
    depth = -ndtri(np.clip(_SHARE_THAT_MATTERS * probability, 1e-15, 0.01))
    ends = depth / np.quantile(cosines, _CHANCE_TO_MISS) * np.vstack([axes, -axes])

    rays = ends[:, None] * _STEPS[:, None]
    fails = model.scores(rays.reshape(-1, size) / SPREAD).reshape(rays.shape[:2]) > 0
    brinks = np.where(fails.any(axis=1), _STEPS[fails.argmax(axis=1)], _STEPS[-1])
    points = _INSIDE * brinks[:, None] * ends
    return points[~fails[:, 0]]
