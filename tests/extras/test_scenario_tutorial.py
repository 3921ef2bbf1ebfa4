"""Follows docs/scenario-tutorial.md, command by command, and checks the story that it tells."""

import shutil

from helpers import ROOT
from test_tutorial import blocks, follow

from ast_sampling import open_boundary, open_run

PAGE = (ROOT / "docs/scenario-tutorial.md").read_text(encoding="utf-8")


def test_the_page_shows_the_controller():
    assert (ROOT / "examples/cut_in/controller.py").read_text().endswith(*blocks("python", PAGE))


def test_the_mend_empties_the_region_that_the_map_shows(tmp_path):
    folder = shutil.copytree(ROOT / "examples", tmp_path / "examples") / "cut_in"
    outputs = follow(tmp_path, PAGE, words=3)
    grid, mended = open_run(folder / "grid"), open_run(folder / "mended-grid")
    assert grid.episodes - grid.replays == 72 - 18
    assert (grid.failures, mended.failures) == (8, 0)
    assert "variation: better" in outputs["ast-sampling compare grid"]
    assert "0 failed only now" in outputs["ast-sampling compare grid"]

    found = open_boundary(folder / "map")
    slow_and_near, fast_and_far = [58, 22, 21, 0], [50, 45, 35, 0]
    assert found.predict([slow_and_near])[0] > 0.5 > found.predict([fast_and_far])[0]
    assert "OtherSpeed_kph" in (folder / "map/report.html").read_text(encoding="utf-8")

    failure = open_run(folder / "before").best
    assert failure.verified
    assert failure.avoidable
    assert f"Episode {failure.episode}: no longer fails" in outputs["ast-sampling replay before"]
