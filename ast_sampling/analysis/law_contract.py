"""The tests that every law must pass, ours and anyone else's."""

from collections.abc import Mapping

import numpy as np

from ..core.arrays import Floats
from ..core.disturbances.base import Disturbance
from ..workers.shipping import pack
from .defects import CheckReport, defects_of

_EPISODES, _DRAWS = 20, 20_000
_MOST_DIFFERENTIATED = 400  # values in an episode
_STEP, _LOG_TOLERANCE = 1e-5, 1e-3
_PLAUSIBLE_NORMAL = 8.0  # a bound short of this must cut nothing off


class LawContract:
    """Each test returns its complaint, if it has one."""

    def __init__(self, law: Disturbance, steps: int, seed: int) -> None:
        self._law, self._steps, self._rng = law, steps, np.random.default_rng(seed)
        strengths = np.geomspace(0.05, 2, _EPISODES)[:, None, None]
        self._normals = strengths * self._rng.standard_normal((_EPISODES, steps, law.size)).clip(
            -3, 3
        )
        self._notes: list[str] = []

    def report(self) -> CheckReport:
        shapes = self._shapes, "Keep to the shapes in docs/extending.md, with no NaN or infinity."
        others = {
            "purity": (
                self._purity,
                "Take all randomness from the normals, treat each episode on its own, and copy "
                "an array before changing it.",
            ),
            "stepping": (
                self._stepping,
                "Let an action depend only on the normals so far. Keep all that the law "
                "remembers in the state, not on the law, and return a new state without "
                "changing the old.",
            ),
            "inverse": (self._inverse, "Have to_normal undo from_normal."),
            "mode": (
                self._mode,
                "Make mode the likeliest action, and surprise log(peak density / density).",
            ),
            "density": (
                self._density,
                "Make log_peaks minus surprise the log density of each action, given those "
                "before it.",
            ),
            "coordinates": (
                self._coordinates,
                "Widen the bounds, or leave search_coordinates as it is.",
            ),
            "record": (
                self._record,
                "Return the law's settings from parameters, and hold nothing that cannot be "
                "pickled.",
            ),
        }
        # With wrong shapes, all else would only fail for the same reason.
        return CheckReport(defects_of({"shapes": shapes}) or defects_of(others), self._notes)

    def _actions(self) -> Floats:
        return self._law.from_normal(self._normals.copy())

    def _differ(self, actions: Floats, others: Floats, tolerance: float = 1e-6) -> bool:
        return not np.allclose(actions, others, 1e-9, tolerance * self._law.scale)

    def _shapes(self) -> str | None:
        law, shape = self._law, self._normals.shape
        results = {"mode": (law.mode, shape[2:]), "scale": (law.scale, shape[2:])}
        results["from_normal"] = actions = self._actions(), shape
        if np.shape(actions[0]) == shape:
            results["to_normal"] = law.to_normal(actions[0].copy()), shape
            results["surprise"] = law.surprise(actions[0].copy()), shape[:2]
            results["log_peaks"] = law.log_peaks(self._steps), shape[1:2]
        for name, (values, expected) in results.items():
            if not isinstance(values, np.ndarray) or values.shape != expected:
                return f"{name} must be an array of shape {expected}, not {np.shape(values)}"
            if (law.has_density or name != "surprise") and not np.isfinite(values).all():
                return f"{name} is not finite for normals of at most 6"
        return None if (law.scale > 0).all() else "scale must be positive"

    def _purity(self) -> str | None:
        law, actions = self._law, self._actions()
        for method, given in (
            ("from_normal", self._normals),
            ("to_normal", actions),
            ("surprise", actions),
        ):
            getattr(law, method)(passed := given.copy())
            if not np.array_equal(passed, given):
                return f"{method} changes the array that it is given"
        if self._differ(self._actions(), actions):
            return "the same normals give other actions the second time"
        if self._differ(law.from_normal(self._normals[-1:].copy()), actions[-1:]):
            return "an episode's actions depend on the other episodes in its batch"
        return None

    def _stepping(self) -> str | None:
        law, whole, previous, state = self._law, self._actions(), None, None
        for step in range(self._steps):
            normals = self._normals[:, step]
            # Other episodes in between, which must leave no mark on the law or on this state.
            law.next_actions(-normals, previous, state)
            law.next_actions(normals[::-1].copy(), None, None)
            previous, state = law.next_actions(normals.copy(), previous, state)
            if previous.shape != normals.shape or self._differ(previous, whole[:, step]):
                return (
                    "a step at a time, among other episodes, it gives other actions at step "
                    f"{step + 1}"
                )
        return None

    def _inverse(self) -> str | None:
        actions = self._actions()
        again = self._law.from_normal(self._law.to_normal(actions.copy()))
        return (
            "from_normal(to_normal(actions)) gives other actions"
            if self._differ(again, actions)
            else None
        )

    def _mode(self) -> str | None:
        law = self._law
        if not law.has_density:
            return None
        if (least := law.surprise(self._actions()).min()) < -1e-6:
            return f"an action has a surprise of {least:.3g}, which is below 0"
        if (
            law.has_mode
            and (own := law.surprise(np.tile(law.mode, (1, self._steps, 1))).max()) > 1e-6
        ):
            return f"the undisturbed action has a surprise of {own:.3g}, and not 0"
        return None

    def _density(self) -> str | None:
        first = 0
        for part in self._law.parts() if self._law.has_density else ():
            normals, first = self._normals[:, :, first : first + part.size], first + part.size
            if complaint := self._density_of(part, normals):
                return complaint
        return None

    def _density_of(self, law: Disturbance, normals: Floats) -> str | None:
        """By change of variables where actions vary smoothly, and by counting where they jump."""
        slopes = [_jacobian(law, each) for each in normals if each.size <= _MOST_DIFFERENTIATED]
        if slopes and np.median([np.any(each) for each in slopes]) == 0:
            return self._frequencies_of(law)
        actions, is_compared = law.from_normal(normals.copy()), False
        # Where a bound clips, or two normals give one action, the density is a sum or an integral.
        is_one_to_one = np.isclose(law.to_normal(actions.copy()), normals, atol=1e-4).all(
            axis=(1, 2)
        )
        for row in np.flatnonzero(is_one_to_one) if slopes else ():
            # Step by step, since a failure is charged only for the steps that lead to it.
            blocks = slopes[row].reshape(self._steps, law.size, self._steps, law.size)
            signs, log_volumes = np.linalg.slogdet(np.einsum("titj->tij", blocks))
            drawn = -(normals[row] ** 2 + np.log(2 * np.pi)).sum(axis=1) / 2 - log_volumes
            stated = law.log_likelihood(actions[row : row + 1])[0]
            is_compared |= bool(signs.any())
            for step in np.flatnonzero(
                (signs != 0) & (np.abs(stated - drawn) > _LOG_TOLERANCE * law.size)
            ):
                return (
                    f"it gives the action at step {step + 1} a log-likelihood of "
                    f"{stated[step]:.4g}, but draws it with a log density of {drawn[step]:.4g}"
                )
        if not is_compared:
            self._notes.append(f"the density of {type(law).__name__} could not be tested.")
        return None

    def _frequencies_of(self, law: Disturbance) -> str | None:
        drawn = law.from_normal(self._rng.standard_normal((_DRAWS, min(self._steps, 3), law.size)))
        stated = law.log_likelihood(drawn).cumsum(axis=1)
        for steps in range(1, drawn.shape[1] + 1):
            starts, rows, counts = np.unique(
                drawn[:, :steps], return_index=True, return_counts=True, axis=0
            )
            expected = _DRAWS * np.exp(stated[rows, steps - 1])
            scores = np.abs(counts - expected) / np.sqrt(np.maximum(expected, 10))
            if scores[worst := scores.argmax()] > 5:
                return (
                    f"it gives the actions {starts[worst].ravel().tolist()!r:.80} a probability of "
                    f"{expected[worst] / _DRAWS:.3g}, but draws {counts[worst] / _DRAWS:.3g} so"
                )
        return None

    def _coordinates(self) -> str | None:
        law, coordinates = self._law, self._law.search_coordinates(self._steps)
        if len(coordinates) != law.size:
            return f"there are {len(coordinates)} for {law.size} channels"
        for channel, each in enumerate(coordinates):
            for bound, side in zip(
                each.to_normals(np.array([each.low, each.high])), (-1, 1), strict=True
            ):
                if side * bound < _PLAUSIBLE_NORMAL:
                    normals = np.zeros((2, self._steps, law.size))
                    normals[:, :, channel] = [[bound], [side * _PLAUSIBLE_NORMAL]]
                    at_the_bound, beyond = law.from_normal(normals)
                    if self._differ(at_the_bound, beyond, tolerance=1e-4):
                        return (
                            f"{law.names[channel]} goes on beyond its bound, at a normal of "
                            f"{bound:g}"
                        )
        return None

    def _record(self) -> str | None:
        pack(self._law)
        is_mapping = isinstance(parameters := self._law.parameters(), Mapping)
        return None if is_mapping else f"parameters must return a mapping, not {parameters!r:.80}"


def _jacobian(law: Disturbance, normals: Floats) -> Floats:
    """Of one episode's actions by its normals, both flat."""
    nudges = _STEP * np.eye(normals.size).reshape(-1, *normals.shape)
    change = law.from_normal(normals + nudges) - law.from_normal(normals - nudges)
    return change.reshape(normals.size, -1) / (2 * _STEP)
