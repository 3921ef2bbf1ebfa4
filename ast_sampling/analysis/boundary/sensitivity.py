"""How much each parameter decides whether an episode fails."""

import numpy as np

from ...core.arrays import Floats
from .model import Model
from .parameters import Parameters

_PAIRS = 2048


def importance_of(model: Model, parameters: Parameters, sample: Floats) -> Floats:
    """Sobol's total effects on the probability, by Jansen's formula, as shares of their sum.

    One parameter is drawn anew while the others stay, so one that only goes along with a cause gets
    nothing. SciPy's indices would need the laws, and independent ones.
    """
    effects, order = np.zeros(len(parameters.each)), np.random.default_rng(0)
    if not model.fails.has_skill:
        return effects
    inputs = parameters.inputs(sample)
    fails, weights = model.fails(inputs), model.valid(inputs)
    # Every change of outcome has one end in the rarer outcome, so most pairs start there.
    odds = weights * (np.abs(fails - np.median(fails)) + fails.std() / 4) + 1e-12
    rows = order.choice(len(sample), _PAIRS, p=odds / odds.sum())
    others = order.integers(len(sample), size=_PAIRS)
    for place in range(len(effects)):
        moved = sample[rows]
        moved[:, place] = sample[others, place]
        changes = model.fails(inputs := parameters.inputs(moved)) - fails[rows]
        effects[place] = np.mean(changes**2 * model.valid(inputs) * weights[rows] / odds[rows])
    # Rounded down, so that the sum is never above 1.
    return np.floor(effects / (effects.sum() * (1 + 1e-9) or 1) * 1e6) / 1e6
