"""The episodes that a surrogate learns from."""

from dataclasses import dataclass, fields

import numpy as np

from ..core.arrays import Floats, Tree
from ..core.signals import finer_signals, flat_signals

_VERDICTS = ("violated", "robustness", "ruled_out")
_BY_ROWS = ("signals", "distances")
_MOST_ROWS = 160  # of a trace with several a step
_MOST_SIGNALS = 24


@dataclass(frozen=True, eq=False)
class Sample:
    """One episode.

    Attributes:
        plan: Without the steps after its end.
        signals: (rows, signals).
        distances: The simulator's own at each row, and NaN where it gives none.
        distance: The same for the episode.
        closeness: Its distance as a search sees it, requirements included.
    """

    plan: Floats
    signals: Floats
    distances: Floats
    distance: float
    closeness: float
    failed: bool
    steps: int

    @staticmethod
    def packed(samples: "list[Sample]") -> Tree:
        """A few arrays for all of them, which are quick to store."""
        columns = {
            field.name: [getattr(it, field.name) for it in samples] for field in fields(Sample)
        }
        joined = {name: np.concatenate(columns.pop(name)) for name in _BY_ROWS}
        ends = np.cumsum([len(each.signals) for each in samples])
        return {name: np.array(each) for name, each in columns.items()} | joined | {"ends": ends}

    @staticmethod
    def unpacked(packed: Tree) -> "list[Sample]":
        columns = packed | {name: np.split(packed[name], packed["ends"][:-1]) for name in _BY_ROWS}
        return [
            Sample(*row) for row in zip(*(columns[it.name] for it in fields(Sample)), strict=True)
        ]


@dataclass(frozen=True)
class Logging:
    """Which signals a surrogate reads, and how many rows of them a step."""

    names: list[str]
    rate: int

    @classmethod
    def of(cls, trace: Tree, horizon: int, first: list[str]) -> "Logging":
        """For traces like this one. Of too many signals, it takes `first` and then the earliest."""
        finer = _numbers(finer_signals(trace))
        logged = max((each.shape[1] for each in finer.values()), default=1)
        signals = {name: each for name, each in finer.items() if each.shape[1] == logged}
        names = sorted(signals or _numbers(flat_signals(trace)), key=lambda name: name not in first)
        rates = [each for each in range(2, _MOST_ROWS // horizon + 1) if logged % each == 0]
        return cls(names[:_MOST_SIGNALS], max(rates, default=1))

    def sample(self, plan: Floats, path: Tree) -> Sample | None:
        """None for an episode that says nothing, or lacks a signal."""
        trace, steps = path["env_infos"], len(path["actions"])
        logged = flat_signals(trace) | finer_signals(trace)
        if path["error"] or not logged.keys() >= set(self.names):
            return None

        def rows(name: str) -> Floats:
            every = np.asarray(logged[name], float).reshape(steps, -1)
            return every[:, np.arange(1, self.rate + 1) * every.shape[1] // self.rate - 1].ravel()

        signals = (
            np.array([rows(name) for name in self.names])
            .reshape(len(self.names), steps * self.rate)
            .T.copy()
        )
        distances = rows("distance") if "distance" in logged else np.full(len(signals), np.nan)
        distance = np.nan if path["distance"] is None else path["distance"]
        closeness = np.inf if path["distance"] is None else path["distance"]
        if margins := [rows(name) for name in logged if name.startswith("robustness.")]:
            # Where a requirement is nearer to failing, it hides the simulator's own distance.
            robustness = np.min(margins, axis=0)
            distances = np.where(distances < robustness, distances, np.nan)
            distance = distance if distance < min(robustness[-1], np.inf) else np.nan
        known = np.logical_and.accumulate(np.isfinite(signals).all(axis=1)).sum()
        failed = path["outcome"] == "failed"
        return (
            Sample(plan, signals[:known], distances[:known], distance, closeness, failed, steps)
            if known
            else None
        )


def _numbers(signals: dict[str, Floats]) -> dict[str, Floats]:
    return {
        name: each
        for name, each in signals.items()
        if name.partition(".")[0] not in _VERDICTS and np.isfinite(each[:1]).all()
    }
