"""Notices workers that test another system than the one in the user's own process.

Modules' settings are carried to the workers. This is for what Python cannot see, such as a variable
inside a C library: a fork of the driver has that too, and runs an episode to compare.
"""

import numpy as np

from ...core.errors import InputError
from ...policies.base import Inputs
from ..jobs import Fresh
from .comparing import mismatches
from .evaluator import Evaluator

_CONFIRMATIONS = 5  # so that a simulator that is flaky half the time is accused once in 1,000


class AnotherSystem(InputError):
    def __init__(self, difference: str) -> None:
        super().__init__(
            "the workers test another system than the one that this process set up: for the same "
            f"inputs, {difference}. Some state cannot be sent to them, such as a variable in a "
            "compiled library, or a patch to NumPy or the standard library. Give Problem a "
            "function that sets it and then builds the simulator, or use workers=0"
        )
        self.difference = difference


def refuse_another_system(evaluate: Evaluator, inputs: Inputs | None = None) -> None:
    """Runs one episode in turn here and in a new worker, while they disagree in one way."""
    if inputs is None:
        normals = np.random.default_rng(0).standard_normal((1, evaluate.space.size))
        inputs = Inputs(*evaluate.space.from_normal(normals))
    first = None
    for turn in range(_CONFIRMATIONS):
        if (here := evaluate.aside(inputs, Fresh("script", reseed=turn))) is None:
            return
        there = evaluate.aside(inputs, Fresh("process", reseed=_CONFIRMATIONS + turn))
        if there is None or here["error"] or not (found := mismatches(here, there)):
            return
        first = first or (here, there)
        if mismatches(here, first[0]) or mismatches(there, first[1]):
            return  # it is noise
    raise AnotherSystem(found[0].words)
