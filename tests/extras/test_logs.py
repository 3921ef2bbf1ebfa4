"""Binary formats, and two real logs that belong to others and are kept beside the checkout."""

import asammdf
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from scipy import stats

from ast_sampling import fit
from ast_sampling.fitting.log_options import LogOptions
from ast_sampling.fitting.reading import read_log
from ast_sampling.fitting.selection import log_likelihoods

LOGS = ROOT.parent / "shared/logs"
# The options, and the mean and deviation that each log's source states.
REAL = {
    "comma2k19/ego.csv": (
        {"columns": "rate(speed)", "time": "time", "time_step": 0.1},
        (None, 0.84),
    ),
    "comma2k19/radar.csv": (
        {"columns": "relative_speed", "time": "time", "group": "slot", "new_trip": "new_track"}
        | {"time_step": 0.2},
        (None, None),
    ),
    "juelich-corridor/traj_UNI_CORR_500_01.txt": (
        {"columns": "rate(X)", "time": "Frame", "group": "PersID", "time_step": 0.2},
        (-1.47, 0.27),
    ),
}


def test_parquet():
    pd.DataFrame({"t": [0, 0.1, 0.2], "x": [1.5, None, 3.5], "y": [1, 2, 3]}).to_parquet(
        "a.parquet"
    )
    log = read_log("a.parquet", LogOptions(columns=["y"], time="t"))
    assert (log.values.ravel().tolist(), log.time_step) == ([1, 2, 3], pytest.approx(0.1))


def test_mdf_channels_on_clocks_of_their_own_meet_at_the_slower():
    with asammdf.MDF() as mdf:
        for name, rate in (("truth", 100), ("radar", 10)):
            times = np.arange(3 * rate) / rate
            mdf.append([asammdf.Signal(times**2 + 0.5 * (name == "radar"), times, "m", name)])
        mdf.save("a.mf4")
    log = read_log("a.mf4", LogOptions(columns=["radar - truth"]))
    assert log.values.ravel() == pytest.approx(np.full(30, 0.5))
    assert (log.units, log.time_step) == (("m",), pytest.approx(0.1))


@pytest.mark.skipif(not LOGS.is_dir(), reason="the real logs are not beside this checkout")
@pytest.mark.parametrize("name", REAL)
def test_a_real_log_fits_as_it_is_and_held_out_windows_agree_or_are_flagged(name):
    options, (mean, deviation) = REAL[name]
    whole = fit(LOGS / name, **options, horizon=10, law="gaussian")
    assert whole.diagnosis.is_missed
    assert mean is None or whole.log.values.mean() == pytest.approx(mean, rel=0.05)
    assert deviation is None or whole.log.values.std() == pytest.approx(deviation, rel=0.1)

    pieces = whole.log.cut(100)
    is_held_out = np.arange(len(pieces.lengths)) % 3 == 1
    seen, unseen = pieces.only(~is_held_out), pieces.only(is_held_out)
    fitted = fit(list(seen.stretches()), columns=whole.log.names[0], horizon=10)
    scores = [log_likelihoods([each.disturbance], unseen).sum() for each in (fitted, whole)]
    assert scores[0] > scores[1]

    drawn = fitted.disturbance.from_normal(np.random.default_rng(0).standard_normal((4000, 10, 1)))
    sums = unseen.windows(10)[0].sum(axis=(1, 2))
    low, high = np.quantile(drawn.sum(axis=(1, 2)), [0.05, 0.95])
    outside = int(((sums < low) | (sums > high)).sum())
    assert stats.binomtest(outside, len(sums), 0.1).pvalue > 0.01 or fitted.warnings
