"""What a run has found, as plain data: all that its verdict and its wording are made from."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..analysis.draws import Draws
from ..core.arrays import Floats, Tree
from ..core.episodes import EpisodeError
from ..core.ranges import severities
from ..core.signals import Signals
from .history import Extent
from .improvement import Bests
from .store import strict


@dataclass(frozen=True, eq=False)
class Failure:
    """A failing episode. `actions` and `trace` have one row a step, up to `failure_index`.

    Attributes:
        may_be_luck: The simulator is noisy, and replays have not shown that this recurs at least
            half the time.
        impact_speed: If the trace or its actors tell it.
        distance: The least that it came to, if the simulator gives one.
    """

    episode: int
    surprise: float | None
    log_likelihood: float
    return_: float
    failure_index: int
    initial_state: Floats
    actions: Floats = field(repr=False)
    trace: Tree = field(repr=False)
    norm: float = field(repr=False)
    replays: int = 0
    recurrences: int = 0
    replay_error: str | None = None
    may_be_luck: bool = False
    impact_speed: float | None = None
    distance: float | None = None

    @property
    def rate(self) -> float | None:
        """The share of its replays that failed, if it has had any."""
        return self.recurrences / self.replays if self.replays else None

    @property
    def verified(self) -> bool:
        """Whether its stored inputs fail again in a fresh simulator, at least half the time."""
        return 2 * self.recurrences >= self.replays > 0 and not self.may_be_luck

    @property
    def violated(self) -> list[str]:
        """The names of the requirements that it broke."""
        return violated_in(self.trace)

    @property
    def measure(self) -> tuple[str, float]:
        """How likely it is, by name and value: its surprise, if its law has a density."""
        if self.surprise is None:
            return "log-likelihood", self.log_likelihood
        return "surprise", self.surprise

    @property
    def unlikeliness(self) -> float:
        """Sorts the likeliest first, whichever the measure."""
        return -self.log_likelihood if self.surprise is None else self.surprise

    @property
    def rank(self) -> tuple[float, float, float, float, int]:
        """Sorts the best first, as `ranks` does: where surprise ranks nothing, severity does."""
        severity = severities(np.array(self.impact_speed, float), np.array(self.distance, float))
        surprise = np.nan_to_num(self.surprise or 0.0)
        return -self.return_, float(surprise), -float(severity), self.norm, self.episode

    @property
    def standing(self) -> tuple[bool, float, tuple[float, ...]]:
        """Sorts the verified first, and then those with most to show that they recur."""
        lead = 2 * self.recurrences - self.replays if self.recurrences else -math.inf
        return not self.verified, 0.0 if self.verified else -lead, self.rank

    @property
    def avoidable(self) -> bool | None:
        """Whether a scenario's reference driver avoids this collision. None if it is not judged."""
        return {1: True, 0: False}.get(self._last("avoidable"))

    @property
    def reference_applies(self) -> bool | None:
        """Whether UN R157's model of that driver covers this kind of encounter."""
        return None if self.avoidable is None else self._last("reference_applies") == 1

    @property
    def has_left_road(self) -> bool:
        """Whether the ego of a scenario file fails by leaving the road."""
        return "off_road" in self.trace and self._last("off_road") == 1

    def _last(self, signal: str) -> Any:
        """A user's own signal may be called `avoidable`, so only the two together count."""
        if not all(name in self.trace for name in ("avoidable", "reference_applies")):
            return None
        return np.ravel(self.trace[signal])[-1].item()

    def to_dict(self) -> dict[str, Any]:
        names = ["surprise", "log_likelihood", "failure_index", "initial_state", "actions"]
        names += ["verified", "violated", "episode", "replays", "recurrences", "replay_error"]
        names += ["rate", "impact_speed", "distance"]
        names += ["avoidable", "reference_applies"] * (self._last("avoidable") is not None)
        return strict({"return": self.return_} | {name: getattr(self, name) for name in names})


@dataclass(frozen=True)
class Irregularity:
    """Why the same inputs gave two different episodes.

    Attributes:
        difference: In words, the first that was seen.
        is_grave: Whether the search then says nothing of the system, unless a failure is verified.
    """

    cause: Literal["leak", "noise", "unknown", "another system"]
    difference: str
    is_grave: bool

    def __str__(self) -> str:
        return _IRREGULARITIES[self.cause].format(self.difference)


_IRREGULARITIES = {
    "leak": "State leaks from one episode to the next: between a fresh simulator and a used one, "
    "{}. Reset everything at the start of an episode, or search with --recycle-after 1. "
    "If the simulator rounds its outputs, this may also be noise.",
    "noise": "The simulator is noisy, and an episode does not repeat: {}. Seed its generators, or "
    "read each failure with its rate.",
    "unknown": "An episode does not repeat: {}. Is the simulator noisy, or does state leak between "
    "episodes? Try check, or --repeats.",
    "another system": "The workers tested another system than the script set up: {}.",
}


@dataclass(frozen=True)
class Coverage:
    """The initial states that a search ran by plan, with no disturbance. Its solver ran others.

    Attributes:
        corners: How many ways there are to give every parameter an end or a category.
        is_finite: Whether those are all the initial states that there are.
        limit_points: The corners that were tried, and the ends that were tried by themselves.
        random_points: Those drawn evenly from the ranges. The survivors are the valid ones.
    """

    corners: int
    is_finite: bool
    corners_tried: int = 0
    limit_points: int = 0
    random_points: int = 0
    random_survivors: int = 0
    random_ruled_out: int = 0


@dataclass(frozen=True, eq=False, repr=False)
class RunData:
    """The fields of a `Result`. docs/reference.md says what each one means."""

    status: Literal["finished", "time limit", "first failure", "unfinished"]
    steps: int
    episodes: int
    failures: int
    errors: int
    ruled_out: int
    nominal_fails: bool
    first_failure_step: int | None
    closest_distance: float | None
    repeated_episodes: int
    seconds: float
    best_failures: list[Failure]
    saved_errors: dict[int, EpisodeError]
    progress: list[dict[str, Any]]
    settings: dict[str, Any]
    problem: dict[str, Any]
    versions: dict[str, str]
    signals: Signals
    undisturbed_trace: Tree
    folder: Path | None
    history_extent: Extent = field(default_factory=Extent)
    can_fail: bool = True
    replays: int = 0
    irregularity: Irregularity | None = None
    loaded: Tree = field(default_factory=dict)
    rows: Tree = field(default_factory=dict)
    noise: float = 0.0
    bests: Bests = field(default_factory=Bests)
    draws: Draws | None = None
    parameter_episodes: int = 0
    kind: str = "search"
    coverage: Coverage | None = None
    explained_failures: list[Failure] = field(default_factory=list)

    @property
    def is_noisy(self) -> bool:
        """Whether the same inputs may fail once and survive the next time."""
        if self.irregularity is not None and self.irregularity.cause != "unknown":
            return self.irregularity.cause == "noise"
        return bool(self.noise) or any(
            each.recurrences < each.replays and not each.replay_error for each in self.best_failures
        )

    @property
    def may_not_repeat(self) -> bool:
        """Whether one replay says too little. Coarse noise can pass for a leak."""
        return self.is_noisy or self.irregularity is not None

    @property
    def still_improving(self) -> bool:
        """Whether the last fifth of its episodes gained more than 2%, when its budget ended."""
        if self.is_exact_grid:  # it has an order, and does not search
            return False
        return self.status in ("finished", "time limit") and self.bests.late_gain() is not None

    @property
    def is_exact_grid(self) -> bool:
        """Whether it runs the combinations that a variation file lists, and searches nothing."""
        return bool(self.settings.get("exact_grid"))

    @property
    def is_study(self) -> bool:
        """Whether its episodes are run by the user, who asks for them and tells how they went."""
        return "study" in self.problem

    @property
    def judged(self) -> int:
        """How many disturbed episodes got a verdict. Replays are not among them."""
        others = (
            self.errors + self.ruled_out + self.replays + self.problem["disturbance"]["has_mode"]
        )
        return max(0, self.episodes - others - self.parameter_episodes)

    @property
    def best(self) -> Failure | None:
        """The verified failure with the highest return, or else the best unverified one.

        Of equally likely ones, as inside ranges, it is the most severe. It is the one that every
        summary, page, replay and export leads with, and `explain` does not change it.
        """
        return self.best_failures[0] if self.best_failures else None


def violated_in(trace: Tree) -> list[str]:
    """The names of the requirements that are broken at the end of `trace`."""
    flags = trace.get("violated")
    return [name for name in flags if flags[name][-1]] if isinstance(flags, dict) else []


def failure_of(episode: int, path: dict[str, Any], norm: float) -> Failure:
    return Failure(
        episode=episode,
        surprise=None if math.isnan(path["surprise"]) else path["surprise"],
        log_likelihood=path["log_likelihood"],
        return_=path["return"],
        failure_index=path["failure_index"],
        initial_state=path["initial_state"],
        actions=path["actions"],
        trace=path["env_infos"],
        norm=norm,
        impact_speed=path["impact_speed"],
        distance=path["distance"],
    )


def departures(values: Floats, law: Tree) -> Floats:
    """How many usual spreads `values` lie from undisturbed, under a law of a run's `problem`."""
    return (values - np.array(law["mode"])) / np.array(law["scale"]) * law["has_mode"]
