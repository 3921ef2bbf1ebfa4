"""Everything that can be chosen about a search or an estimate."""

from collections.abc import Mapping
from numbers import Real
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from ..core.arrays import Tree
from ..core.choices import one_of
from ..core.errors import InputError
from ..core.flags import Flag, flag_of
from ..core.options import Count, Positive, Whole
from ..core.reward import ASTReward
from ..engine.driver.pool_settings import PoolSettings
from ..engine.driver.tally import Budget

DEFAULT_BUDGET = 100_000
METHODS = ("auto", "monte-carlo", "subset", "importance", "kriging")
SEVERITY_BANDS = (1, 5, 10, 20)
_FEWEST_DEFAULT_EPISODES = 200
_MOST_KEPT = 20
# A simulator that runs whole batches is often faster than the disk, so less is stored of it.
_HISTORY_MB, _BATCHED_HISTORY_MB = 200, 24
_EPISODES_PER_REPLAY = 40  # so that verifying takes 2.5% of a small budget
_STORED = ("resume", "campaign", "estimate")

Limit = Annotated[Count, Field(le=10**15)]
SolverSettings = Annotated[
    dict[str, Any], Flag("NAME=VALUE", "set an option of the solver; may be repeated", "option")
]
_Few = Annotated[Count, Field(le=10_000)]


class Settings(PoolSettings):
    """Each option of a search is declared here, and nowhere else, with its flag and its help."""

    solver: Annotated[str, Flag("NAME", "the solver; see `ast-sampling list solvers`")] = "auto"
    solver_options: SolverSettings = Field(default_factory=dict)
    reward: Annotated[str | None, Flag("NAME", "use this reward instead of the problem's")] = None
    budget: Annotated[
        Limit | None,
        Flag(
            "STEPS",
            "the most simulator steps, such as 50000, 50k or 5e4 (default: 100k)",
            also_for=(*_STORED, "log"),
        ),
    ] = None
    episodes: Annotated[
        Limit | None,
        Flag("N", "the budget in episodes", also_for=(*_STORED, "boundary", "log")),
    ] = None
    seed: Annotated[
        Whole,
        Flag("N", "the same seed gives the same result", also_for=("estimate", "boundary", "log")),
    ] = 0
    batch: Annotated[
        Annotated[Count, Field(le=100_000)] | None,
        Flag(
            "N",
            "ask for this many episodes at a time",
            also_for=("campaign", "estimate", "boundary"),
        ),
    ] = None
    keep: Annotated[
        _Few | None,
        Flag(
            "N",
            "how many failures to store and verify (default: up to 20)",
            also_for=("campaign", "learner", "estimate"),
        ),
    ] = None
    repeats: Annotated[
        _Few,
        Flag(
            "N",
            "replay each stored failure this often, for a noisy simulator",
            also_for=("campaign", "learner"),
        ),
    ] = 1
    history_mb: Annotated[
        Annotated[float, Field(ge=0, le=1e6)] | None,
        Flag(
            "MB",
            f"the most to store of all episodes (default: {_HISTORY_MB}, or {_BATCHED_HISTORY_MB} "
            "for a simulator that runs whole batches)",
            also_for=(*_STORED, "learner", "boundary"),
        ),
    ] = None
    time_limit: Annotated[
        Positive | None,
        Flag("SECONDS", "start no episode after this long", also_for=(*_STORED, "boundary")),
    ] = None
    stop_at_first_failure: Annotated[
        bool, Flag(None, "stop as soon as something fails", also_for=("campaign",))
    ] = False
    exact_grid: Annotated[
        bool,
        Flag(
            None,
            "search nothing: run each combination that a variation file lists once, undisturbed",
            also_for=("campaign",),
        ),
    ] = False
    fail_if_found: Annotated[
        bool,
        Flag(
            None,
            "exit with 1 if a failure is found, and with 3 if there is no verdict",
            also_for=("resume",),
        ),
    ] = False
    max_errors: Annotated[Whole, Flag("N", "the errors that a pass allows", also_for=_STORED)] = 0

    @classmethod
    def fields_for(cls, command: str) -> dict[str, Any]:
        """Those that a command shares with `run`.

        "learner" stands for an outside learner's run, and "log" for the replay of a log.
        """
        return {
            name: field
            for name, field in cls.model_fields.items()
            if command in flag_of(field).also_for
        } | PoolSettings.model_fields

    @classmethod
    def read_for(cls, command: str, options: Mapping[str, Any]) -> Self:
        for name in options:
            one_of("option", name, cls.fields_for(command))
        settings = cls.read(options, "option")
        settings.warn_of_unused(options)
        return settings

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

    def history_size(self, problem: Tree) -> float:
        """In megabytes, for the problem with this description."""
        default = _BATCHED_HISTORY_MB if problem.get("is_batched") else _HISTORY_MB
        return default if self.history_mb is None else self.history_mb

    def failures_wanted(self, horizon: int) -> int:
        """How many failures to store and verify."""
        episodes = self.limit(horizon).whole_episodes(horizon)
        return self.keep or min(
            max(episodes // (_EPISODES_PER_REPLAY * self.repeats), 1), _MOST_KEPT
        )

    def failures_to_keep(self, horizon: int) -> int:
        """The same, but it refuses a budget that cannot pay for that."""
        episodes, keep = self.limit(horizon).whole_episodes(horizon), self.failures_wanted(horizon)
        if episodes < (fewest := 2 + keep * self.repeats):
            least = f"episodes must be at least {fewest:,}"
            if self.episodes is None:
                least = f"budget must be at least {fewest * horizon:,} steps"
            raise InputError(
                f"{least}, to pay for the undisturbed episode, one more, and verification"
            )
        return keep


class EstimateSettings(Settings):
    """An estimate has those options of a search that are marked for it, and these."""

    method: Annotated[str, Flag("NAME", ", ".join(METHODS), also_for=("estimate",))] = "auto"
    high_below: Annotated[
        Annotated[Positive, Field(le=1)] | None,
        Flag(
            "P",
            "exit with 1 unless an estimate's upper bound is under this, and with 3 if there is "
            "no verdict",
            also_for=("estimate", "resume"),
        ),
    ] = None
    encounters_per_hour: Annotated[
        Positive | None,
        Flag(
            "N",
            "how often the scenario is met, to give an estimate as a rate an hour",
            also_for=("estimate", "resume"),
        ),
    ] = None
    severity_bands: Annotated[
        Annotated[list[Positive], Field(min_length=1, max_length=50)] | None,
        Flag(
            "SPEED...",
            "the impact speeds at which an estimate's bands of severity begin (default: "
            f"{' '.join(map(str, SEVERITY_BANDS))})",
            also_for=("estimate", "resume"),
        ),
    ] = None

    @field_validator("method", mode="before")
    @classmethod
    def _is_a_method(cls, method: Any) -> Any:
        return one_of("method", method, METHODS)

    @field_validator("high_below", "encounters_per_hour", mode="before")
    @classmethod
    def _is_no_switch(cls, value: Any) -> Any:
        if isinstance(value, bool):
            raise ValueError("must be a number")
        return value

    @field_validator("severity_bands", mode="before")
    @classmethod
    def _as_list(cls, bands: Any) -> Any:
        return [bands] if isinstance(bands, Real) else bands

    @field_validator("severity_bands")
    @classmethod
    def _rise(cls, bands: list[float] | None) -> list[float] | None:
        if bands and bands != sorted(set(bands)):
            raise ValueError("must rise")
        return bands
