"""Runs the code in the manual as a reader meets it, and holds each page to its kind."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from helpers import ROOT, run, write

from ast_sampling import open_run

README = ROOT / "README.md"
PAGES = [README, *sorted((ROOT / "docs").glob("*.md"))]
# These install or measure, or go on for good. Each tutorial has a test of its own.
NOT_RUN = ("make ", "pip ", "python benchmarks/", "python tests/", "tensorboard ", ".venv/")
LONGEST = ("campaigns", "environments", "fmu", "openscenario", "programs", "upgrading")
FILE_NAME = re.compile(r"# (\w+\.(?:py|toml))\n")


def all_blocks(page):
    """The language and the text of each."""
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def blocks(page, language):
    return [text for each, text in all_blocks(page) if each == language]


def commands(block):
    return [line for line in block.splitlines() if not line.startswith(NOT_RUN)]


def has_code(page):
    lines = [line for block in blocks(page, "sh") for line in commands(block)]
    return not page.stem.endswith("tutorial") and bool(lines or blocks(page, "python"))


def pages_of(kind):
    """Those in the README's table."""
    rows = "".join(re.findall(rf"^\| \*\*{kind}\*\*.*", README.read_text(), re.MULTILINE))
    return [ROOT / link for link in re.findall(r"\((docs/.*?)\)", rows)]


def run_shell(block, folder):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for command in commands(block.replace("path/to/clone", shlex.quote(str(ROOT)))):
        if command.startswith("cd "):
            folder /= command.removeprefix("cd ")
            continue
        done = subprocess.run(
            command, shell=True, cwd=folder, env=environment, capture_output=True, text=True
        )
        stated = re.search(r"# .*exits with (\d)", command)
        assert done.returncode == (int(stated[1]) if stated else 0), command + done.stderr


@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, id=page.stem, marks=[pytest.mark.exhaustive] * (page.stem in LONGEST))
        for page in filter(has_code, PAGES)
    ],
)
def test_the_code_runs(page, tmp_path):
    """In the page's order, so that its first example cannot lean on a later one.

    A block that names a file is saved. The other Python is one script, run where it begins.
    """
    if page != README:
        shutil.copytree(ROOT / "examples", tmp_path / "examples")
    for _, text in all_blocks(page):
        if named := FILE_NAME.match(text):
            (tmp_path / named[1]).write_text(text)
    script = [text for text in blocks(page, "python") if not FILE_NAME.match(text)]
    for language, text in all_blocks(page):
        if language == "sh":
            run_shell(text, tmp_path)
        elif [text] == script[:1]:
            run([sys.executable, write(tmp_path / "page.py", "\n\n".join(script))], tmp_path)
    if page == README:
        assert open_run(tmp_path / "runs/first").best.verified


@pytest.mark.parametrize("page", pages_of("How to"), ids=lambda page: page.stem)
def test_a_how_to_opens_with_an_example(page):
    opening = page.read_text().partition("```")[0]
    assert has_code(page)
    assert all_blocks(page)[0][0] != "text"
    assert len(opening.split()) <= 80
    assert "| --- |" not in opening


def test_the_solver_that_is_shown_is_the_example():
    code = (ROOT / "examples/own_solver/hill_climber.py").read_text().partition("\n\n")[2]
    assert code in (ROOT / "docs/extending.md").read_text()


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


def test_the_readme_gives_every_page_one_kind():
    kinds = ("Tutorials", "How to", "Reference", "Explanation")
    assert sorted(page for kind in kinds for page in pages_of(kind)) == PAGES[1:]
