"""A run keeps every episode, up to a size. Expected values come from the simulator's own log."""

import csv
import json
import pickle
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, cli, interrupt_after, slow_but_for
from toys import BlindWalk, FaultyWalk, Walk, walk

from ast_sampling import (
    Gaussian,
    InputError,
    Interrupted,
    __version__,
    export,
    open_run,
    resume,
    search,
)
from ast_sampling.runs import recorder


class Logging(FaultyWalk):
    log = []  # noqa: RUF012, as all copies share it

    def simulate(self, actions, s_0):
        self.log.append((s_0.copy(), actions[:, 0].copy()))
        return super().simulate(actions, s_0)


def stays_below(initial_state, actions, signals):
    return bool(actions[0, 0] < 0.6)


def problem(simulator=None):
    simulator = simulator or FaultyWalk(["raise"], 0.005, limit=6)
    return walk(simulator, 12, initial_state={"x": Gaussian(0.5)}, validity=stays_below)


def everything(result):
    history = result.history
    return history.table(), history[history.has_steps].steps(), history.left_out


@pytest.mark.slow
@pytest.mark.parametrize("out", [None, "run"])
@pytest.mark.parametrize("solver", ["random", "auto", "go-explore"])
def test_it_holds_what_the_simulator_was_given_and_did(solver, out):
    Logging.log.clear()
    simulator = Logging(["raise"], 0.05, limit=6)
    result = search(problem(simulator), solver, episodes=200, workers=0, out=out)
    history = pickle.loads(pickle.dumps(result)).history
    assert (len(history), history.left_out) == (len(Logging.log), 0) == (result.episodes, 0)
    assert set(history.outcomes) == {"survived", "failed", "error", "ruled out"}
    for number, (episode, (s_0, pushes)) in enumerate(zip(history, Logging.log, strict=True)):
        x = s_0[0] + pushes.cumsum()
        length = next(iter(np.flatnonzero(np.abs(x) >= 6) + 1), 12)
        outcome = "failed" if abs(x[length - 1]) >= 6 else "survived"
        outcome = "ruled out" if pushes[0] >= 0.6 else outcome
        outcome, length = ("error", 0) if simulator.fault_for(pushes[0]) else (outcome, length)
        assert (episode["episode"], episode["outcome"], episode["length"]) == (
            number,
            outcome,
            length,
        )
        np.testing.assert_array_equal(episode["initial_state"], s_0)
        np.testing.assert_array_equal(episode["actions"][:, 0], pushes[:length])
        np.testing.assert_array_equal(episode["trace"].get("trace", []), x[:length])
        if outcome == "survived":
            assert episode["distance"] == 6 - np.abs(x).max()
            assert episode["surprise"] == pytest.approx((pushes @ pushes + 4 * s_0[0] ** 2) / 2)
    assert ((history.outcomes == "failed") & ~history.is_replay).sum() == result.failures
    assert history.is_replay.sum() == len(result.best_failures) + 4  # with the checks
    assert "The history holds" not in str(result)


def test_arrays_are_padded_and_rows_can_be_chosen():
    result = search(problem(), "random", episodes=100, workers=0)
    failed = result.history[result.history.outcomes == "failed"]
    row, length = list(failed.indices).index(result.best.episode), len(result.best.actions)
    np.testing.assert_array_equal(failed.actions[row, :length], result.best.actions)
    np.testing.assert_array_equal(np.isnan(failed.traces["trace"]).argmin(axis=1), 0)
    np.testing.assert_array_equal(np.isfinite(failed.traces["trace"]).sum(axis=1), failed.lengths)
    np.testing.assert_array_equal(failed.table()["initial_state.x"], failed.initial_states[:, 0])


SMALL = {"episodes": 1500, "history_mb": 0.06, "solver": "cem", "keep": 1}


def test_it_stops_at_its_size_and_says_what_is_left_out():
    result = search(problem(), workers=0, **SMALL)
    history, whole = (
        result.history,
        search(problem(), workers=0, **SMALL | {"history_mb": 9}).history,
    )
    count, with_steps = len(history), history.has_steps.sum()
    assert 0 < with_steps < count < 1500 == count + history.left_out
    step_bytes, row_bytes = 600 + 16 * history.lengths[:with_steps].sum(), 55
    assert 30_000 - 250 < step_bytes + row_bytes * with_steps <= 30_000
    assert 60_000 - row_bytes < step_bytes + row_bytes * count <= 60_000
    np.testing.assert_array_equal(history.distances, whole.distances[:count])
    np.testing.assert_equal(history[:with_steps].steps(), whole[:with_steps].steps())
    assert history[count - 1]["actions"] is None
    with pytest.raises(InputError, match=r"history\[history.has_steps\]"):
        history.steps()
    words = f"holds {count:,} of 1,500 episodes, {with_steps} with their actions and traces"
    assert words in str(result)
    assert "--history-mb" in str(result)
    assert result.to_dict()["history"] == {"episodes": count, "with_steps": with_steps}


@pytest.mark.parametrize("history_mb", [pytest.param(0.06, marks=pytest.mark.slow), 9])
@pytest.mark.parametrize(
    "goes_on_from", slow_but_for(["checkpoint", "journal", "another version"], "journal")
)
@pytest.mark.exhaustive
def test_workers_and_interruptions_change_nothing(goes_on_from, history_mb, monkeypatch):
    options = SMALL | {"history_mb": history_mb}
    expected = everything(search(problem(), workers=0, **options))
    monkeypatch.setattr(recorder, "CHECKPOINT_SECONDS", 1e9 if goes_on_from == "journal" else 0)
    with pytest.raises(Interrupted):
        search(problem(), workers=2, out="run", on_progress=interrupt_after(3700), **options)
    monkeypatch.setattr(recorder, "CHECKPOINT_SECONDS", 0)  # so that some fall within the journal
    if goes_on_from == "another version":
        with closing(sqlite3.connect("run/run.db")) as database, database:
            database.execute(
                "UPDATE run SET record = replace(record, ?, '\"0\"')", [f'"{__version__}"']
            )
    np.testing.assert_equal(everything(resume("run", problem=problem(), workers=0)), expected)


def test_the_folder_stays_bounded_and_the_size_can_be_raised():
    search("walk1d", "random", episodes=100_000, history_mb=1, workers=0, out="run")
    assert 1e6 < Path("run/run.db").stat().st_size < 1.3e6
    longer = resume("run", episodes=100_100, history_mb=3)
    later = longer.history[longer.history.indices >= 100_000]
    assert len(later) == longer.episodes - 100_000 > 50
    np.testing.assert_allclose(
        later.steps()["trace"]["position"][:5], later[0]["actions"][:5, 0].cumsum()
    )
    assert len(search("walk1d", episodes=50, history_mb=0, workers=0).history) == 0


def test_less_is_stored_by_default_of_a_simulator_that_runs_batches():
    batched, single = (search(each, episodes=3, workers=0) for each in ("crosswalk-easy", walk()))
    assert (batched.history_extent.megabytes, single.history_extent.megabytes) == (24, 200)


def test_a_run_of_format_1_has_none_and_gains_one_as_it_goes_on():
    shutil.copytree(ROOT / "tests/data/run-format-1", "run")
    old = open_run("run")
    assert (len(old.history), old.history.left_out) == (0, old.episodes)
    assert old.history.actions.shape == (0, 0, 1)
    with pytest.raises(InputError, match="has stored no history"):
        export("run", "csv", history=True)
    longer = resume("run", budget=12_000, workers=0)
    assert list(longer.history.indices) == list(range(old.episodes, longer.episodes))
    assert longer.history.left_out == old.episodes


def test_it_exports_exactly_and_warns_of_what_is_missing(tmp_path):
    history = search(problem(), workers=0, out="run", **SMALL).history
    done = cli("export", "run", "--format", "csv", "--history", cwd=tmp_path)
    assert "The history holds" in done.stderr
    rows = list(csv.DictReader(Path("run/history.csv").read_text().splitlines()))
    assert [row["outcome"] for row in rows] == list(history.outcomes)
    np.testing.assert_array_equal(
        [float(row["surprise"] or "nan") for row in rows], history.surprises
    )
    np.testing.assert_array_equal(
        [float(row["initial_state.x"]) for row in rows], history.initial_states[:, 0]
    )

    record = json.loads(Path(export("run", "json", history=True)).read_text())
    assert record["left_out"] == history.left_out
    assert record["episodes"][7]["actions"] == history[7]["actions"].tolist()
    with np.load(export("run", "npz", history=True)) as arrays:
        np.testing.assert_array_equal(arrays["distance"], history.distances)
        trace = arrays["steps.trace.trace"][arrays["steps.episode"] == 7]
        np.testing.assert_array_equal(trace, history[7]["trace"]["trace"])
    with pytest.raises(InputError, match="not as suite"):
        export("run", "suite", history=True)


def test_a_search_starts_from_the_closest_survivors_of_a_run_that_found_nothing():
    hard = walk(Walk(30))  # more than five deviations of the sum
    earlier = search(hard, "random", episodes=2000, workers=0, out="earlier")
    assert earlier.best is None
    assert search(hard, "random", episodes=150, seed=1, workers=0).best is None
    result = search(hard, "random", episodes=150, seed=1, workers=0, start_from="earlier")
    assert result.history.distances[1] == earlier.closest_distance
    assert result.best.verified


def test_survivors_without_a_distance_are_nothing_to_start_from():
    search(walk(BlindWalk(1e9)), "random", episodes=5, workers=0, out="blind")
    with pytest.raises(InputError, match="no survivor with a distance"):
        search("walk1d", start_from="blind")


class Chatty(Walk):
    """It has a note that is seldom long, a signal that comes and goes, and ragged columns."""

    def simulate(self, actions, s_0):
        index, x = super().simulate(actions, s_0)
        first = actions[0, 0]
        trace = {"note": ["!" * 300 if first > 2 else "ok"] * len(x), "x": x}
        trace |= {"extra": x[:2]} if first < -1 else {}
        return index, trace | {"gaps": np.ones((len(x), 1 + (first > 0)), int)}


def test_each_trace_is_its_own_whichever_episodes_ran_with_it():
    options = {"problem": walk(Chatty(), 5), "solver": "random", "episodes": 600, "workers": 0}
    together = search(history_mb=1, out="run", **options).history
    singly = search(history_mb=1, recycle_after=1, **options).history
    assert 100 < together.has_steps.sum() == singly.has_steps.sum() < 600
    assert Path("run/run.db").stat().st_size < 0.5e6 + 0.25e6  # and the rest of the run
    for episode in together[together.has_steps]:
        actions = episode["actions"]
        expected = Chatty().simulate(actions, [0.0])[1]
        if "extra" in expected:
            expected["extra"] = np.append(expected["extra"], [np.nan] * 3)
        np.testing.assert_equal(episode["trace"], expected)
    assert together[together.has_steps].traces["gaps"].shape[1:] == (5, 2)
