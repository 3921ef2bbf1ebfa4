"""What an exported failure keeps in its parameters, for whoever puts a controller in its loop."""

from collections.abc import Mapping

import numpy as np

from ast_sampling import InputError

from .document import Value, as_number, as_text

REPLAY_EGO = "AST_ReplayEgo"
"""While it is true, the ego follows its recorded path. A simulator that drives it sets it false."""
USE_ERRORS = "AST_PerceptionErrors"
TIME_STEP = "AST_TimeStep"
_PREFIX = "AST_Recorded_"


def is_recording(name: str) -> bool:
    return name in (REPLAY_EGO, USE_ERRORS, TIME_STEP) or name.startswith(_PREFIX)


def error_parameters(errors: Mapping[str, np.ndarray], time_step: float) -> dict[str, Value]:
    """Each perception channel's value at each step, as text. The standard has no place for them."""
    series = {
        _PREFIX + name: " ".join(map(as_text, each.tolist())) for name, each in errors.items()
    }
    return {USE_ERRORS: True, TIME_STEP: time_step, **series} if series else {}


def recorded_errors(values: Mapping[str, Value], time_step: float) -> dict[str, list[float]]:
    """From a scenario's parameters, each channel's value at each step of this length."""
    if values.get(USE_ERRORS) is not True:
        return {}
    errors, recorded_step = {}, as_number(values.get(TIME_STEP, 0.0)) or 0.0
    for name, text in values.items():
        if name.startswith(_PREFIX):
            series = [x for x in map(as_number, str(text).split()) if x is not None]
            if len(series) != len(str(text).split()) or recorded_step <= 0:
                raise InputError(f"the parameter {name} must list numbers, one each {TIME_STEP}")
            steps = np.arange(0, len(series) - 1e-6, time_step / recorded_step) + 1e-6
            errors[name.removeprefix(_PREFIX)] = [series[int(step)] for step in steps]
    return errors
