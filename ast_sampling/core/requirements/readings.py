"""Takes the signals that formulas read from simulated episodes, with every row of each."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ..arrays import Floats, Ints, as_tree
from ..faults import Fault
from ..rows import EVERY_ROW
from ..signals import at_every_row, flat_signals
from ..simulated import Simulated

Reading = tuple[Floats, Floats | None]
"""A signal with one row a step, and with all its rows if it has more."""


def signals_by_rate(
    names: Sequence[str], simulated: Simulated, declared: int
) -> Iterator[tuple[int, Ints, dict[str, Floats]]]:
    """The most rows a step among the signals, the episodes that have that many, and their signals.

    Each is (episodes, rows), up to the longest episode's end. To lack one is an error.
    """
    _reject_misfits(names, simulated)
    steps = simulated.lengths.max()
    if simulated.is_uniform:
        shape = len(simulated), simulated.horizon
        each = [{name: _reading(name, simulated.traces, shape) for name in names}]
    else:  # what another episode calls a column must not rename this one's
        each = [
            {name: _of_one(name, record.trace, steps) for name in names}
            for record in simulated.records
        ]
    for name in names:
        simulated.flag(np.isnan(np.vstack([part[name][0] for part in each])), lacks(name))
    rates = np.array([_rate(part, declared) for part in each])
    for rate in np.unique(rates).tolist():
        chosen = np.flatnonzero(rates == rate)
        signals = {
            name: np.vstack([at_every_row(*each[i][name], rate)[:, : steps * rate] for i in chosen])
            for name in names
        }
        yield rate, np.arange(len(simulated)) if simulated.is_uniform else chosen, signals


def _reject_misfits(names: Sequence[str], simulated: Simulated) -> None:
    read = {part for name in names for part in (name, name.partition("[")[0])}
    for row in range(len(simulated)) if simulated.has_misfits else ():
        for name, complaint in simulated.complaints(row).items():
            if name in read:
                simulated.faults.setdefault(row, Fault("invalid", complaint))


def _rate(readings: Mapping[str, Reading], declared: int) -> int:
    return max([declared, *(every.shape[2] for _, every in readings.values() if every is not None)])


def _reading(name: str, traces: Mapping[str, Any], shape: tuple[int, int]) -> Reading:
    steps = signal_named(name, traces, 2)
    every = signal_named(name, traces.get(EVERY_ROW, {}), 3)
    return np.full(shape, np.nan) if steps is None else steps, every


def _of_one(name: str, trace: Mapping[str, Any], steps: int) -> Reading:
    def padded(own: Floats) -> Floats:
        return np.concatenate([own, np.full((steps - len(own), *own.shape[1:]), np.nan)])[None]

    own = signal_named(name, trace, 1)
    every = signal_named(name, trace.get(EVERY_ROW, {}), 2)
    return padded(np.empty(0) if own is None else own), None if every is None else padded(every)


def signal_named(name: str, trace: Mapping[str, Any], leading_axes: int) -> Any:
    """One of the trace's `flat_signals`, or None, without the cost of making them all."""
    related = {key: value for key, value in trace.items() if name.startswith(str(key))}
    signal = flat_signals(as_tree(related), leading_axes).get(name)
    return None if signal is None else np.asarray(signal, np.float64)


def lacks(name: str) -> str:
    return f"the trace lacks the signal {name!r}, which a formula reads"
