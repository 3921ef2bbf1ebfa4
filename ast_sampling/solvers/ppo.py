"""Proximal policy optimisation: Schulman, Wolski, Dhariwal, Radford and Klimov 2017."""

from typing import TYPE_CHECKING

from ..core.options import Count, Fraction, Positive
from .policy_gradient import PolicyGradient, PolicyGradientOptions

if TYPE_CHECKING:
    from .learner.learner import Learner


class PPO(PolicyGradient):
    """Trains a neural policy with clipped gradient steps. Needs the extra `tf`."""

    class Options(PolicyGradientOptions):
        learning_rate: Positive = 0.003
        clip_range: Fraction = 0.2
        epochs: Count = 5

        def without_effect(self) -> dict[str, str]:
            own = {"clip_range": "with epochs=1, since the first step is never clipped"}
            return super().without_effect() | (own if self.epochs == 1 else {})

    def _new_learner(self) -> "Learner":
        from .learner.clipped import ClippedLearner

        options = self.options
        return ClippedLearner(
            self.network, options.learning_rate, options.clip_range, options.epochs
        )
