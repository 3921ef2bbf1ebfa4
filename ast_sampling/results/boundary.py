"""Where a problem fails, as read from a map's store."""

import logging
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from ..analysis.boundary.design import Design, DesignPurpose
from ..analysis.boundary.learning import Learned
from ..analysis.boundary.model import Model
from ..analysis.boundary.parameters import Parameter, Parameters
from ..core.arrays import Array, Floats, Tree
from ..core.choices import one_of
from ..core.errors import InputError
from .boundary_data import BoundaryData
from .boundary_summary import summarise, warnings_of
from .folders import reading
from .history import OUTCOMES, History
from .result import Result, read_result
from .store import Store, strict

logger = logging.getLogger(__name__)

RECORD, STATE = "boundary", "map"  # in the run table, and in the checkpoint
_BEYOND = 0.02  # of a range, that `predict` lets pass


@dataclass(frozen=True, eq=False, repr=False)
class Boundary(BoundaryData):
    """A map of where a problem fails. `str(found)` says it in plain words; see docs/boundary.md."""

    def predict(self, initial_states: Any) -> Floats:
        """By the model, the probability that a valid episode fails from each: (n, k) -> (n,).

            found.predict([[55.0, 0.4, "truck"], [30.0, 0.9, "car"]])

        Args:
            initial_states: In the simulator's units, constants included. A name may stand for its
                number. Or a mapping from each parameter's name to its values.
        """
        values = self._values(initial_states)
        if not self.design.judged.any():
            raise InputError("no episode of this map has had a verdict, so it predicts nothing")
        inputs = self.parameters.inputs(values)
        if lost := int((self.model.verdict(inputs) < 0.5).sum()):
            logger.warning(
                "at %d of these initial states, episodes are mostly ruled out or end in an error, "
                "so the prediction there is a guess",
                lost,
            )
        return self.model.fails(inputs)

    def _values(self, given: Any) -> Floats:
        law, each = self.run.problem["initial_state"], self.parameters.each
        names = law["names"]
        if isinstance(given, Mapping):
            for name in given:
                one_of("parameter", name, names)
            if missing := [it.name for it in each if it.name not in given]:
                raise InputError(f"initial_states lacks {', '.join(missing)}")
            fixed = dict(zip(names, law["mode"], strict=True))
            columns = [np.array(own, object) for own in (fixed | dict(given)).values()]
            try:
                given = np.column_stack(np.broadcast_arrays(*columns))
            except ValueError:
                raise InputError("initial_states must have as many values of each name") from None
        is_numeric = isinstance(given, np.ndarray) and given.dtype.kind in "biuf"
        table = given if is_numeric else np.array(given, object)
        if table.ndim != 2 or table.shape[1] != len(names):
            raise InputError(
                f"initial_states must have shape (n, {len(names)}), with the columns "
                f"{', '.join(names):.300}, and not {table.shape}"
            )
        varying, states = {it.column: it for it in each}, np.empty(table.shape)
        for column, name in enumerate(names):
            states[:, column] = own = _numbers(name, table[:, column], varying.get(column))
            if column not in varying and not np.allclose(own, law["mode"][column], 1e-6, 0):
                raise InputError(
                    f"{name} was {law['mode'][column]:g} in every episode, so the map knows "
                    "nothing of other values. Give it a law, and map again"
                )
        values = self.parameters.values(states)
        self._warn_of_extrapolation(values)
        return values

    def _warn_of_extrapolation(self, values: Floats) -> None:
        known = np.vstack([self.sample, self.design.values])
        slack = _BEYOND * np.ptp(known, axis=0)
        is_beyond = (values < known.min(axis=0) - slack) | (values > known.max(axis=0) + slack)
        for parameter, own in zip(self.parameters.each, is_beyond.T, strict=True):
            if own.any():
                logger.warning(
                    "%s is outside what was mapped in %d of these initial states, so the "
                    "prediction there is a guess",
                    parameter.name,
                    own.sum(),
                )

    def table(self) -> dict[str, Array]:
        """Its episodes, as `DataFrame` takes them. An earlier run's come first, numbered -1."""
        design = self.design
        is_own = design.purposes != DesignPurpose.EARLIER
        outcomes = design.failed + 2 * design.errored + 3 * design.ruled_out
        states = self.parameters.states(design.values).T
        names = self.run.problem["initial_state"]["names"]
        columns = {
            "episode": np.where(is_own, is_own.cumsum() - 1, -1),
            "purpose": np.array([each.name.lower() for each in DesignPurpose])[design.purposes],
            "outcome": np.array(OUTCOMES)[outcomes],
            "distance": design.distances,
            "predicted": design.predicted,
            "weight": design.weights,
        }
        if self.run.problem.get("requirements"):
            columns["violated"] = self._violated()
        return columns | {f"initial_state.{it}": own for it, own in zip(names, states, strict=True)}

    def _violated(self) -> Array:
        design, required = self.design, self.run.problem["requirements"]
        broken = {name: rows for name, rows in self.broken.items() if name in required}
        cells = [""] * len(design)
        for row in np.flatnonzero(design.failed):
            names = ", ".join(name for name, rows in broken.items() if rows[row])
            cells[row] = names if design.has_violated[row] else "(not kept)"
        return np.array(cells, str)

    @property
    def warnings(self) -> list[str]:
        """Reasons to doubt it, in plain words."""
        return warnings_of(self)

    @property
    def exit_status(self) -> int:
        """0, or 3 if no episode had a verdict, or episodes do not repeat."""
        return 0 if self.design.judged.any() and not self.doubt else 3

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        names = ["status", "share", "low", "high", "mapped_share", "excluded", "episodes"]
        names += ["failures", "errors", "ruled_out", "importance", "warnings", "earlier"]
        names += ["doubt", "failures_by_requirement"]
        return strict(
            {"problem": self.run.problem["name"], "steps": self.run.steps}
            | {name: getattr(self, name) for name in names}
            | {
                "random_episodes": self.evidence.episodes,
                "by_requirement": {name: it._asdict() for name, it in self.by_requirement.items()},
                "thresholds": [{"sentence": str(it)} | asdict(it) for it in self.thresholds],
                "accuracy": asdict(self.accuracy),
                "coverage": asdict(self.coverage),
                "folder": self.folder and str(self.folder),
            }
        )

    def __str__(self) -> str:
        return summarise(self)

    def __repr__(self) -> str:
        share = f"share {self.share:.3g} ({self.low:.3g} to {self.high:.3g})"
        return f"<Boundary: {self.episodes:,} episodes, {self.failures:,} failures, {share}>"

    def __fspath__(self) -> str:
        if self.folder is None:
            raise InputError("this map was not saved; give boundary out=")
        return str(self.folder)


def _numbers(name: str, given: Array, parameter: Parameter | None) -> Floats:
    if parameter is not None and parameter.labels and given.dtype.hasobject:
        levels = dict(zip(parameter.labels, parameter.levels, strict=True))
        named = [levels[one_of(name, it, levels)] if isinstance(it, str) else it for it in given]
        given = np.array(named, object)
    try:
        numbers = given.astype(float)
    except (TypeError, ValueError, OverflowError):
        raise InputError(f"initial_states must hold numbers for {name}") from None
    if not (np.abs(numbers) < 1e100).all():
        raise InputError(f"initial_states holds NaN or an infinite value for {name}")
    if parameter and parameter.labels and len(odd := np.setdiff1d(numbers, parameter.levels)):
        known = ", ".join(f"{each:g} ({parameter.words(each)})" for each in parameter.levels)
        raise InputError(f"{name} is one of {known:.300}, and not {odd[0]:g}")
    return numbers


def open_boundary(folder: str | os.PathLike[str]) -> Boundary:
    """The map in `folder`, finished or not.

        print(open_boundary("runs/map").importance)

    This runs no code from the folder, and needs no simulator.
    """
    with Store.open(folder) as store:
        return read_boundary(store)


def read_boundary(store: Store) -> Boundary:
    if (record := store.read_one("run", RECORD)) is None:
        raise InputError(f"the run in {store.folder} is not a map. `boundary` makes one")
    run, checkpoint = read_result(store), store.read_one("run", "checkpoint")
    with reading(store.folder):
        learned = Learned.of_record(checkpoint[STATE])
        record["parameters"] = Parameters.of_record(record["parameters"])
        design, model = _so_far(learned, record["parameters"], run)
        found = Boundary(run=run, design=design, model=model, **record)
        summarise(found)  # reads most fields, so that damage shows here and not in later use
    return found


def _so_far(learned: Learned, parameters: Parameters, run: Result) -> tuple[Design, Model]:
    """With as much of an interrupted batch as the history holds."""
    design, first = learned.design, (learned.design.purposes != DesignPurpose.EARLIER).sum()
    if learned.plan is None or run.history_extent.episodes <= first:
        return design, learned.model
    ran = run.history[first : first + len(learned.plan.design)]
    design += replace(learned.plan.design[: len(ran)], **endings_of(ran))
    return design, learned.model.refitted(parameters.inputs(design.values), design, is_last=True)


def endings_of(history: History) -> Tree:
    """The columns of a `Design` that say how its episodes ended."""
    outcomes = {"failed": "failed", "errored": "error", "ruled_out": "ruled out"}
    flags = {name: history.outcomes == outcome for name, outcome in outcomes.items()}
    return flags | {"distances": history.distances}
