"""Takes the signals that formulas read from simulated episodes, with every row of each."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..arrays import Floats, Ints, as_tree
from ..errors import InvalidResult
from ..faults import Fault, or_fault
from ..rows import EVERY_ROW
from ..signals import flat_signals
from ..simulated import Simulated


def signals_by_rate(
    names: Sequence[str], simulated: Simulated
) -> Iterator[tuple[int, Ints, dict[str, Floats]]]:
    """One formula's rows a step, the episodes that have that many, and their signals.

    Each is (episodes, rows), up to the longest episode's end. To lack one is an error.
    """
    _reject_misfits(names, simulated)
    steps, episodes = simulated.lengths.max(), np.arange(len(simulated))
    if simulated.is_uniform:
        shape = len(simulated), simulated.horizon
        parts = [{name: _reading(name, simulated.traces, shape) for name in names}]
    else:  # what another episode calls a column must not rename this one's
        parts = [
            {name: _of_one(name, record.trace, steps) for name in names}
            for record in simulated.records
        ]
    for name in names:
        simulated.flag(np.isnan(np.vstack([part[name][:, :, -1] for part in parts])), lacks(name))
    members, chosen = np.split(episodes, len(parts)), defaultdict(list)
    for number, part in enumerate(parts):
        rate = or_fault(partial(common_rate, {name: each.shape[2] for name, each in part.items()}))
        if isinstance(rate, Fault):
            simulated.faults = dict.fromkeys(members[number].tolist(), rate) | simulated.faults
        else:
            chosen[rate].append(number)
    for rate, numbers in chosen.items():
        signals = {name: np.vstack([parts[i][name][:, :steps] for i in numbers]) for name in names}
        rows = {name: each.reshape(len(each), -1) for name, each in signals.items()}
        yield rate, np.concatenate([members[i] for i in numbers]), rows


def common_rate(rates: Mapping[str, int]) -> int:
    """Any guess at a slower signal between its rows could hide a failure, or invent one."""
    if len(set(rates.values())) > 1:
        slow, *_, fast = sorted(rates, key=rates.__getitem__)
        raise InvalidResult(
            f"a formula reads {fast!r}, with {rates[fast]} rows a step, and {slow!r}, with "
            f"{rates[slow]}. Log both at the same rate"
        )
    return max(rates.values(), default=1)


def _reject_misfits(names: Sequence[str], simulated: Simulated) -> None:
    read = {part for name in names for part in (name, name.partition("[")[0])}
    for row in range(len(simulated)) if simulated.has_misfits else ():
        for name, complaint in simulated.complaints(row).items():
            if name in read:
                simulated.faults.setdefault(row, Fault("invalid", complaint))


def _reading(name: str, traces: Mapping[str, Any], shape: tuple[int, ...]) -> Floats:
    """(*shape, rows a step). A step that was cut short keeps its last value."""
    steps = signal_named(name, traces, len(shape))
    every = signal_named(name, traces.get(EVERY_ROW, {}), len(shape) + 1)
    last = (np.full(shape, np.nan) if steps is None else steps)[..., None]
    return last if every is None else np.where(every == every, every, last)


def _of_one(name: str, trace: Mapping[str, Any], steps: int) -> Floats:
    own = _reading(name, trace, (0,))
    return np.concatenate([own, np.full((steps - len(own), own.shape[1]), np.nan)])[None]


def signal_named(name: str, trace: Mapping[str, Any], leading_axes: int) -> Any:
    """One of the trace's `flat_signals`, or None, without the cost of making them all."""
    related = {key: value for key, value in trace.items() if name.startswith(str(key))}
    signal = flat_signals(as_tree(related), leading_axes).get(name)
    return None if signal is None else np.asarray(signal, np.float64)


def lacks(name: str) -> str:
    return f"the trace lacks the signal {name!r}, which a formula reads"
