"""How near a trace is to failing, as conditions on its rows and the logic that joins them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..core.arrays import Bools, Floats
from ..core.requirements.formula import Formula
from .experience import Sample

_MOST_FACES, _MOST_ROWS = 6, 2000
_HUGE = 1e9


class Margin(ABC):
    @abstractmethod
    def conditions(self, signals: Floats) -> Floats:
        """(..., rows, signals) as (..., rows, conditions). Below 0 is towards failing."""

    @abstractmethod
    def join(self, conditions: Floats) -> float:
        """The one of (rows, conditions) that decides. The episode fails if it is below 0."""


@dataclass(frozen=True)
class Robustness(Margin):
    """A requirement's. Its comparisons are the conditions, each divided by its scale."""

    formula: Formula
    names: Sequence[str]
    scales: Floats | float = 1.0

    def scaled_to(self, samples: Sequence[Sample]) -> "Robustness":
        """So that a margin in a small unit hides none in a large one."""
        conditions = self.conditions(np.concatenate([each.signals for each in samples]))
        spreads = np.where(np.abs(conditions) < _HUGE, conditions, 0).std(axis=0)
        return replace(self, scales=np.where(spreads > 0, spreads, 1))

    def conditions(self, signals: Floats) -> Floats:
        named = dict(zip(self.names, np.moveaxis(signals, -1, 0), strict=True))
        margins = np.stack(self.formula.comparisons(named), -1) / self.scales
        return np.nan_to_num(margins, nan=_HUGE).clip(-_HUGE, _HUGE)

    def join(self, conditions: Floats) -> float:
        return self.formula.given(conditions.T)


@dataclass(frozen=True)
class Faces(Margin):
    """The least over the rows of a few linear functions: of any one of them, or of all at once.

    Attributes:
        weights: (signals + 1, faces), the constant last.
        misfit: Its error, as a share of the distances' spread.
    """

    weights: Floats
    needs_all: bool
    misfit: float = 0.0

    def conditions(self, signals: Floats) -> Floats:
        return signals @ self.weights[:-1] + self.weights[-1]

    def join(self, conditions: Floats) -> float:
        return float((conditions.max(axis=1) if self.needs_all else conditions).min())


def faces_by_rows(signals: Floats, distances: Floats, rng: np.random.Generator) -> Faces:
    """Explains a distance that is given at each row (Magnani and Boyd 2009)."""
    rows = rng.permutation(len(signals))[:_MOST_ROWS]
    centre, spread = signals.mean(axis=0), _spread(signals)
    columns = np.column_stack([(signals[rows] - centre) / spread, np.ones(len(rows))])
    distances = distances[rows]
    ranks = distances.argsort().argsort() / len(rows)
    roots = 1 / np.sqrt(0.05 + ranks)  # what is near to failing matters most

    def face(is_own: Bools) -> Floats:
        own = columns[is_own] * roots[is_own, None]
        gram = own.T @ own + np.diag([*[1e-9 * len(rows)] * len(centre), 1e-12])
        return np.linalg.solve(gram, own.T @ (distances * roots)[is_own])

    def settled(weights: Floats, sign: int) -> tuple[float, Floats]:
        for _ in range(6):
            owners = (sign * (columns @ weights)).argmax(axis=1)
            weights = np.column_stack([face(owners == each) for each in np.unique(owners)])
        errors = roots * (sign * (sign * (columns @ weights)).max(axis=1) - distances)
        return float(
            np.sqrt(np.mean(errors**2) / (np.mean(roots**2) * distances.var() + 1e-300))
        ), weights

    fits = []
    for sign in (-1, 1):
        misfit, weights = settled(face(ranks >= 0)[:, None], sign)
        while misfit > 3e-3 and weights.shape[1] < _MOST_FACES:
            beyond = sign * distances - (sign * (columns @ weights)).max(axis=1)
            seeds = rng.choice(np.argsort(-beyond * roots)[: len(rows) // 8 + 1], 3)
            apart = [((columns - columns[each]) ** 2).sum(axis=1) for each in seeds]
            parts = [each <= np.quantile(each, 0.08) for each in apart]
            parts += [columns @ way > 0 for way in columns[seeds[:2]] * [*[1] * len(centre), 0]]
            tried = (settled(np.column_stack([weights, face(part)]), sign) for part in parts)
            if (best := min(tried, key=lambda each: each[0]))[0] > 0.95 * misfit:
                break
            misfit, weights = best
        fits.append(Faces(_unscaled(weights, centre, spread), sign > 0, misfit))
        if misfit <= 3e-3:
            break
    return min(fits, key=lambda each: each.misfit)


def _spread(signals: Floats) -> Floats:
    """Infinite for a constant, which then plays no part."""
    spread = signals.std(axis=0)
    return np.where(spread > 1e-12 * np.abs(signals).max(axis=0), spread, np.inf)


def _unscaled(weights: Floats, centre: Floats, spread: Floats) -> Floats:
    slopes = weights[:-1] / spread[:, None]
    return np.vstack([slopes, weights[-1] - centre @ slopes])


class _Extremes:
    """Episodes with one distance each, and the faces whose least value might be it."""

    def __init__(self, samples: Sequence[Sample], read: list[int]) -> None:
        rows = max(len(each.signals) for each in samples)
        padded = np.array(
            [
                np.pad(each.signals[:, read], ((0, rows - len(each.signals)), (0, 0)), "edge")
                for each in samples
            ]
        )
        self.centre, self.spread = padded.mean(axis=(0, 1)), _spread(np.vstack(list(padded)))
        self.columns = np.pad(
            (padded - self.centre) / self.spread, ((0, 0), (0, 0), (0, 1)), constant_values=1
        )
        # A failure's distance may be clipped, or be of steps that were cut off.
        self.failed = np.array([each.failed for each in samples])
        self.distances = np.array([each.distance for each in samples])
        self.distances[self.failed] = self.distances[self.failed].max(initial=0)
        self.scale = self.distances.std() + 1e-300

    def errors(self, weights: Floats) -> Floats:
        errors = (self.columns @ weights).min(axis=(1, 2)) - self.distances
        return np.where(self.failed, np.maximum(errors, 0), errors) / self.scale

    def settled(self, weights: Floats) -> Floats:
        """Refits each face, on the signals that it has, to the rows where it is least."""
        weights, episodes = weights.copy(), np.arange(len(self.columns))
        for _ in range(5):
            values = (self.columns @ weights).reshape(len(episodes), -1)
            rows, owners = np.divmod(values.argmin(axis=1), weights.shape[1])
            errors = values.min(axis=1) - self.distances
            counts = ~self.failed | (errors > 0)
            for face, own in enumerate(weights.T):
                used, mine = own != 0, counts & (owners == face)
                columns = self.columns[episodes[mine], rows[mine]][:, used]
                gram = columns.T @ columns + 1e-6 * np.eye(used.sum())
                own[used] -= np.linalg.solve(gram, columns.T @ errors[mine])
        return weights

    def changes(self, weights: Floats) -> Iterator[Floats]:
        """With one more face, or with one more signal in a face."""
        size = self.columns.shape[2]
        for signal in range(size - 1):
            for sign in (1, -1):
                least = (sign * self.columns[:, :, signal]).min(axis=1)[~self.failed]
                distances = self.distances[~self.failed]
                for own in (least.argsort()[:2], least.argsort()):
                    spread = least[own] - least[own].mean()
                    slope = spread @ distances[own] / (spread @ spread + 1e-12)
                    if slope > 0:
                        face = sign * slope * np.eye(size)[signal]
                        face[-1] = distances[own].mean() - slope * least[own].mean()
                        yield np.column_stack([weights, face])
        for signal, face in zip(*np.nonzero(weights[:-1] == 0), strict=True):
            wider = weights.copy()
            wider[signal, face] = 1e-9 * self.scale
            yield wider
        for face in weights.T:  # as for an absolute value
            yield np.column_stack([weights, [*-face[:-1], face[-1]]])


def faces_by_episodes(samples: Sequence[Sample], read: list[int]) -> Faces:
    """Explains one distance an episode, by as few faces of as few signals as it takes."""
    data = _Extremes(samples, read)
    count = (~data.failed).sum()

    def misfit(weights: Floats) -> float:
        free = count - np.count_nonzero(weights)
        return float(np.sqrt((data.errors(weights) ** 2).sum() / free)) if free > 0 else np.inf

    def cost(weights: Floats) -> float:
        return float((misfit(weights) + 3e-3) * 1.1 ** np.count_nonzero(weights))

    best: Floats = np.zeros((data.columns.shape[2], 0))
    beam = [best]
    for _ in range(_MOST_FACES):
        tried = sorted((data.settled(new) for old in beam for new in data.changes(old)), key=cost)
        beam = tried[:1] + [each for each in tried[1:6] if cost(each) > 1.001 * cost(tried[0])][:1]
        if not tried or (best.size and cost(tried[0]) > 1.3 * cost(best)):
            break
        best = tried[0] if not best.size or cost(tried[0]) < cost(best) else best
        if misfit(best) < 0.01:
            break
    return Faces(
        _unscaled(best, data.centre, data.spread), False, misfit(best) if best.size else np.inf
    )
