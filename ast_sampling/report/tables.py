"""A run's failures as CSV, JSON and NPZ, with every value exact. See docs/reports.md."""

import csv
import itertools
import json
from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array, Tree, leaves, stack_trees
from ..core.rows import as_logged, rows_per_step_of
from ..core.signals import flat_signals
from ..results.channels import Channel
from ..results.result import Result
from ..results.run_data import Failure
from ..results.store import strict
from .text import spreadsheet_text, xml_text

_MEASURES = {
    "episode": int,
    "verified": bool,
    "surprise": float,
    "log_likelihood": float,
    "return": float,
    "failure_index": int,
}


def write_csv(result: Result, file: Path) -> None:
    """One row for each step of each failure, or for each row that its simulator logged."""
    traces = [_trace_columns(failure) for failure in result.best_failures]
    signals = list(dict.fromkeys(name for trace in traces for name in trace))
    header = ["problem", "rank", *_MEASURES, "violated", "step", "time"]
    header += [f"initial_state.{name}" for name in result.problem["initial_state"]["names"]]
    header += [f"action.{name}" for name in result.problem["disturbance"]["names"]]
    header += [f"trace.{name}" for name in signals]
    name, time_step = result.problem["name"], result.signals.time_step
    levels = [each.levels for each in _channels(result)]
    with file.open("w", newline="", encoding="utf-8", errors="backslashreplace") as stream:
        writer = csv.writer(stream)
        writer.writerow(header)
        for rank, (failure, trace) in enumerate(zip(result.best_failures, traces, strict=True), 1):
            same = [name, rank, *_measures(failure).values(), ", ".join(failure.violated)]
            columns = [trace.get(signal, ()) for signal in signals]
            finer = rows_per_step_of(failure.trace)
            rates = [finer.get(signal.partition("[")[0], 1) for signal in signals]
            parts = sorted({Fraction(k, rate) for rate in {1, *rates} for k in range(1, rate + 1)})
            for (step, action), part in itertools.product(enumerate(failure.actions), parts):
                row = [*same, step, time_step and round((step + part) * time_step, 12)]
                values = [*failure.initial_state.tolist(), *action.tolist()]
                row += [own.get(it) or it for own, it in zip(levels, values, strict=True)]
                row += [
                    _at(column, (step + part) * rate)
                    for column, rate in zip(columns, rates, strict=True)
                ]
                writer.writerow(map(cell, row))


def _at(column: Any, rows: Fraction) -> Any:
    """The value after that many rows, or a blank between two."""
    return column[int(rows) - 1].item() if rows.denominator == 1 and rows <= len(column) else ""


def cell(value: Any) -> Any:
    """NaN is a blank."""
    return "" if value != value else spreadsheet_text(value)


def write_json(result: Result, file: Path, about: Tree | None = None) -> None:
    failures = (each.to_dict() | {"trace": each.trace} for each in result.best_failures)
    head = (about or {}) | labels_of(result) | {"signals": result.signals.to_record()}
    names = {
        it.name: list(it.levels.values()) for it in _channels(result) if any(it.levels.values())
    }
    write_record(file, head | ({"categories": names} if names else {}), "failures", failures)


def write_record(file: Path, head: Tree, name: str, episodes: Iterable[Tree]) -> None:
    """`head` as JSON, and last a list, one episode at a time: as text, each may be very large."""
    with file.open("w", encoding="utf-8") as stream:
        stream.write(json.dumps(strict(head | {name: []}), allow_nan=False).removesuffix("]}"))
        for number, episode in enumerate(episodes):
            stream.write(", " * (number > 0) + json.dumps(strict(episode), allow_nan=False))
        stream.write("]}\n")


def write_npz(result: Result, file: Path) -> None:
    """One row for each failure. Beyond its `failure_index`, its steps are blank."""
    failures, problem = result.best_failures, result.problem
    measures = [_measures(failure) for failure in failures]
    arrays: dict[str, Any] = labels_of(result) | {"time_step": result.signals.time_step or np.nan}
    arrays |= {name: np.array([m[name] for m in measures], of) for name, of in _MEASURES.items()}
    arrays |= {
        "initial_state": np.empty((0, len(problem["initial_state"]["names"]))),
        "actions": np.empty((0, 0, len(problem["disturbance"]["names"]))),
    }
    episodes = [
        {"initial_state": each.initial_state, "actions": each.actions, "trace": each.trace}
        for each in failures
    ]
    arrays |= {xml_text(name): values for name, values in leaves(stack_trees(episodes))}
    with file.open("wb") as stream:  # given a name, NumPy would add a suffix to it
        np.savez_compressed(stream, **arrays)


def _channels(result: Result) -> list[Channel]:
    laws = result.problem["initial_state"], result.problem["disturbance"]
    return [Channel(law, column) for law in laws for column in range(len(law["names"]))]


def labels_of(result: Result) -> dict[str, Any]:
    problem = result.problem
    return {
        "problem": problem["name"],
        "horizon": problem["horizon"],
        "time_step": result.signals.time_step,
        "channels": problem["disturbance"]["names"],
        "units": problem["disturbance"]["units"],
        "initial_state_names": problem["initial_state"]["names"],
    }


def _measures(failure: Failure) -> dict[str, Any]:
    return {name: getattr(failure, "return_" if name == "return" else name) for name in _MEASURES}


def _trace_columns(failure: Failure) -> dict[str, Array]:
    trace = as_logged(failure.trace)
    labels = {
        name: values
        for name, values in leaves(trace)
        if values.dtype.kind == "U" and values.ndim == 1
    }
    return flat_signals(trace) | labels
