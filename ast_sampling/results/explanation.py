"""A run's modes of failure and their causes, as stored with it. Nothing here simulates."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..analysis.intervals import FailingInterval
from ..analysis.modes import group, signature
from ..core.arrays import Floats, Tree
from ..core.wording import counted
from .causes import Cause, standing, where_it_holds
from .folders import reading
from .result import EXPLANATION, Result, read_result
from .run_data import Failure, departures
from .store import Store, record_of, strict

ONE_EPISODE = (
    "A sentence tells of one episode that was run, with every other input undisturbed. It names no "
    "region unless it says so, and values near its own may not fail."
)
_BETWEEN = ' (This is one episode: "between" gives its least and greatest value, and no region.)'


@dataclass(frozen=True, eq=False)
class Mode:
    """One way to fail.

    Attributes:
        failure: Its best member, which under the default reward is the most likely.
        simplified: A failure that is undisturbed but for `causes`.
        members: The `episode` of each of the run's kept failures that fails this way. There are
            none if only `explain` met it.
        is_minimal: Whether simplifying ran to its end, and not out of budget.
        intervals: For each parameter of the initial state, the values at which `simplified` still
            fails, with its other inputs held.
        standing: In words, where a problem has ranges: what `failure` needs, and how bad it is.
    """

    failure: Failure
    simplified: Failure
    causes: list[Cause]
    sentence: str
    members: list[int]
    is_minimal: bool
    intervals: list[FailingInterval] = field(default_factory=list)
    standing: str = ""

    def to_dict(self) -> dict[str, Any]:
        return strict(record_of(self) | _nested(self, Failure.to_dict))


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """A run's modes, the best first. `str(explanation)` says them in plain words.

    Attributes:
        steps, budget: The simulator steps that explaining took, and the most that it could.
        errors: How many of its episodes ended in an error.
        unreproduced: The kept failures that did not fail again, by episode. They are in no mode.
        notes: What a reader must know about the limits of this answer.
        run: The run that it explains.
    """

    modes: list[Mode]
    steps: int
    budget: int
    seed: int = 0
    errors: int = 0
    unreproduced: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    run: Result | None = None

    @property
    def shown_modes(self) -> list[Mode]:
        """As a reader gets them: first that of the run's best failure, which stands for it."""
        best, modes = self.run and self.run.best, list[Mode]()
        for mode in self.modes:
            if " is between " in mode.sentence:  # as release 0.1 stored it
                mode = replace(mode, sentence=mode.sentence + _BETWEEN)
            if self.run and best and best.episode in mode.members:
                words = standing(best, self.run, mode.simplified)
                modes.insert(0, replace(mode, failure=best, standing=words))
            else:
                modes.append(mode)
        return modes

    @property
    def caveats(self) -> list[str]:
        """The `notes`, after how to read a sentence."""
        return [ONE_EPISODE] * any(mode.causes for mode in self.modes) + self.notes

    @property
    def exit_status(self) -> int:
        """0, or 3 if errors left nothing to explain."""
        return 3 if self.errors and not self.modes else 0

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        best = self.run and self.run.best
        modes = [mode.to_dict() for mode in self.modes]
        return _record(self) | {"modes": modes, "best_episode": best and best.episode}

    def paragraphs(self) -> list[str]:
        """One for each of `shown_modes`."""
        best = self.run and self.run.best
        return [
            f"{number}. {_paragraph(mode, mode.failure is best)}"
            for number, mode in enumerate(self.shown_modes, 1)
        ]

    def __str__(self) -> str:
        paragraphs = self.paragraphs()
        found = counted(len(self.modes), "mode") if self.modes else "no mode"
        paragraphs.insert(0, f"Found {found} of failure.")
        cost = f"Explaining took {counted(self.steps, 'step')} of a budget of {self.budget:,}."
        return "\n\n".join([*paragraphs, "\n".join([*self.caveats, cost])])

    def __repr__(self) -> str:
        return f"<Explanation: {counted(len(self.modes), 'mode')}, {counted(self.steps, 'step')}>"


def _record(explanation: Explanation) -> Tree:
    return {name: each for name, each in record_of(explanation).items() if name != "run"}


def _paragraph(mode: Mode, holds_the_best: bool) -> str:
    best, simplified = mode.failure, mode.simplified
    if mode.standing:
        facts = mode.standing
    elif best.surprise is None:
        facts = f"Log-likelihood {best.log_likelihood:.5g}."
    else:
        surprise, simple = f"{best.surprise:.4g}", f"{simplified.surprise:.4g}"
        facts = f"Surprise {surprise}{'' if simple == surprise else f' ({simple} as simplified)'}."
    if mode.members:
        facts += f" It covers {len(mode.members):,} of the kept failures"
        facts += f", with the run's best, episode {best.episode}." if holds_the_best else "."
    else:
        facts += " The run kept no failure like it."
    if simplified.recurrences < simplified.replays:
        facts += (
            f" It failed again in only {simplified.recurrences} of {simplified.replays} replays."
        )
    if not mode.is_minimal:
        facts += " NOT fully simplified."
    if mode.intervals and not mode.standing:  # or the sentence has them
        facts += f"\n   {' '.join(where_it_holds(mode.intervals))}"
    return f"{mode.sentence}\n   {facts}"


def _nested(mode: Mode, convert: Any) -> Tree:
    return {
        "failure": convert(mode.failure),
        "simplified": convert(mode.simplified),
        "causes": [record_of(cause) for cause in mode.causes],
        "intervals": [record_of(each) for each in mode.intervals],
    }


def progress_mark(result: Result) -> list[int]:
    """What changes when a run goes on."""
    return [result.steps, result.episodes, *(each.episode for each in result.best_failures)]


def save_explanation(store: Store, result: Result, explanation: Explanation) -> None:
    modes = [record_of(mode) | _nested(mode, record_of) for mode in explanation.modes]
    record = _record(explanation) | {"modes": modes, "extent": progress_mark(result)}
    store.write({"run": {EXPLANATION: record}})


def open_explanation(folder: str | os.PathLike[str]) -> Explanation | None:
    """What `explain` stored in `folder`. None if it never ran, or the run has gone on since.

        print(open_explanation("runs/first"))

    Args:
        folder: A run's. This runs no code from it, and needs no simulator.
    """
    with Store.open(folder) as store, reading(store.folder):
        record = store.read("run")[0].get(EXPLANATION)
        if record is None or record.pop("extent") != progress_mark(run := read_result(store)):
            return None
        modes = [_read_mode(each) for each in record["modes"]]
        return Explanation(**record | {"modes": modes, "run": run})


def _read_mode(record: Tree) -> Mode:
    nested: Tree = {name: Failure(**record[name]) for name in ("failure", "simplified")}
    nested["causes"] = [Cause(**each) for each in record["causes"]]
    nested["intervals"] = [FailingInterval(**each) for each in record.get("intervals", ())]
    return Mode(**record | nested)


def signature_of(failure: Failure, problem: Tree) -> Floats:
    """A failure's `signature` under a run's `problem`. Without a mode, all share one."""
    law = problem["disturbance"]
    initial = departures(failure.initial_state, problem["initial_state"])
    return signature(initial * law["has_mode"], departures(failure.actions, law))


def group_failures(failures: Sequence[Failure], problem: Tree) -> list[list[Failure]]:
    """`failures`, which come best first, as modes. `problem` is their run's `Result.problem`.

    This goes by their inputs as they are, so it is rougher than `explain`.
    """
    signatures = [signature_of(each, problem) for each in failures]
    modes = group(signatures, [tuple(each.violated) for each in failures])
    return [[failures[position] for position in mode] for mode in modes]
