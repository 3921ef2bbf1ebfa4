"""Finds a log's columns among a law's channels."""

from dataclasses import replace

import numpy as np

from ..core.disturbances.base import Disturbance
from ..core.disturbances.categorical import by_name
from ..core.disturbances.logged import is_same_step
from ..core.errors import InputError
from .headings import common_unit
from .log import Log


def names_for(log: Log, law: Disturbance) -> list[str]:
    """The law's channels by their own names, or else by those of the log that they came from."""
    if set(log.names) <= set(law.names):
        return list(law.names)
    return [it.name if it else name for name, it in zip(law.names, law.logged(), strict=True)]


def matched(log: Log, law: Disturbance) -> tuple[Log, list[int]]:
    """The log in the law's order and with its numbers for categories, and the channels it gives."""
    names, levels = names_for(log, law), law.levels()
    if all(names.count(name) == 1 for name in log.names):
        channels = sorted(map(names.index, log.names))
        log = log.channels([log.names.index(names[each]) for each in channels])
    elif law.size == len(log.names) and (law.size == 1 or not law.is_named):
        channels = list(range(law.size))
    else:
        raise InputError(
            f"the log's columns ({', '.join(log.names)}) must each be one of the channels "
            f"({', '.join(law.names)}). Name a column as in CHANNEL=COLUMN"
        )
    for name, unit, channel in zip(log.names, log.units, channels, strict=True):
        common_unit(unit, law.units[channel], f"{name!r} in the log, beside its law,")
    values, categories = log.values.copy(), {}
    for own, old in log.categories.items():
        new = levels[channels[own]]
        if lacking := sorted(set(old) - set(new.values())):
            raise InputError(f"in the log {log.names[own]} is {lacking[0]!r}, which the law lacks")
        values[:, own] = by_name(values[:, own], dict(enumerate(old)), new, np.nan)
        categories[own] = tuple(map(str, new.values()))
    for each in filter(None, (law.logged()[channel] for channel in channels)):
        if not is_same_step(each.time_step, log.time_step):
            raise InputError(
                f"the law was fitted at a time step of {each.time_step:g} s. Give that time_step"
            )
    return replace(log, values=values, categories=categories), channels
