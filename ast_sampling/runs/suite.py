"""A run's failures as a text file to commit and replay. docs/formats.md gives the format."""

import json
import os
import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self

import numpy as np
from pydantic import Field, FiniteFloat, model_validator

from ..core.arrays import Tree
from ..core.errors import InputError
from ..core.options import Count, Options
from ..core.problem import Problem
from ..problems.text_files import MAX_FILE_BYTES, read_text
from ..results.result import Result
from .scenario import Scenario

FORMAT_VERSION = 1
_FLAT_LIST = re.compile(r"\[\n((?: +[^\s\[{].*(?<![\[{])\n)+?) *\]")


class _Columns(Options):
    names: list[str]
    is_named: bool
    searched: bool = True
    levels: list[list[tuple[FiniteFloat, str | None]]] | None = None

    @model_validator(mode="after")
    def _check_levels(self) -> Self:
        if self.levels is not None and len(self.levels) != len(self.names):
            raise ValueError("levels needs a list for each name")
        return self


class _Case(Options):
    """A replay works out `surprise` and `violated` afresh."""

    episode: int
    surprise: float | None = None
    violated: list[str] = Field(default_factory=list)
    initial_state: list[FiniteFloat]
    actions: list[list[FiniteFloat]] = Field(min_length=1)


class Suite(Options):
    suite_format: int
    problem: str | None
    folder: str = "."
    variant: dict[str, Any] = Field(default_factory=dict)
    limits: dict[str, float] = Field(default_factory=dict)
    is_noisy: bool = False
    time_step: float | None = None
    rows: dict[str, tuple[Count, bool]] = Field(default_factory=dict)
    disturbance: _Columns
    initial_state: _Columns
    failures: list[_Case]

    @model_validator(mode="after")
    def _check_failures(self) -> Self:
        channels, state = len(self.disturbance.names), len(self.initial_state.names)
        for case in self.failures:
            if len(case.initial_state) != state or set(map(len, case.actions)) != {channels}:
                raise ValueError(
                    f"episode {case.episode} needs {state} values in its initial state, and "
                    f"{channels} in each action"
                )
        if len(self.episodes()) < len(self.failures):
            raise ValueError("two failures have the same episode; give each a number of its own")
        return self

    def scenario(self, file: Path) -> Scenario:
        return Scenario(self.problem, file.resolve().parent / self.folder, self.variant)

    def layout(self) -> Tree:
        """As much of the problem's description as it takes to match its channels."""
        return self.model_dump(include={"disturbance", "initial_state"}, exclude_none=True)

    def episodes(self) -> dict[int, SimpleNamespace]:
        return {
            case.episode: SimpleNamespace(
                initial_state=np.array(case.initial_state),
                actions=np.array(case.actions),
                violated=case.violated,
            )
            for case in self.failures
        }

    def changes(self, problem: Problem) -> list[str]:
        """What the problem may change, and a reader should know of."""
        lines = []
        before, now = self.failures[0].initial_state, problem.space.initial.mode.tolist()
        if not (self.initial_state.searched or problem.space.initial_size) and before != now:
            lines.append(f"the initial state was {before} and is now {now}")
        return lines


def write_suite(result: Result, file: str | os.PathLike[str]) -> None:
    """Write the run's kept failures. The same failures always give the same text."""
    file = Path(file)
    scenario = Scenario.of_run(result).relative_to(file.resolve().parent)
    laws = {
        law: {
            key: value for key, value in result.problem[law].items() if key in _Columns.model_fields
        }
        for law in ("disturbance", "initial_state")
    }
    limits = {name: result.settings.get(name) for name in ("timeout", "startup_timeout")}
    rows = {name: each for name, each in result.rows.items() if each != [1, False]}
    record = {
        "suite_format": FORMAT_VERSION,
        "problem": scenario.reference,
        "folder": str(scenario.folder),
        "variant": scenario.changes,
        "limits": {name: seconds for name, seconds in limits.items() if seconds},
        **({"is_noisy": True} if result.may_not_repeat else {}),
        "time_step": result.signals.time_step,
        **({"rows": rows} if rows else {}),
        **laws,
        "failures": [
            {name: each.to_dict()[name] for name in _Case.model_fields}
            for each in result.best_failures
        ],
    }
    # A line for each step. Python writes the shortest digits that read back as the same number.
    text = _FLAT_LIST.sub(_on_one_line, json.dumps(record, indent=1)) + "\n"
    if len(text) > MAX_FILE_BYTES:
        raise InputError(
            f"the suite would pass the limit of {MAX_FILE_BYTES:,} bytes; search with a lower keep"
        )
    file.write_text(text, encoding="utf-8")


def _on_one_line(items: re.Match[str]) -> str:
    return f"[{' '.join(line.strip() for line in items[1].splitlines())}]"


def read_suite(file: Path) -> Suite:
    try:
        record = json.loads(read_text(file))
        if not isinstance(record, dict) or not isinstance(record.get("suite_format"), int):
            raise InputError("it has no suite_format")
        if record["suite_format"] > FORMAT_VERSION:
            raise InputError("it was written by a newer ast-sampling; upgrade this one")
        return Suite.read(record, "key")
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} cannot be read as a suite: {error}") from None
