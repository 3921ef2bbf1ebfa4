"""Logs as they come. Each case is small enough to work out by hand."""

from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ast_sampling import InputError
from ast_sampling.fitting.log_options import LogOptions
from ast_sampling.fitting.reading import read_log

PLAIN = "t,x\n0.0,1.5\n0.1,2.5\n0.2,4.5\n0.3,7.5\n"
SAVED = {
    "plain": PLAIN.encode(),
    "Excel": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16 with tabs": PLAIN.replace(",", "\t").encode("utf-16"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ",").encode(),
    "a title and comments": ("Test drive, März\n\n" + PLAIN.replace("0.2,", "# lap\n0.2,")).encode(
        "cp1252"
    ),
    "headings in a comment": ("# rig 2\n# " + PLAIN.replace(",", " ")).encode(),
    "a row of units": PLAIN.replace("x\n", "x\ns,m\n").encode(),
    "milliseconds": b"t [ms],x\n0,1.5\n100,2.5\n200,4.5\n300,7.5\n",
    "dates over midnight": b"t,x\n2026-05-01 23:59:59.8,1.5\n2026-05-01 23:59:59.9,2.5\n"
    b"2026-05-02 00:00:00.0,4.5\n2026-05-02 00:00:00.1,7.5\n",
    "newest first": b"t,x\n0.3,7.5\n0.2,4.5\n0.1,2.5\n0.0,1.5\n",
    "cut short": (PLAIN + "0.4").encode(),
}


def read(log, **options):
    if isinstance(log, str | bytes):
        Path("log.csv").write_bytes(log.encode() if isinstance(log, str) else log)
        log = "log.csv"
    return read_log(log, LogOptions.read({"columns": "x", "time": "t"} | options, "option"))


def stretches(log):
    return [each[:, 0].round(9).tolist() for each in log.stretches()]


@pytest.mark.parametrize("name", SAVED)
def test_however_it_was_saved(name):
    log = read(SAVED[name])
    assert stretches(log) == [[1.5, 2.5, 4.5, 7.5]]
    assert log.time_step == pytest.approx(0.1)


def test_tables_and_arrays_in_memory():
    table = {"t": np.arange(4) / 10, "x": np.array([1.5, 2.5, 4.5, 7.5])}
    frame = pd.DataFrame(table)
    for log in (table, frame, frame.set_index("t"), frame.to_records()):
        assert stretches(read(log)) == [[1.5, 2.5, 4.5, 7.5]]
    trips = read([table["x"], table["x"][:3]], time=None)
    assert (trips.lengths.tolist(), trips.trips.tolist()) == ([4, 3], [0, 1])


def test_a_rate_and_a_difference_have_their_names_and_units():
    text = "t,x [m],truth [m]\n0,1.5,1\n0.1,2.5,2.25\n0.2,4.5,5\n"
    log = read(text, columns=["rate(x)", "error=x - truth"])
    assert (log.names, log.units) == (("x_rate", "error"), ("m/s", "m"))
    assert log.values == pytest.approx(np.array([[10, 0.5], [20, 0.25]]))


def test_no_rate_crosses_a_gap_a_missing_cell_or_a_trip():
    times = np.r_[0:6, 20:26] / 10
    rows = [(t, car, 100 * (t > 1) + 1000 * car + (car + 1) * t) for t in times for car in (0, 1)]
    table = dict(zip(["t", "car", "x"], np.array(rows).T, strict=True))
    table["x"][4] = np.nan
    log = read(table, columns="rate(x)", group="car")
    assert stretches(log) == [[1], [1, 1], [1] * 5, [2] * 5, [2] * 5]
    assert log.trips.tolist() == [0, 0, 0, 1, 1]


def test_a_flag_or_a_clock_that_restarts_begins_a_trip():
    table = {"t": np.r_[0:6, 0:3] / 10, "x": np.arange(9) + 0.5, "new": np.arange(9) == 3}
    assert read(table).lengths.tolist() == [6, 3]
    assert read(table, new_trip="new").lengths.tolist() == [3, 3, 3]


def test_uneven_samples_are_picked_and_never_averaged():
    rng = np.random.default_rng(0)
    table = {
        "t": np.arange(20_000) / 100 + rng.uniform(0, 0.004, 20_000),
        "x": rng.normal(size=20_000),
    }
    log = read(table, time_step=0.1)
    assert log.lengths.tolist() == [2000]
    assert log.values.std() == pytest.approx(1, abs=0.04)
    assert np.isin(log.values, table["x"]).all()


def test_blanks_that_go_with_a_flag_are_refused_and_blanks_at_random_are_not():
    rng = np.random.default_rng(0)
    lost, x = rng.random(2000) < 0.05, rng.normal(size=2000)
    for is_blank, is_refused in ((lost & np.roll(x > 0, 1), True), (np.roll(lost, 7), False)):
        with pytest.raises(InputError, match="seem rarer") if is_refused else nullcontext():
            table = {"lost": lost, "x": np.where(is_blank, np.nan, x)}
            assert len(read(table, columns=["lost", "x"], time=None).values) == (~is_blank).sum()


def test_frames_need_their_rate():
    text = "frame,x\n7,1.5\n8,2.5\n9,3.5\n"
    assert read(text, time="frame", frame_rate=25).time_step == pytest.approx(0.04)
    with pytest.raises(InputError, match="Give frame_rate"):
        read(text, time="frame")


def test_text_is_a_category_in_every_file_alike():
    logs = [{"x": ["Wet", "Wet", "icy"]}, {"x": ["dry", "Wet"]}]
    log = read(logs, time=None)
    assert log.categories == {0: ("dry", "icy", "Wet")}
    assert stretches(log) == [[2, 2, 1], [0, 2]]


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (
            PLAIN.replace("4.5", "ERR"),
            {},
            "log.csv: row 4 has 'ERR' for 'x', which is not a number",
        ),
        (PLAIN.replace("2.5", "2,5"), {}, "row 3 has 3 cells for 2 headings"),
        (PLAIN.replace("2.5", '"2.5'), {}, "row 3 cannot be read"),
        (PLAIN.replace(",x", ",xx"), {}, "there is no column 'x'. Did you mean 'xx'"),
        (PLAIN, {"time_step": 0.05}, "would make up data"),
        ("t,x\n0,1.5\n100,2.5\n200,3.5\n", {}, "seconds, milliseconds or frames"),
        ("t,x\n" + "".join(f"{i // 2 / 10},{i}.5\n" for i in range(20)), {}, "several tracks"),
        ("t,x [m],y [ft]\n0,1,2\n0.1,2,3\n", {"columns": "x - y"}, "mixes the units m and ft"),
        ("t,x\n45000.1,1.5\n45000.10001,2.5\n45000.10002,3.5\n", {}, "or days"),
        ("t,x\n0,wet\n0.1,dry\n0.2,Wet\n", {}, "holds both 'Wet' and 'wet'"),
        ("t,x\n", {}, "no rows"),
    ],
)
def test_a_log_that_cannot_be_read_is_told_why(text, options, cause):
    with pytest.raises(InputError, match=cause):
        read(text, **options)
