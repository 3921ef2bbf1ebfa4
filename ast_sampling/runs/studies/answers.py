"""Judges an answer as a worker judges what its own simulator returns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...core.arrays import Floats, as_tree, map_tree
from ...core.errors import InputError, InvalidResult
from ...core.faults import Fault
from ...core.problem import Problem
from ...core.reader import read_episode
from ...core.reward import parts_of
from ...core.signals import Signals
from ...core.simulated import Record, Simulated
from ...core.simulator import ASTSimulator
from ...engine.jobs import BatchSettings, Piece
from ...engine.worker.state import Worker
from ...policies.base import Inputs
from .requests import Request


class Elsewhere(ASTSimulator):
    """Stands for the simulator in a worker that only draws and judges episodes."""

    def __init__(self, signals: Signals) -> None:
        self.signals = signals

    def describe_signals(self) -> Signals:
        return self.signals

    def simulate(self, actions: Floats, s_0: Floats) -> tuple[int, Any]:
        raise InputError("a study's episodes run elsewhere")


def run_elsewhere(problem: Problem, signals: Signals) -> Problem:
    for _, part in parts_of(problem.reward):
        if part.needs_step_info:
            raise InputError(
                f"the reward {type(part).__name__} needs the simulator's info at every step, and "
                "a study is told of whole episodes. Have it read the trace, with needs_signals"
            )
    return problem.replace(simulator=Elsewhere(signals))


def judge(
    worker: Worker,
    requests: Sequence[Request],
    outcomes: Sequence[Record | Fault],
    first: int,
    settings: BatchSettings,
) -> Piece:
    """The finished piece for episodes numbered from `first`."""
    inputs = Inputs(
        np.array([each.initial_state for each in requests]),
        np.array([each.actions for each in requests]),
    )
    simulated = Simulated.of_records(outcomes, worker.space.horizon)
    return worker.finish(inputs, simulated, first, settings)


def read_answer(
    worker: Worker, request: Request, failure_index: Any, distance: Any, trace: Any, info: Any
) -> Record:
    """Whatever would make an error of a simulator's episode is refused here, to be told again."""
    if failure_index is None:
        raise refusal(request, "it has no failure_index, which is -1 if nothing failed")
    if not isinstance(info, Mapping | None):
        raise refusal(request, f"info must be a mapping, not {info!r:.80}")
    info = {**(info or {}), **({} if distance is None else {"distance": distance})}
    try:
        horizon, layout = worker.space.horizon, worker.monitor.layout
        record = read_episode((failure_index, trace), info, horizon, layout)
        if record.misfits and not record.rows:  # it cannot be this episode's trace
            raise InvalidResult(next(iter(record.complaints().values())))
        record = replace(record, info=map_tree(lambda each: each[()], as_tree(record.info)))
        if errors := judge(worker, [request], [record], 0, BatchSettings()).paths.errors:
            raise InvalidResult(errors[0].message)
    except InvalidResult as error:
        raise refusal(request, str(error)) from None
    return record


def read_error(request: Request, error: Any) -> Fault:
    if isinstance(error, BaseException):
        return Fault.of(error)
    if not (isinstance(error, str) and error.strip()):
        raise refusal(request, f"an error must say what went wrong, not {error!r:.80}")
    return Fault("exception", error.strip())


def refusal(request: Request, cause: str) -> InputError:
    return InputError(
        f"the answer to request {request.id} is refused: {cause}. The request stays open, for a "
        "corrected answer or an error"
    )
