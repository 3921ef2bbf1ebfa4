"""Runs the code in the manual: each page's Python as one script, and then its shell blocks."""

import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from helpers import ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# These install or measure, or go on for good. Each tutorial has a test of its own.
NOT_RUN = ("make ", "pip ", "python benchmarks/", "python tests/", "tensorboard ", ".venv/")
LONGEST = ("campaigns", "environments", "fmu", "openscenario", "programs", "upgrading")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(block):
    return [line for line in block.splitlines() if not line.startswith(NOT_RUN)]


def has_code(page):
    lines = [line for block in blocks(page, "sh") for line in commands(block)]
    return not page.stem.endswith("tutorial") and bool(lines or blocks(page, "python"))


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=[pytest.mark.exhaustive] * (page.stem in LONGEST))
        for page in filter(has_code, PAGES)
    ],
)
def test_the_code_runs(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    script = tmp_path / ("walk.py" if page.stem == "README" else "page.py")
    script.write_text("\n\n".join(blocks(page, "python")))
    run([sys.executable, script], tmp_path)

    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for block in blocks(page, "sh"):
        folder = tmp_path
        for command in commands(block):
            if command.startswith("cd "):
                folder /= command.removeprefix("cd ")
                continue
            done = subprocess.run(
                command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
            )
            stated = re.search(r"# .*exits with (\d)", command)
            assert done.returncode == (int(stated[1]) if stated else 0), command + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere_and_toml_parses(page):
    for block in blocks(page, "toml"):
        assert tomllib.loads(block)
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_readme_links_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
