"""Everything that can be chosen about a search."""

from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from ..core.errors import InputError
from ..core.options import Count, Positive, Whole
from ..core.reward import ASTReward
from ..engine.driver.pool_settings import PoolSettings
from ..engine.driver.tally import Budget

DEFAULT_BUDGET = 100_000
_FEWEST_DEFAULT_EPISODES = 200
_MOST_KEPT = 20
_EPISODES_PER_REPLAY = 40  # so that verifying takes 2.5% of a small budget

Limit = Annotated[Count, Field(le=10**15)]


class Settings(PoolSettings):
    """docs/reference.md says what each one does."""

    solver: str = "auto"
    solver_options: dict[str, Any] = Field(default_factory=dict)
    reward: str | None = None
    budget: Limit | None = None
    episodes: Limit | None = None
    seed: Whole = 0
    keep: Annotated[Count, Field(le=10_000)] | None = None
    repeats: Annotated[Count, Field(le=10_000)] = 1
    time_limit: Positive | None = None
    stop_at_first_failure: bool = False
    fail_if_found: bool = False
    max_errors: Whole = 0

    @field_validator("reward", mode="before")
    @classmethod
    def _is_a_name(cls, reward: Any) -> Any:
        if isinstance(reward, ASTReward):
            raise ValueError("goes in problem.replace(reward=...). This option takes a name")
        return reward

    @model_validator(mode="after")
    def _check_budget(self) -> Self:
        if self.budget is not None and self.episodes is not None:
            raise ValueError("give either budget, in steps, or episodes, but not both")
        return self

    def limit(self, horizon: int) -> Budget:
        if self.episodes is not None:
            return Budget(episodes=self.episodes)
        return Budget(steps=self.budget or max(DEFAULT_BUDGET, _FEWEST_DEFAULT_EPISODES * horizon))

    def failures_to_keep(self, horizon: int) -> int:
        """How many failures to store and verify. Refuses a budget that cannot pay for that."""
        episodes = self.limit(horizon).whole_episodes(horizon)
        keep = self.keep or min(
            max(episodes // (_EPISODES_PER_REPLAY * self.repeats), 1), _MOST_KEPT
        )
        if episodes < (fewest := 2 + keep * self.repeats):
            least = f"episodes must be at least {fewest:,}"
            if self.episodes is None:
                least = f"budget must be at least {fewest * horizon:,} steps"
            raise InputError(
                f"{least}, to pay for the undisturbed episode, one more, and verification"
            )
        return keep
