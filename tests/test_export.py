"""Exports hold a run's exact values, and never harm a file."""

import csv
import json
import os
from pathlib import Path

import numpy as np
import pytest
from helpers import cli_json, write_problem
from report_cases import AWKWARD, saved, swerve
from toys import Walk, walk

from ast_sampling import InputError, StorageError, export, replay, write_report
from ast_sampling.report.files import whole_file
from ast_sampling.report.text import spreadsheet_text, xml_text


def rows_of(file):
    with Path(file).open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def test_csv_has_a_row_for_each_step_with_exact_values():
    result = saved(swerve())
    rows = rows_of(export("run", "csv"))
    assert len(result.best_failures) == 3
    for rank, failure in enumerate(result.best_failures, 1):
        own = [row for row in rows if row["rank"] == str(rank)]
        actions = [float(row["action.car"]) for row in own]
        assert actions == failure.actions[:, 0].tolist()
        assert [float(row["trace.car y"]) for row in own] == np.cumsum(actions).tolist()
        assert [float(row["time"]) for row in own[:3]] == [0.5, 1.0, 1.5]
        assert [row["trace.van_x"] for row in own[:4]] == ["", "21.0", "22.0", ""]
        assert {float(row["surprise"]) for row in own} == {failure.surprise}


def test_json_and_npz_hold_exact_values():
    result = saved(swerve())
    record = json.loads(export("run", "JSON").path.read_text(), parse_constant=pytest.fail)
    arrays = dict(np.load(export("run", "npz", out="plain name"), allow_pickle=False))
    assert record["channels"] == arrays["channels"].tolist() == ["car"]
    assert record["time_step"] == arrays["time_step"] == 0.5
    for row, failure in enumerate(result.best_failures):
        steps, entry = failure.failure_index + 1, record["failures"][row]
        assert entry["actions"] == arrays["actions"][row, :steps].tolist()
        assert entry["actions"] == failure.actions.tolist()
        assert entry["surprise"] == arrays["surprise"][row] == failure.surprise
        assert entry["trace"]["x"] == arrays["trace.x"][row, :steps].tolist()
        assert entry["trace"]["van_x"][:3] == [None, 21, 22]
        assert np.isnan(arrays["actions"][row, steps:]).all()


@pytest.mark.slow
def test_the_command_names_what_it_wrote(tmp_path):
    saved(walk())
    file = str(tmp_path / "run/failures.csv")
    assert cli_json("export", "run", "--format", "csv", cwd=".") == {"path": file, "files": [file]}


def test_a_suite_replays_from_where_it_was_put(tmp_path):
    saved(write_problem(tmp_path / "project", "problem = walk()"))
    export("run", "suite", out="project/suites/walk.json")
    moved = Path("project").rename("moved")
    assert len(replay(moved / "suites/walk.json", workers=0).paths) == 3


def test_a_run_without_failures_exports_empty_tables():
    saved(walk(Walk(1e9)))
    assert rows_of(export("run", "csv")) == []
    assert json.loads(export("run", "json").path.read_text())["failures"] == []
    with np.load(export("run", "npz")) as arrays:
        assert (arrays["actions"].shape, arrays["episode"].shape) == ((0, 0, 1), (0,))


def test_names_stay_text():
    saved(swerve(AWKWARD))
    row = rows_of(export("run", "csv"))[0]
    assert row["problem"].startswith("'=1+1 <img")
    assert row["trace.gear"] == row["problem"]
    assert json.loads(export("run", "json").path.read_text())["problem"] == AWKWARD
    with np.load(export("run", "npz")) as arrays:
        assert arrays["problem"] == AWKWARD


@pytest.mark.parametrize("text", ["=A1", "+A1", "-1+A1", "@SUM(A1)", " =A1", "\tx", "\uff1dA1"])
def test_a_formula_is_quoted(text):
    assert spreadsheet_text(text) == f"'{text}"


@pytest.mark.parametrize("value", [-1.5, -3, "-1.5", "+2e-3", "a=b", "", None])
def test_numbers_and_plain_text_are_left_alone(value):
    assert spreadsheet_text(value) == value


def test_xml_text_drops_only_what_xml_cannot_hold():
    assert xml_text("a\x00\x1b\ud800\uffff<&\t\n速😀") == "a<&\t\n速😀"


@pytest.mark.parametrize("format", [None, "xlsx"])
def test_a_missing_or_wrong_format_lists_them(format):
    with pytest.raises(InputError, match="csv, json, npz, openscenario, suite, tensorboard"):
        export("run", format)


def test_openscenario_says_what_a_run_lacks():
    saved(walk())
    with pytest.raises(InputError, match=r"has no poses.*describe_signals"):
        export("run", "openscenario")
    saved(swerve(time_step=None), out="timeless")
    with pytest.raises(InputError, match="has no time step"):
        export("timeless", "openscenario")


@pytest.mark.slow
@pytest.mark.parametrize(
    "out", ["run/run.db", "run/run.db-journal", "run/episode-logs/0/a", "other/run.db", "link"]
)
def test_a_runs_own_files_are_never_written(out):
    saved(walk())
    saved(walk(), out="other")
    Path("link").symlink_to("run/run.db")
    before = {file: file.read_bytes() for file in Path().glob("*/*")}
    for write in (write_report, lambda *given, out: export(*given, "csv", out=out)):
        with pytest.raises(InputError, match="own files"):
            write("run", out=out)
    assert {file: file.read_bytes() for file in Path().glob("*/*")} == before


def test_out_may_be_a_folder_but_not_a_special_file():
    saved(walk())
    assert export("run", "csv", out="new/").path == Path("new/failures.csv").absolute()
    assert export("run", "npz", out="new").path == Path("new/failures.npz").absolute()
    os.mkfifo("pipe")
    with pytest.raises(InputError, match="not an ordinary file"):
        export("run", "csv", out="pipe")
    with pytest.raises(StorageError, match="cannot write"):
        export("run", "csv", out="new/failures.csv/inside")


def test_a_write_that_fails_leaves_the_earlier_file():
    def fill_the_disk():
        with whole_file(file) as draft:
            draft.write_text("half")
            raise OSError(28, "No space left on device")

    (file := Path("kept.csv")).write_text("whole")
    with pytest.raises(StorageError, match="No space left"):
        fill_the_disk()
    assert [(each, each.read_text()) for each in Path().iterdir()] == [(file, "whole")]
