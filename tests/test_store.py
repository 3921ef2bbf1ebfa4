import io
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, write_problem

from ast_sampling import InputError, open_run, replay, resume, search

FIXTURE = ROOT / "tests/data/run-format-1"


@pytest.fixture
def run():
    return Path(shutil.copytree(FIXTURE, "run"))


def execute(run, query, *values):
    with closing(sqlite3.connect(run / "run.db")) as database, database:
        database.execute(query, values)


def test_a_run_in_format_1_opens_whole_replays_and_resumes(run):
    """The fixture is never made again: every later version must read it as it is."""
    result, expected = open_run(run), json.loads((run / "result.json").read_text())
    found = result.to_dict()
    assert expected.pop("best").items() <= found["best"].items()
    assert expected.items() <= found.items()
    assert (len(result.best_failures), len(result.progress)) == (3, 3)
    np.testing.assert_allclose(result.best.trace["position"], result.best.actions[:, 0].cumsum())
    assert "verified failure of walk1d" in str(result)
    assert replay(run, workers=0).outcomes == ["failed"] * 3
    assert resume(run, budget=12_000, workers=0).best.surprise < result.best.surprise


def test_a_newer_run_says_to_upgrade(run):
    execute(run, "PRAGMA user_version = 99")
    with pytest.raises(InputError, match="newer ast-sampling, in format 99"):
        open_run(run)


DAMAGE = {
    "empty": lambda run: (run / "run.db").write_bytes(b""),
    "rubbish": lambda run: (run / "run.db").write_bytes(b"not a database" * 100),
    "cut": lambda run: (run / "run.db").write_bytes((run / "run.db").read_bytes()[:9000]),
    "table": lambda run: execute(run, "DROP TABLE failures"),
    "row": lambda run: execute(run, "DELETE FROM run WHERE key = 'totals'"),
    "text": lambda run: execute(run, "UPDATE run SET record = '{'"),
    "problem": lambda run: execute(run, "UPDATE run SET record = '{}' WHERE key = 'problem'"),
    "arrays": lambda run: execute(run, "UPDATE failures SET arrays = substr(arrays, 1, 300)"),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_run_gets_a_clear_message(run, damage):
    damage(run)
    for use in (open_run, replay, resume):
        with pytest.raises(InputError, match="is damaged"):
            use(run)


def test_a_folder_that_is_no_run(tmp_path):
    with pytest.raises(InputError, match="not a run folder"):
        open_run(tmp_path)


class Touches:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_pickled_arrays_are_never_loaded(run):
    np.savez(file := io.BytesIO(), *[np.array([Touches()])] * 9)
    execute(run, "UPDATE failures SET arrays = ?", file.getvalue())
    with pytest.raises(InputError, match="is damaged"):
        open_run(run)
    assert not Path("ran").exists()


def test_opening_a_run_does_not_import_its_problem(tmp_path):
    search(write_problem(tmp_path, "problem = walk()"), "random", budget=3000, workers=0, out="run")
    (tmp_path / "case.py").write_text("open('ran', 'w')")
    assert "verified failure" in str(open_run("run"))
    assert not Path("ran").exists()


def test_a_run_in_format_2_opens_whole_and_resumes_with_its_history():
    """It was stopped midway, with its history full of steps. It is never made again either."""
    run = Path(shutil.copytree(ROOT / "tests/data/run-format-2", "run"))
    result, expected = open_run(run), json.loads((run / "history.json").read_text())["episodes"]
    assert [each["surprise"] for each in result.history] == [each["surprise"] for each in expected]
    stored = result.history[result.history.has_steps]
    assert 0 < len(stored) < len(result.history) == result.episodes
    for episode, exported in zip(stored, expected, strict=False):
        assert episode["actions"].tolist() == exported["actions"]
        np.testing.assert_allclose(episode["trace"]["position"], episode["actions"].cumsum())
    finished = resume(run, workers=0)
    assert (finished.status, finished.history.left_out) == ("finished", 0)
    np.testing.assert_array_equal(finished.history[:61].returns, result.history[:61].returns)


def test_a_run_and_a_suite_with_several_rows_a_step_open_replay_and_resume():
    """They are never made again. The ramp reaches 5 most likely by ten pushes of a half."""
    shutil.copytree(ROOT / "tests/data/rows-and-identity", "stored")
    result = open_run("stored/run")
    assert result.best.surprise == pytest.approx(10 * 0.5**2 / 2, rel=0.01)
    ramp = np.cumsum(0.25 * result.best.actions.repeat(4))
    np.testing.assert_allclose(result.best.trace["every_row"]["x"].ravel(), ramp)
    assert replay("stored/suite.json", workers=0).outcomes == ["failed"] * 2
    assert resume("stored/run", episodes=120, workers=0).episodes > 110
