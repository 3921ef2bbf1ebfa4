"""Logs from known processes. Run this file to measure how often `diagnose` flags them:

python tests/generated_logs.py FIRST_SEED SEEDS
"""

import sys
from collections import Counter

import numpy as np
from scipy import signal, special

from ast_sampling import Disturbance, Gaussian
from ast_sampling.fitting import diagnostics
from ast_sampling.fitting.diagnostics import diagnose
from ast_sampling.fitting.log import Log


class Process(Disturbance):
    """Draws by `function`, which may use the normals up. It has no likelihood: none is needed."""

    def __init__(self, function, size=1):
        super().__init__(np.zeros(size), np.ones(size), None, None)
        self.function = function

    def from_normal(self, normals, previous=None):
        return self.function(normals)

    to_normal = surprise = log_peaks = parameters = None


def more_normals(normals, shape):
    return np.random.default_rng(int(abs(normals.flat[0]) * 1e12)).standard_normal(shape)


def heavy_tails(normals):
    return normals / np.sqrt((more_normals(normals, (3, *normals.shape)) ** 2).mean(axis=0))  # t(3)


def two_lags(normals):
    lead_in = more_normals(normals, (len(normals), 60, normals.shape[2]))
    return signal.lfilter([1], [1, -1.6, 0.7], np.hstack([lead_in, normals]), axis=1)[:, 60:]


def chain(normals, onset=0.01, recovery=0.2):
    """A two-state Markov chain: a step sets the state, clears it, or leaves it as it was."""
    uniforms = special.ndtr(normals)
    uniforms[:, 0] *= onset + recovery
    steps = np.arange(normals.shape[1])[:, None]
    latest = np.maximum.accumulate(np.where(uniforms < onset + recovery, steps, 0), axis=1)
    return (np.take_along_axis(uniforms, latest, axis=1) < onset).astype(float)


def regimes(normals):
    return normals * (1 + 3 * chain(more_normals(normals, normals.shape), 0.005, 0.02))


def coupled(normals):
    return normals @ np.array([[1, 0.6], [0, 0.8]])


def trip_levels(normals):
    return normals + 0.7 * more_normals(normals, (len(normals), 1, 1))


def trip_spreads(normals):
    return normals * np.exp(0.5 * more_normals(normals, (len(normals), 1, 1)))


# Each process, and the measures of which one must give away an independent Gaussian.
KINDS = {
    "heavy tails": (Process(heavy_tails), {"upper tail", "lower tail"}),
    "two lags": (Process(two_lags), {"autocorrelation"}),
    "bursts": (Process(chain), {"burst length"}),
    "regimes": (Process(regimes), {"clustering"}),
    "coupled": (Process(coupled, 2), {"correlation"}),
    "trip levels": (Process(trip_levels), {"spread of sums"}),
    "trip spreads": (Process(trip_spreads), {"clustering"}),
}


def log_of(episodes, **fields):
    """From (trips, steps, channels)."""
    trips, steps, size = episodes.shape
    usual = {
        "names": tuple("xyz"[:size]),
        "units": ("m",) * size,
        "values": episodes.reshape(-1, size),
        "lengths": np.full(trips, steps),
        "trips": np.arange(trips),
        "is_discrete": tuple(len(np.unique(episodes[..., i])) < 5 for i in range(size)),
        "time_step": 0.1,
    }
    return Log(**usual | fields)


def drawn(law, trips, steps, seed=1, **fields):
    normals = np.random.default_rng([seed, trips, steps]).standard_normal((trips, steps, law.size))
    return log_of(law.from_normal(normals), **fields)


def forced_gaussian(log):
    return Gaussian(log.values.std(axis=0), log.values.mean(axis=0))


def missed(diagnosis):
    return {check.measure for check in diagnosis.checks if check.is_missed}


if __name__ == "__main__":
    diagnostics.curves_of = lambda *_: None  # for speed
    first, count = map(int, sys.argv[1:])
    shapes = [(10, 500), (1, 5000), (3, 10_000), (500, 60), (40, 5000)]
    for kind, (law, telling) in KINDS.items():
        alarms, tried, flagged, rightly, causes = 0, 0, 0, 0, Counter()
        for trips, steps in shapes:
            for seed in range(first, first + count):
                log = drawn(law, trips, steps, seed)
                found = missed(diagnose(law, log, 100, seed))
                alarms += bool(found)
                causes.update(f"{trips}x{steps} {measure}" for measure in found)
                # It takes some trips to show that they differ.
                if seed % 2 == 0 and (trips >= 10 or "trip" not in kind):
                    found = missed(diagnose(forced_gaussian(log), log, 100, seed))
                    tried += 1
                    flagged += bool(found)
                    rightly += bool(found & telling)
        print(
            f"{kind}: true law flagged {alarms}/{count * len(shapes)} {dict(causes)}; "
            f"Gaussian flagged {flagged}/{tried}, by the right measure {rightly}",
            flush=True,
        )
