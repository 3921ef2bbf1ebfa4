"""A problem with a variant's changes, in a form that finds it again from anywhere."""

import copy
import json
import logging
import os
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from ..core.arrays import Tree
from ..core.choices import one_of
from ..core.disturbances.base import Disturbance
from ..core.disturbances.channels import Channels
from ..core.disturbances.constant import Constant
from ..core.errors import InputError
from ..core.problem import Problem
from ..problems.changes import changes_since
from ..problems.controllers import Reference, names_a_file
from ..problems.describe import describe
from ..problems.formats import format_of
from ..problems.loading import Located, ProblemLike, locate
from ..problems.problem_file import ProblemReader
from ..results.folders import reading
from ..results.result import Result

logger = logging.getLogger(__name__)

_OF_A_SIMULATOR = ("simulator", "signals", "version", "files", "source", "code", "identity")
_RECORD, _LOADER = "variant.json", "varied_problem.py"
# Stored runs hold this text, so the names in it must keep working.
_LOADER_SOURCE = f'''"""This run's problem: the one that {_RECORD} names, with its changes."""

from pathlib import Path

from ast_sampling.runs.scenario import Scenario


def problem():
    return Scenario.saved_in(Path(__file__).parent).locate().problem
'''


@dataclass(frozen=True)
class Scenario:
    """One problem in one variant.

    Attributes:
        reference: Names the problem. None for one that exists only in Python.
        folder: What paths in `reference` and `changes` are relative to.
        changes: Keys of a problem file. `initial_values` sets single values of the initial state.
    """

    reference: str | None
    folder: Path
    changes: Tree = field(default_factory=dict)

    @classmethod
    def of_run(cls, run: Result) -> Self:
        if run.folder is not None and (run.folder / _RECORD).is_file():
            return cls.saved_in(run.folder)
        return cls(_reference_from_here(run), Path.cwd())

    @classmethod
    def saved_in(cls, run_folder: Path) -> Self:
        with reading(run_folder):
            record = json.loads((run_folder / _RECORD).read_bytes())
            return cls(record["problem"], Path(record["folder"]), record["changes"])

    def save(self, run_folder: Path) -> Path:
        """Returns a file whose `problem` any command can load."""
        record = {"problem": self.reference, "folder": str(self.folder), "changes": self.changes}
        (run_folder / _RECORD).write_text(json.dumps(record, indent=2))
        (run_folder / _LOADER).write_text(_LOADER_SOURCE)
        return run_folder / _LOADER

    def locate(self, problem: ProblemLike | None = None, *options: Any) -> Located:
        """The changed problem. `problem` stands in for the one that `reference` names."""
        return self.applied_to(locate(problem or self.full_reference(), *options))

    def applied_to(self, found: Located) -> Located:
        if not self.changes:
            return found
        table = copy.deepcopy(self.changes)
        values = table.pop("initial_values", {})
        problem = ProblemReader(self.folder).problem(table | {"base": ""}, lambda _: found.problem)
        return replace(
            found, problem=_with_initial_values(problem, values).replace(name=found.name)
        )

    def relative_to(self, folder: Path) -> "Scenario":
        """With paths that hold wherever `folder` and the problem are moved together."""
        named = Reference.read(self.reference or "").seen_from(self.folder)
        reference = named.problem
        is_module = ":" in reference and not _is_file(reference)
        anchor = self.folder if self.changes or is_module else folder
        if _is_file(reference):
            reference = os.path.relpath(Reference.read(self.full_reference()).problem, anchor)
        named = named.with_files(lambda word: os.path.relpath(word, anchor), self.folder)
        reference = str(replace(named, problem=reference))
        return Scenario(reference or None, Path(os.path.relpath(anchor, folder)), self.changes)

    def full_reference(self) -> str:
        if self.reference is None:
            raise InputError(
                "the problem was made in Python, and cannot be found from here. "
                "Name it with --problem FILE.py:NAME, or pass problem="
            )
        named = Reference.read(self.reference).seen_from(self.folder)
        if _is_file(named.problem):
            file = self.folder / Path(named.problem.replace("\\", "/")).expanduser()
            return str(replace(named, problem=str(file)))
        if ":" in self.reference and str(self.folder) not in sys.path:
            sys.path.append(str(self.folder))
        return str(named)


def _is_file(reference: str) -> bool:
    is_ours = reference.lower().endswith((".toml", ".py")) or ".py:" in reference
    return is_ours or format_of(reference) is not None


def initial_names(problem: Problem) -> list[str]:
    """What each value of the initial state is called: its name, or else its index."""
    law = problem.space.initial
    return list(law.names if law.is_named else map(str, range(law.size)))


def _with_initial_values(problem: Problem, values: Tree) -> Problem:
    law, names = problem.space.initial, initial_names(problem)
    for name, value in values.items():
        index = names.index(one_of("initial value", name, names))
        places = {it: place for place, it in law.levels()[index].items() if it}
        is_named = places and isinstance(value, str)
        law = _fixed(law, index, places[one_of(name, value, places)] if is_named else value)
    return problem.replace(initial_state=law)


def _fixed(law: Disturbance, index: int, value: float) -> Disturbance:
    """`law`, with the channel at `index` held at `value`."""
    if isinstance(law, Channels):
        laws = dict(law.laws)
        for name, part in law.laws.items():
            if 0 <= index < part.size:
                laws[name] = _fixed(part, index, value)
            index -= part.size
        return Channels(laws)
    if law.size > 1 and not isinstance(law, Constant):
        raise InputError(
            "one value of a joint law cannot be fixed; give each value of the initial state a law "
            "of its own, by name"
        )
    return Constant([*law.mode[:index], value, *law.mode[index + 1 :]], field="initial_state")


def stored_reference(run: Result) -> str:
    """What names the run's problem."""
    if run.problem["reference"] is None:
        raise InputError(
            f"the problem of the run in {run.folder} was made in Python, and cannot be found "
            "from here. Name it with --problem FILE.py:NAME, or pass problem="
        )
    if run.folder is not None and (run.folder / _LOADER).is_file():  # wherever it has moved to
        return f"{run.folder / _LOADER}:problem"
    return _reference_from_here(run)


def _reference_from_here(run: Result) -> Any:
    """A run that was moved or copied together with its problem means the copy."""
    reference, home = run.problem["reference"], run.problem.get("run_folder")
    if reference is None or home is None or (folder := run.folder) is None:
        return reference

    def copy_of(file: str) -> str:
        copied = os.path.normpath(folder / os.path.relpath(file, home))
        return copied if names_a_file(copied, folder) else file

    named = Reference.read(reference)
    problem = copy_of(named.problem) if _is_file(named.problem) else named.problem
    words = (copy_of(each) if Path(each).is_absolute() else each for each in named.controller)
    return str(replace(named, problem=problem, controller=tuple(words)))


def locate_unchanged(
    run: Result,
    problem: ProblemLike | None,
    import_timeout: float | None,
    refusal: str,
    is_gate: bool = False,
) -> tuple[Problem, str | None]:
    """The run's problem and its reference now. `refusal` has `{}` for the list of changes."""
    found = locate(problem or stored_reference(run), import_timeout, run.settings["reward"])
    before, now = run.problem, describe(found)
    if before["simulator"] is None and now["simulator"] is not None:
        before = before | {part: now.get(part) for part in _OF_A_SIMULATOR}
        logger.warning("nothing shows that this is the simulator that answered the study")
    certain, possible, files = changes_since(before, run.loaded, now)
    if certain := certain + files * is_gate:
        raise InputError(refusal.format("".join(f"\n  {line}" for line in certain) + "\n"))
    for line in possible:
        logger.warning("this may not be the system that the run began with: %s", line)
    return found.problem, found.reference
