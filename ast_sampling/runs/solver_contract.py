"""The tests that every solver must pass, ours and anyone else's. Each is a few small searches."""

import contextlib
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..analysis.defects import CheckReport, defects_of
from ..core.arrays import Floats, Tree
from ..core.disturbances.categorical import Categorical
from ..core.disturbances.gaussian import Gaussian
from ..core.disturbances.seeds import Seeds
from ..core.disturbances.uniform import Uniform
from ..core.faults import Fault, or_fault
from ..core.problem import Problem
from ..core.simulator import ASTSimulator
from ..engine.driver.tally import Progress
from ..problems.describe import describe
from ..problems.loading import locate
from ..results.result import Result, read_result
from ..results.store import Store
from ..solvers.base import Solver
from .loop import Run, create_run
from .searching import Search, SearchRound, search_state
from .settings import Settings

_HORIZON = 6
_FEWEST_ITERATIONS, _MOST_EPISODES = 4, 20_000  # of the search that is stopped and resumed


class _Walk(ASTSimulator):
    """Fails where the sum of its first channel is `limit` from 0."""

    def __init__(
        self, limit: float = 5.0, has_distance: bool = True, error_share: float = 0.0
    ) -> None:
        self.limit, self.has_distance, self.error_share = limit, has_distance, error_share

    def reset(self, s_0: Floats) -> Floats:
        self._x = s_0[0]
        return s_0[:1]

    def closed_loop_step(self, action: Floats) -> Floats:
        self._x += action[0]
        if 0 < abs(action[0]) * 1e4 % 1 < self.error_share:
            raise RuntimeError("an error that the check plants")
        return np.array([self._x])

    def is_goal(self) -> bool:
        return bool(abs(self._x) >= self.limit)

    def get_reward_info(self) -> Tree:
        return {"x": self._x} | (
            {"distance": self.limit - abs(self._x)} if self.has_distance else {}
        )


class _SeededWalk(_Walk):
    def closed_loop_step(self, action: Floats) -> Floats:
        return super().closed_loop_step(np.where(action % 2, 1.0, -1.0))

    def get_reward_info(self) -> Tree:
        return super().get_reward_info() | {"log_probability": np.log(0.5)}


def _walk(simulator: _Walk | None = None, **changes: Any) -> Problem:
    return Problem(simulator or _Walk(), Gaussian(1.0), _HORIZON, Gaussian(0.5)).replace(**changes)


class _Cut(BaseException):
    """Stops a search as a crash would."""


class SolverContract:
    """Each test returns its complaint, if it has one."""

    def __init__(self, kind: type[Solver], settings: Settings) -> None:
        self._kind, self._settings = kind, settings
        self._options = kind.Options.read(settings.solver_options, f"{settings.solver} option")

    def report(self) -> CheckReport:
        searching = (
            self._searching,
            "Run at least one episode in each iteration, as finite normals of shape (n, "
            "space.size), and let evaluate's exception pass when the budget runs out.",
        )
        others = {
            "repeating": (
                self._repeating,
                "Take all randomness from rng, and keep no state in the class.",
            ),
            "resuming": (
                self._resuming,
                "Name every attribute that changes in saved, or return it from get_state, as "
                "arrays, numbers, text, lists, and dictionaries with text for keys.",
            ),
            "rough problems": (
                self._rough,
                "Expect NaN for the measures of an error, and for the distance if there is "
                "none. Episodes.ranking() allows for both.",
            ),
            "units": (self._units, "Work in normals, and compare distances only with each other."),
            "hints": (self._hints, "Use what start_from is given, or do not define it."),
        }
        return CheckReport(defects_of({"searching": searching}) or defects_of(others), [])

    def _create(
        self,
        problem: Problem,
        settings: Settings,
        folder: Path | None = None,
        hints: Tree | None = None,
    ) -> Store:
        state = search_state(SearchRound.of(settings, problem.horizon))
        return create_run(
            folder, describe(locate(problem), with_identity=False), settings, state, hints
        )

    def _go_on(
        self,
        problem: Problem,
        store: Store,
        on_progress: Callable[[Progress], None] | None = None,
        workers: int = 0,
        takes_hints: bool = True,
    ) -> Result:
        solver = self._kind(problem, self._options, self._settings.seed)
        if not takes_hints:  # the first call alone, since a solver may make its own later
            vars(solver)["start_from"] = lambda *_: vars(solver).pop("start_from")
        settings = Settings.changed(read_result(store).settings, {"workers": workers})
        Run(store, settings, on_progress, checkpoint_seconds=0).perform(Search(problem, solver))
        return read_result(store)

    def _search(
        self,
        problem: Problem,
        hints: Tree | None = None,
        takes_hints: bool = True,
        settings: Settings | None = None,
    ) -> Result:
        with self._create(problem, settings or self._settings, hints=hints) as store:
            return self._go_on(problem, store, takes_hints=takes_hints)

    def _searching(self) -> str | None:
        result = self._search(_walk(_Walk(limit=3)))
        if not result.failures:
            return (
                f"it found no failure in {result.episodes:,} episodes, where one in four fails "
                "by chance"
            )
        return None

    def _repeating(self) -> str | None:
        return _difference(
            self._search(_walk()), self._search(_walk()), "a second search with the same seed"
        )

    def _resuming(self) -> str | None:
        problem = _walk(_Walk(error_share=0.01))
        settings = self._settings
        while (
            len((whole := self._search(problem, settings=settings)).progress) < _FEWEST_ITERATIONS
        ):
            if whole.episodes > _MOST_EPISODES:
                return (
                    f"it cannot be tested, since {whole.episodes:,} episodes make too few "
                    "iterations"
                )
            settings = settings.model_copy(update={"episodes": 4 * whole.episodes})

        def cut_at(share: float) -> Callable[[Progress], None]:
            def on_progress(progress: Progress) -> None:
                if progress.fraction > share:
                    raise _Cut

            return on_progress

        with (
            tempfile.TemporaryDirectory() as folder,
            self._create(problem, settings, Path(folder)) as store,
        ):
            for share in (0.35, 0.7):
                with contextlib.suppress(_Cut):
                    self._go_on(problem, store, cut_at(share))
            resumed = self._go_on(problem, store, workers=1)
            return _difference(whole, resumed, "a search that was stopped and resumed")

    def _rough(self) -> str | None:
        mixed = {
            "a": Gaussian(1.0, low=-1, high=2),
            "b": Uniform(0, 1),
            "c": Categorical([0, 1]),
            "d": 3,
        }
        problems = {
            "errors": _walk(_Walk(error_share=0.1)),
            "no distance": _walk(_Walk(has_distance=False)),
            "no failure": _walk(_Walk(limit=1e9)),
            "only failures": _walk(_Walk(limit=0)),
            "most episodes ruled out": _walk(
                validity=lambda s_0, actions, trace: bool(actions[0, 0] > 0.5)
            ),
            "one input": _walk(_Walk(limit=2), horizon=1, initial_state=[0.0]),
            "bounded and discrete channels": _walk(disturbance=mixed),
        }
        if self._kind.accepts_seeds:
            problems["seeds"] = _walk(_SeededWalk(), disturbance=Seeds(), reward=None)
        for name, problem in problems.items():
            if isinstance(fault := or_fault(partial(self._search, problem)), Fault):
                return f"on a problem with {name}: {fault.message}\n{fault.traceback}".rstrip()
        return None

    def _units(self) -> str | None:
        unit = 2.0**-20  # which rounds nothing
        plain = self._search(_walk(initial_state=[0.0]))
        small = self._search(
            _walk(_Walk(5 * unit), disturbance=Gaussian(unit), initial_state=[0.0])
        )
        return _difference(plain, small, "the same problem in smaller units")

    def _hints(self) -> str | None:
        if self._kind.start_from is Solver.start_from:
            return None
        hints = {"initial_states": np.zeros((1, 1)), "actions": np.full((1, _HORIZON, 1), 2.5)}
        told, untold = (self._search(_walk(_Walk(limit=14)), hints, each) for each in (True, False))
        return None if _difference(told, untold, "") else "a failure from --from changes nothing"


def _difference(one: Result, other: Result, what: str) -> str | None:
    ours, theirs = one.history.surprises, other.history.surprises
    shared = min(len(ours), len(theirs))
    is_same = np.isclose(ours[:shared], theirs[:shared], 1e-6, 1e-9, equal_nan=True)
    if is_same.all() and len(ours) == len(theirs):
        return None
    return f"{what} runs other episodes, from number {np.append(is_same, False).argmin():,} on"
