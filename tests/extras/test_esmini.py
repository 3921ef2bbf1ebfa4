"""The public ALKS and Euro NCAP scenarios, against the poses that esmini computes for them."""

import csv
import math

import pytest
from helpers import ROOT

from ast_sampling import play

SETS = ROOT.parent / "shared/openscenario"
TRACES = sorted(SETS.glob("traces/*.csv"))


def scenario_of(trace):
    (file,) = (each for each in SETS.rglob(f"{trace.stem}.xosc") if "Variations" not in each.parts)
    return file


def test_both_sets_are_there():
    assert len(TRACES) == 15 + 23


@pytest.mark.parametrize("trace", TRACES, ids=lambda trace: trace.stem)
def test_poses_agree_with_esmini_throughout(trace):
    rows = list(csv.DictReader(trace.read_text().splitlines()))
    longest = 120 if trace.stem.startswith("alks") else 15
    played = play(scenario_of(trace), seconds=longest)

    assert set(played.poses) == {row["entity"] for row in rows}
    # The trace has a row every half second, so it gives the end to within that.
    assert 0 <= played.seconds - float(rows[-1]["time"]) <= 0.5
    for row in rows:
        time, x, y, heading, speed = played.poses[row["entity"]][round(float(row["time"]) / 0.01)]
        assert time == float(row["time"])
        assert math.dist((x, y), (float(row["x"]), float(row["y"]))) < 0.25, row
        assert abs(math.remainder(heading - float(row["heading"]), math.tau)) < 0.01, row
        # For one step, esmini halts an entity that synchronizes from time 0.
        assert speed == pytest.approx(float(row["speed"]), abs=0.1) or time == 0, row
