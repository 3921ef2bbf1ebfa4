"""The parameters that several commands have."""

import os
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

from ..core.flags import Argument, Flag
from ..engine.driver.tally import Progress
from ..problems.loading import ProblemLike

_PROBLEM = "a built-in name, a .toml or .xosc file, file.py:name or module:name"

Location: TypeAlias = str | os.PathLike[str]
OnProgress: TypeAlias = Callable[[Progress], None] | None
ProblemArgument: TypeAlias = Annotated[ProblemLike, Argument("PROBLEM", _PROBLEM)]
OtherProblem: TypeAlias = Annotated[
    ProblemLike | None, Flag("PROBLEM", f"use this problem: {_PROBLEM}")
]
Controller: TypeAlias = Annotated[
    Any, Flag("CONTROLLER", "what drives a scenario's ego: file.py:Name, an .fmu, or a command")
]
Avoidable: TypeAlias = Annotated[
    bool, Flag(None, "rule out the collisions that a careful and competent driver has too")
]
RunFolder: TypeAlias = Annotated[Location, Argument("DIR", "a run's folder")]
StudyFolder: TypeAlias = Annotated[Location, Argument("DIR", "a study's folder")]
NewFolder: TypeAlias = Annotated[
    Location | None, Flag("DIR", "where to save the run (default: a new folder in ./runs)")
]
StartFrom: TypeAlias = Annotated[
    Location | None,
    Flag("DIR", "start from an earlier run's failures, or else its closest survivors", "from"),
]
