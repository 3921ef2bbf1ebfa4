"""Trust region policy optimisation: Schulman, Levine, Moritz, Jordan and Abbeel 2015."""

from typing import TYPE_CHECKING

from ..core.options import Count, Positive
from .policy_gradient import PolicyGradient, PolicyGradientOptions

if TYPE_CHECKING:
    from .learner.learner import Learner


class TRPO(PolicyGradient):
    """Trains a neural policy with natural gradient steps. Needs the extra `tf`."""

    class Options(PolicyGradientOptions):
        max_kl: Positive = 0.05
        conjugate_gradient_steps: Count = 8

    def _new_learner(self) -> "Learner":
        from .learner.trust_region import TrustRegionLearner

        options = self.options
        return TrustRegionLearner(self.network, options.max_kl, options.conjugate_gradient_steps)
