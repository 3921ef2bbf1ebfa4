"""What a map has found, as plain data: all that its wording and its report are made from."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ..analysis.boundary.boxes import BoxSampler
from ..analysis.boundary.coverage import PairCoverage, coverage_of
from ..analysis.boundary.design import Design, DesignPurpose
from ..analysis.boundary.evidence import Accuracy, Share, accuracy_of, failing_share, share_of_part
from ..analysis.boundary.model import Model
from ..analysis.boundary.parameters import Parameters
from ..analysis.boundary.sensitivity import importance_of
from ..analysis.boundary.thresholds import Threshold, thresholds_of
from ..core.arrays import Bools, Floats, Tree
from ..core.wording import OWN_FAILURE
from .result import Result

_FEWEST_IN_THE_SAMPLE = 3


@dataclass(frozen=True, eq=False, repr=False)
class BoundaryData:
    """The fields of a `Boundary`.

    Attributes:
        run: What any stored work has: its problem, settings, errors and history.
        sample, excluded_sample: Values of the parameters that follow their law, and that the
            validity rule allows, or excludes whatever the episode.
        excluded: The share of the law that it excludes so.
        is_independent: Whether each parameter may take any of its values, whatever the others.
        is_flat: Whether each parameter's law is a plain range, or an even choice.
        earlier: The run that it started from, and how, if any.
    """

    run: Result
    parameters: Parameters
    design: Design
    model: Model
    sample: Floats
    excluded_sample: Floats
    excluded: float
    is_independent: bool
    is_flat: bool
    earlier: Tree | None

    @property
    def folder(self) -> Path | None:
        return self.run.folder

    @property
    def status(self) -> str:
        return self.run.status

    @property
    def doubt(self) -> str | None:
        """Why its episodes say nothing of the system, if so. Noise is part of the system."""
        odd = self.run.irregularity
        return str(odd) if odd is not None and odd.cause != "noise" else None

    @cached_property
    def own(self) -> Design:
        """Without the earlier run's episodes."""
        return self.design[self.design.purposes != DesignPurpose.EARLIER]

    @property
    def episodes(self) -> int:
        return len(self.own)

    @property
    def failures(self) -> int:
        return int(self.own.failed.sum())

    @property
    def errors(self) -> int:
        return int(self.own.errored.sum())

    @property
    def ruled_out(self) -> int:
        return int(self.own.ruled_out.sum())

    @cached_property
    def evidence(self) -> Share:
        return failing_share(self.design)

    @property
    def share(self) -> float:
        """Of the valid episodes under the problem's laws, the share that fails, or else NaN."""
        return self.evidence.share

    @property
    def low(self) -> float:
        return self.evidence.low

    @property
    def high(self) -> float:
        return self.evidence.high

    @cached_property
    def broken(self) -> dict[str, Bools]:
        """For each requirement, the rows of `design` that are known to have broken it."""
        names, design = list(self.run.problem.get("requirements") or ()), self.design
        if not (names and design.has_violated.any()):
            return {}
        violated = np.zeros((len(design), len(names)), bool)
        violated[:, : design.violated.shape[1]] = design.violated
        columns = dict(zip(sorted(names), violated.T, strict=True))
        is_own = design.failed & design.has_violated & ~violated.any(axis=1)
        return {name: columns[name] for name in names} | (
            {OWN_FAILURE: is_own} if is_own.any() else {}
        )

    @property
    def failures_by_requirement(self) -> dict[str, int]:
        is_own = self.design.purposes != DesignPurpose.EARLIER
        return {name: int(rows[is_own].sum()) for name, rows in self.broken.items()}

    @cached_property
    def by_requirement(self) -> dict[str, Share]:
        """Of the valid episodes, the share that breaks each."""
        known = self.design.has_violated
        design = self.design[known]
        return {name: share_of_part(design, rows[known]) for name, rows in self.broken.items()}

    @cached_property
    def _at_the_sample(self) -> tuple[Floats, Floats]:
        inputs = self.parameters.inputs(self.sample)
        return self.model.fails(inputs), self.model.valid(inputs)

    @property
    def mapped_share(self) -> float:
        """The failing share by the model alone."""
        fails, valid = self._at_the_sample
        return (
            float(fails @ valid / valid.sum())
            if self.design.judged.any() and valid.any()
            else np.nan
        )

    @property
    def mapped_ruled_out(self) -> float:
        """By the model alone, the share of what is not `excluded` whose episodes are ruled out."""
        return float(1 - self._at_the_sample[1].mean())

    @property
    def _is_too_rare(self) -> bool:
        """Whether the sample misses one outcome. Then the episodes themselves must show it."""
        fails, valid = self._at_the_sample
        return bool(min(fails @ valid, (1 - fails) @ valid) < _FEWEST_IN_THE_SAMPLE)

    @property
    def _points(self) -> Floats:
        return np.vstack([self.sample, self.design.values]) if self._is_too_rare else self.sample

    @cached_property
    def importance(self) -> dict[str, float]:
        """Each parameter's share in deciding the outcome. All are 0 if the episodes cannot tell."""
        shares = importance_of(self.model, self.parameters, self._points).tolist()
        return {each.name: share for each, share in zip(self.parameters.each, shares, strict=True)}

    @cached_property
    def thresholds(self) -> list[Threshold]:
        shares = np.array(list(self.importance.values()))
        # Where new points cannot be made of the sample's values, half of it is kept for scoring.
        spared = 0 if self.is_independent else len(self.sample) // 2
        sampler = BoxSampler(self.sample[: spared or None], self.is_independent)
        points = self._points[spared:]
        found = thresholds_of(self.model, self.parameters, shares, points, self.design, sampler)
        return [replace(each, covers=None) for each in found] if self._is_too_rare else found

    @cached_property
    def accuracy(self) -> Accuracy:
        return accuracy_of(self.design)

    @cached_property
    def coverage(self) -> PairCoverage:
        return coverage_of(self.parameters, self.sample, self.design.values[self.design.judged])
