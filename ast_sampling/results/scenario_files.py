"""What a run on a scenario file needs from that file, through the plug-in that reads it."""

import logging
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.signals import Signals
from ..problems.formats import format_of
from .run_data import Failure, RunData

logger = logging.getLogger(__name__)


def scenario_file(result: RunData) -> Path | None:
    settings = result.problem["simulator"]
    named = settings.get("file") if isinstance(settings, dict) else None
    file = result.problem.get("paths", {}).get(str(named))
    return Path(file) if file and format_of(file) else None


def failures_in_scenario(result: RunData) -> Any:
    """The plug-in's `Failures`. None unless the run was of the plug-in's own simulator."""
    if (file := scenario_file(result)) is None:
        return None
    failures = format_of(file).Failures
    return failures(result, file) if failures.can_write(result) else None


def signals_in(result: RunData, failure: Failure) -> Signals | None:
    """A scenario's parameters may choose its road and its vehicles. None if that cannot be told."""
    if not result.problem["initial_state"]["searched"]:
        return result.signals
    try:
        failures = failures_in_scenario(result)
        return result.signals if failures is None else failures.signals_of(failure)
    except InputError as error:
        logger.debug("The scenario cannot be read: %s", error)
        return None
