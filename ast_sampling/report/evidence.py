"""The runs behind one page: a search, a map and an estimate of one problem, and a baseline."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..campaigns.result import is_campaign
from ..core.errors import InputError
from ..problems.changes import differences
from ..results.boundary import Boundary
from ..results.comparison.difference import TOLERANCE, Difference, compare_scenarios
from ..results.comparison.sides import Estimated, Found, Side, read_found, run_of
from ..results.explanation import Explanation, open_explanation
from ..results.result import Result
from ..results.store import KINDS
from .estimates import EstimateView
from .maps import MapView
from .modes import ModeView, modes_of

_MOST_DIFFERENCES = 5  # that a refusal lists


@dataclass(frozen=True)
class Evidence:
    """It has at least one of `search`, `map` and `estimate`.

    Attributes:
        runs: Theirs, in that order.
        baseline: Earlier runs, and `change` what became of the problem since.
    """

    search: Result | None
    map: MapView | None
    estimate: EstimateView | None
    runs: list[Result]
    baseline: list[Result]
    change: Difference | None

    @property
    def run(self) -> Result:
        """The one that describes the problem."""
        return self.runs[0]

    @property
    def failing(self) -> Result | None:
        """The one whose failures are shown. A map keeps none."""
        return next((run for run in self.runs if run.best), None)

    @cached_property
    def explanation(self) -> Explanation | None:
        return open_explanation(self.failing) if self.failing else None

    @cached_property
    def modes(self) -> list[ModeView]:
        return modes_of(self.failing, self.explanation) if self.failing else []

    @property
    def lead(self) -> str:
        """The kind of run that opens the page. One that met no failure never hides one that did."""
        failed = [run.kind for run in self.runs if run.best or run.failures]
        failed += ["boundary"] * bool(self.map and self.map.found.design.failed.any())
        return failed[0] if failed else self.run.kind


def gather(folders: Sequence[Path], baseline: Sequence[Path]) -> Evidence:
    found, earlier = _of_one_problem(folders), _of_one_problem(baseline)
    runs, change = _runs(found), None
    if earlier:
        name = runs[0].problem["name"]
        sides = {name: Side.of(earlier)}, {name: Side.of(found)}
        (change,) = compare_scenarios(*sides, TOLERANCE).scenarios
    estimates = (EstimateView(it.estimate, runs[-1]) for it in found if isinstance(it, Estimated))
    return Evidence(
        next((each for each in found if isinstance(each, Result)), None),
        next((MapView(each) for each in found if isinstance(each, Boundary)), None),
        next(estimates, None),
        runs,
        _runs(earlier),
        change,
    )


def _runs(found: Iterable[Found]) -> list[Result]:
    return [run_of(each) for each in found]


def _of_one_problem(folders: Sequence[Path]) -> list[Found]:
    """In the order of `Evidence.runs`."""
    by_kind: dict[str, Found] = {}
    for folder in folders:
        if is_campaign(folder):
            raise InputError(
                f"{folder} is a campaign, which has a page to itself. Give the folders of its "
                "jobs, or set two campaigns side by side with compare"
            )
        if folder.is_file():
            raise InputError(
                f"{folder} is a file, and not a run folder. A fitted law need not be given: its "
                "fit is stored with each run"
            )
        run = run_of(found := read_found(folder))
        if run.kind in by_kind:
            raise InputError(
                f"{run_of(by_kind[run.kind]).folder} and {folder} each hold {KINDS[run.kind]}, and "
                "a page shows one. To show what changed, give the earlier as the baseline"
            )
        for other in _runs(by_kind.values()):
            _refuse_another_problem(other, run)
        by_kind[run.kind] = found
    return [by_kind[kind] for kind in ("search", "boundary", "estimate") if kind in by_kind]


def _refuse_another_problem(one: Result, other: Result) -> None:
    for old, new in ((one, other), (other, one)):
        # A reward steers a search, and has no bearing on what fails.
        problem = new.problem | {"reward": old.problem["reward"]}
        lines = differences(old.problem, problem, old.loaded, new.loaded)
        if lines := [line for line in lines if not line.startswith("reward")]:
            raise InputError(
                f"{old.folder} and {new.folder} are not of the same problem, so one page cannot "
                f"speak for both: {'; '.join(lines[:_MOST_DIFFERENCES])}. Run them on one problem, "
                "or give the earlier as the baseline"
            )
