"""What a map expects of an episode: that it fails, is ruled out, or ends in an error."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from ...core.arrays import Bools, Floats, Ints, Tree
from ...surrogates.limit_state import LimitState
from .design import Design

MOST_LEARNED = 400  # episodes, since the cost grows with their cube
_MOST_FOR_NO_VERDICT = 200
_FALSE_ALARM, _ENOUGH_TO_TELL = 0.005, 25
_WEAK = (0.02, 0.06, 0.15, 0.3)  # of the strongest input's effect
_CLEAR_GAIN, _WORST_SURPRISE = 3.0, 5.0  # in log-likelihood


@dataclass(frozen=True, eq=False)
class Classifier:
    """The probability of one outcome. It is `rate` everywhere while there is nothing to learn.

    Attributes:
        has_skill: Whether it foresees outcomes clearly better than `rate` does.
        kept: 0 for each input that it ignores, and 1 for the others.
    """

    rate: float = 0.0
    state: LimitState | None = None
    has_skill: bool = False
    kept: Floats | float = 1.0

    def refitted(
        self,
        inputs: Floats,
        hits: Bools,
        distances: Floats,
        most: int,
        is_proven: bool = False,
        is_last: bool = False,
    ) -> Self:
        """`is_proven` says that the outcomes are known to depend on the inputs."""
        rate, rarer = (hits.sum() + 0.5) / (len(hits) + 1), min(hits.sum(), (~hits).sum())
        has_distances = len(np.unique(distances[np.isfinite(distances)])) >= 3
        if len(hits) < 3 or not (has_distances or rarer):
            return type(self)(rate)
        rows = self._worth_learning(inputs, hits, most)
        inputs, hits, distances = inputs[rows], hits[rows], distances[rows]
        state = LimitState.fit(inputs, hits, distances, self.state)
        whole = type(self)(rate, state, _has_skill(state, hits, is_proven))
        if is_last and whole.has_skill:
            return whole._pruned(inputs, hits, distances)
        # With so many of each outcome and no skill, all that it has learned is noise.
        return type(self)(rate) if is_last and rarer >= _ENOUGH_TO_TELL else whole

    def _pruned(self, inputs: Floats, hits: Bools, distances: Floats) -> Self:
        """Without the weakest inputs, unless it then foresees its episodes clearly worse.

        Noise lends every input some effect. Until the end it keeps them all, to notice a real one.
        """
        assert self.state is not None
        before, effects = self(inputs), np.empty(inputs.shape[1])
        for column in range(len(effects)):
            moved = inputs.copy()
            moved[:, column] = np.roll(inputs[:, column], len(inputs) // 2)
            effects[column] = np.mean((self(moved) - before) ** 2)
        best, misfit, last = self, self.state.misfit, len(effects)
        for weak in _WEAK:
            kept = (effects >= weak * effects.max()).astype(float)
            if kept.sum() == last:
                continue
            state, last = LimitState.fit(inputs * kept, hits, distances, self.state), kept.sum()
            pruned = replace(self, state=state, kept=kept)
            # A lone failure, as at a rare level, counts for little in the misfit.
            forgets = (hits & (before > 0.9) & (pruned(inputs) < 0.5)).any()
            if state.misfit < misfit + _CLEAR_GAIN and not forgets:
                best, misfit = pruned, min(misfit, state.misfit)
        return best

    def _worth_learning(self, inputs: Floats, hits: Bools, most: int) -> Ints:
        """Those that it gets most wrong, those nearest the boundary, and some from all over."""
        if len(hits) <= most:
            return np.arange(len(hits))
        scores = self.scores(inputs)
        margins = np.where(hits, scores, -scores)
        # Only plain mistakes: to pick more of them by their outcome would bias a probability.
        wrong = np.argsort(margins)[: min(int((margins < -3).sum()), most // 8)]
        rare = np.flatnonzero(hits == (hits.mean() < 0.5))
        spread = np.linspace(0, len(hits) - 1, most * 3 // 8).astype(int)
        is_lost = self.state is None or len(rare) <= most // 8
        nearest = np.argsort(np.abs(scores), kind="stable")
        order = np.concatenate([wrong, rare[: most // 8 * is_lost], spread, nearest])
        return np.sort(order[np.sort(np.unique(order, return_index=True)[1])[:most]])

    def scores(self, inputs: Floats) -> Floats:
        if self.state is None:
            return np.full(len(inputs), ndtri(self.rate))
        return self.state.scores(inputs * self.kept)

    def __call__(self, inputs: Floats) -> Floats:
        return ndtr(self.scores(inputs))

    def to_record(self) -> Tree:
        return vars(self) | {"state": self.state and self.state.to_record()}

    @classmethod
    def of_record(cls, record: Tree) -> Self:
        state: Tree = {"state": record["state"] and LimitState.of_record(record["state"])}
        return cls(**record | state)


def _has_skill(state: LimitState, hits: Bools, is_proven: bool) -> bool:
    surprises = np.minimum(-log_ndtr(np.where(hits, 1, -1) * state.left_out), _WORST_SURPRISE)
    gain = (-np.log(np.where(hits, hits.mean(), 1 - hits.mean())) - surprises).sum()
    process, inputs = state.process, state.process.inputs.shape[1]
    values = process.values[is_value := process.signs == 0]
    errors = values - process.left_out()[0][is_value]
    knows_distances = len(values) > inputs + 5 and np.mean(errors**2) < values.var() / 5
    # The kernel was tuned on the very episodes that are left out, which flatters it a little for
    # each input. So a small gain needs other support.
    return bool(gain > _CLEAR_GAIN and (is_proven or knows_distances or gain > 12 + inputs))


def _is_proven(inputs: Floats, design: Design) -> bool:
    """Whether outcomes go with what was predicted before they ran, or plainly with one input."""

    def score(values: Floats, failed: Bools) -> float:
        if not len(values) or np.ptp(values) < 1e-9 or failed.all() or not failed.any():
            return 0.0
        return float(np.corrcoef(values, failed)[0, 1] * len(values) ** 0.5)

    judged, told = design.judged, design[design.judged & np.isfinite(design.predicted)]
    plainest = max(abs(score(each, design.failed[judged])) for each in inputs[judged].T)
    is_plain = plainest > -ndtri(_FALSE_ALARM / 2 / inputs.shape[1])
    return is_plain or score(told.predicted, told.failed) > -ndtri(_FALSE_ALARM)


@dataclass(frozen=True, eq=False)
class Model:
    """`fails` learns only from episodes with a verdict, so that no other passes for a safe one."""

    fails: Classifier = Classifier(0.5)
    ruled_out: Classifier = Classifier()
    errs: Classifier = Classifier()

    def refitted(self, inputs: Floats, design: Design, is_last: bool) -> Self:
        def refitted(earlier: Classifier, hits: Bools, among: Bools) -> Classifier:
            if not hits.any():
                return earlier
            unknown = np.full(among.sum(), np.nan)
            return earlier.refitted(inputs[among], hits[among], unknown, _MOST_FOR_NO_VERDICT)

        judged = design.judged
        own = inputs[judged], design.failed[judged], design.distances[judged]
        return type(self)(
            self.fails.refitted(*own, MOST_LEARNED, _is_proven(inputs, design), is_last),
            refitted(self.ruled_out, design.ruled_out, ~design.errored),
            refitted(self.errs, design.errored, np.ones(len(design), bool)),
        )

    def valid(self, inputs: Floats) -> Floats:
        return 1 - self.ruled_out(inputs)

    def verdict(self, inputs: Floats) -> Floats:
        return self.valid(inputs) * (1 - self.errs(inputs))

    def to_record(self) -> Tree:
        return {each.name: getattr(self, each.name).to_record() for each in fields(self)}

    @classmethod
    def of_record(cls, record: Tree) -> Self:
        return cls(**{name: Classifier.of_record(each) for name, each in record.items()})
