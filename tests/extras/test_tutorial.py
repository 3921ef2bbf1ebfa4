"""Follows docs/tutorial.md, command by command, and checks the story that it tells."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from helpers import ROOT

from ast_sampling import open_run

PAGE = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")


def blocks(language, page=PAGE):
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def follow(folder, page=PAGE, words=2):
    """The output of each command, by its first words."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    outputs = {}
    for command in "".join(blocks("sh", page)).splitlines():
        if command.startswith("cd "):
            folder /= command.removeprefix("cd ")
            continue
        done = subprocess.run(
            command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
        )
        status = 1 if " replay " in command and "still fails" in done.stdout else 0
        assert done.returncode == status, command + done.stdout + done.stderr
        outputs[" ".join(command.split()[:words])] = done.stdout
    return outputs


def test_the_page_shows_the_problem_file():
    assert (ROOT / "examples/tutorial/cruise.toml").read_text().endswith(*blocks("toml"))


def test_the_mend_makes_the_best_failure_far_less_likely(tmp_path):
    folder = shutil.copytree(ROOT / "examples", tmp_path / "examples") / "tutorial"
    outputs = follow(tmp_path)
    before, after = (open_run(folder / name).best for name in ("before", "after"))
    for failure in (before, after):
        assert failure.verified
        assert failure.violated == ["safe_gap"]
        assert failure.trace["gap"][-1] <= 2 < failure.trace["gap"][:-1].min()

    cause = outputs["ast-sampling explain"].partition("\n1. ")[2].splitlines()[0]
    assert "when lead_acceleration falls from" in cause
    assert "No check found a miss" in outputs["ast-sampling fit"]
    assert "beyond anything in the log" in outputs["ast-sampling run"]
    report = (folder / "before/report.html").read_text(encoding="utf-8")
    assert "Requirement safe_gap" in report
    assert "always(gap &gt; 2 or speed &lt; 0.5)" in report
    rows = [line.split() for line in outputs["python last_seconds.py"].splitlines()[1:]]
    *_, accelerations, emergencies = zip(*rows, strict=True)
    assert accelerations.count("-3.0") >= 4  # at its limit for seconds on end
    assert set(emergencies) == {"0.0"}

    assert "the file CruiseControl.fmu has changed" in outputs["ast-sampling replay"]
    assert f"Episode {before.episode}: no longer fails" in outputs["ast-sampling replay"]

    assert before.surprise < 10
    assert after.surprise > before.surprise + 13.8  # a millionth of the density
    # 22.9 is the best known. Where this search ends depends on the processor.
    assert after.surprise < 1.5 * 22.9
    assert after.actions[:, 0].min() < -4 < before.actions[:, 0].min()
    assert "cruise: better" in outputs["ast-sampling compare"]
