"""From a log to the laws that suit it best."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..core.arrays import Tree
from ..core.disturbances.base import Disturbance
from ..core.disturbances.fitted import Fitted
from ..core.disturbances.logged import runs_of, window_means
from ..core.errors import InputError
from .continuous import Form, finalists, try_continuous_laws
from .diagnostics import Diagnosis, diagnose
from .discrete import DiscreteChannel, try_discrete_laws
from .events import try_joint_laws
from .log import Log
from .selection import Candidate, Contest

MOST_CHANNELS, FEWEST_STEPS = 30, 20
_SHORTEST_EPISODE = 100  # steps. A shorter horizon would show too little of the memory


class Learned(NamedTuple):
    """Independent `laws`, and the `candidates` of which the `chosen` gave them."""

    laws: list[Disturbance]
    diagnosis: Diagnosis
    candidates: list[Candidate]
    chosen: list[Candidate]


def learn(log: Log, horizon: int, seed: int, is_gaussian: bool = False) -> Learned:
    """The likeliest law, unless a simpler one misses fewer of the checks.

    Likelihood rewards the next step, and may trade away the long sums that decide failures.
    """
    _check(log)
    # Into episodes, since a law starts afresh in each.
    (own, first), *others = _contests(log.cut(max(horizon, _SHORTEST_EPISODE)), is_gaussian)
    candidates = first.tried + [each for _, contest in others for each in contest.tried]
    rest = [law for part, contest in others for law in contest.best.recipe(part)]
    options: list[Learned] = []
    for finalist in finalists(first):
        laws = finalist.recipe(own) + rest
        diagnosis = diagnose(Fitted(log.names, laws), log, horizon, seed)
        chosen = [finalist, *(contest.best for _, contest in others)]
        options.append(Learned(laws, diagnosis, candidates, chosen))
        if not any(map(diagnosis.misses_of, own.names)):
            break
    return min(options, key=lambda each: len(each.diagnosis.misses))


def _contests(log: Log, is_gaussian: bool) -> Iterator[tuple[Log, Contest]]:
    flags, numbers = (
        np.flatnonzero(np.equal(log.is_discrete, it)).tolist() for it in (True, False)
    )
    categories = [DiscreteChannel(log, log.names[at]) for at in flags]
    if is_gaussian:
        for at in log.categories:
            raise InputError(f"{log.names[at]!r} holds text, which no Gaussian gives")
        (contest := Contest(log)).enter(str(Form()), Form())
        yield log, contest
    elif numbers and log.lengths.max() == 1:
        try_joint_laws(contest := Contest(log), log, categories)
        yield log, contest
    else:
        if numbers:
            try_continuous_laws(contest := Contest(own := log.channels(numbers)))
            yield own, contest
        if flags:
            try_discrete_laws(contest := Contest(own := log.channels(flags)), categories)
            yield own, contest


def _check(log: Log) -> None:
    if len(log.names) > MOST_CHANNELS:
        raise InputError(f"there are {len(log.names)} columns, and the limit is {MOST_CHANNELS}")
    if len(log.values) < FEWEST_STEPS:
        raise InputError(f"the log gives {len(log.values)} steps, and a fit needs {FEWEST_STEPS}")
    for name, values in zip(log.names, log.values.T, strict=True):
        if np.ptp(values) <= 1e-13 * np.abs(values).max():
            raise InputError(f"{name!r} never changes, so the log cannot say how it varies")
        if not 1e-100 < np.ptp(values) < 1e100:
            raise InputError(f"{name!r} spans {np.ptp(values):.3g}, which is too extreme to fit")
    numbers = [at for at, is_discrete in enumerate(log.is_discrete) if not is_discrete]
    for count in range(2, len(numbers) + 1):
        correlations = np.corrcoef(log.values[:, numbers[:count]].T)
        if np.linalg.eigvalsh(correlations)[0] < 1e-9:
            raise InputError(
                f"{log.names[numbers[count - 1]]!r} follows exactly from the columns before it. "
                "Leave it out, and let the simulator work it out"
            )


def extremes_of(log: Log) -> dict[str, Tree]:
    """For each channel, the fields of its `Logged` that say how far it went."""
    extremes: dict[str, Tree] = {}
    for name, values, is_discrete in zip(log.names, log.values.T, log.is_discrete, strict=True):
        if is_discrete:
            runs = (runs_of(values == level, log.ages)[1] for level in np.unique(values))
            extremes[name] = {"longest": [int(each.max()) for each in runs]}
        else:
            ends = np.array([(it.min(), it.max()) for it in window_means(values, log.ages)])
            extremes[name] = {"lowest": ends[:, 0], "highest": ends[:, 1]}
    return extremes
