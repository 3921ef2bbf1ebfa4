"""What a campaign says of its failures, and explaining it. A walk's least surprise is L²/2n."""

import csv
import shutil
from pathlib import Path
from urllib.parse import unquote

import pytest
from helpers import cli, cli_json, interrupt_after
from report_cases import Page
from toys import FaultyWalk, Walk, walk

from ast_sampling import (
    InputError,
    campaign,
    explain,
    open_campaign,
    open_explanation,
    write_report,
)
from ast_sampling.results.folders import lock_folder

pytestmark = pytest.mark.slow
SHORT = walk(Walk(4), 5)


def run(problems=None, on_progress=None, **keys):
    plan = {"problems": problems or {"short": SHORT}, "solvers": ["random"], "episodes": 100}
    return campaign(plan | keys, out="all", workers=0, on_progress=on_progress)


def test_a_pass_that_found_failures_says_so_and_names_the_likeliest():
    result = run(grid={"simulator.limit": [4, 3]}, surprise_below=0.5)
    harder, easier = result.jobs
    assert result
    assert 0.9 < easier.surprise < harder.surprise
    page = Page(write_report("all").path.read_text()).text
    for words in (str(result), page, " ".join(result.to_dict()["findings"])):
        assert "Every search found failures, but passed: none has a surprise below 0.5." in words
        assert f"The likeliest of those kept is in {easier.name}" in words
        assert f"with surprise {easier.surprise:.4g}" in words
    assert "finds nothing proves nothing: the" not in page
    assert easier.what_happened in Path("all/junit.xml").read_text()

    mixed = run(grid={"simulator.limit": [1, 4, 400]}, surprise_below=1.5)
    assert f"FAILED: {mixed.jobs[0].name}" in str(mixed)
    assert "1 of the 3 searches found failures, but passed" in str(mixed)


@pytest.mark.parametrize("out", [None, "sent/last #1.html"])
def test_rows_link_to_reports_that_move_with_the_page(out):
    result = run({"é #?": SHORT}, estimate={"method": "monte-carlo", "episodes": 100})
    file = write_report("all", out=out).path
    shutil.move(file.parent, "moved")
    links = {each["href"] for each in Page(Path("moved", file.name).read_text()).all("a")}
    pages = [Path("moved", unquote(each)).read_text() for each in links if each[0] != "#"]
    assert len(pages) == len(result.jobs) == 2
    assert all(any(job.folder.name in page for page in pages) for job in result.jobs)


def test_each_job_is_explained_in_its_variant_and_a_broken_one_is_named():
    problems = {"short": SHORT, "broken": walk(FaultyWalk(["raise"], share=1))}
    run(problems, grid={"simulator.limit": [4, 3, 400]})
    found = explain("all", problem=problems, budget=1500)
    four, three, safe, *broken = found.jobs
    least = [min(it.simplified.surprise for it in job.explanation.modes) for job in (four, three)]
    assert least == pytest.approx([4**2 / 10, 3**2 / 10], rel=0.03)
    assert open_explanation(three.job.folder).to_dict() == three.to_dict()["explanation"]
    assert (safe.explanation, safe.doubt) == (None, None)
    assert all("error" in each.doubt for each in broken)
    assert found.exit_status == 3
    assert "Explained 2 of 6 jobs. There is no failure to explain in 1. 3 could NOT" in str(found)

    seen = []
    assert explain("all", budget=1500, on_progress=seen.append).to_dict() == found.to_dict()
    assert not seen
    for options, message in [
        ({}, "was made in Python"),
        ({"problem": SHORT}, "several problems"),
        ({"problem": {"shrot": SHORT}}, "unknown problem 'shrot'"),
        ({"problem": {"short": walk(Walk(4), 6)}}, "horizon was 5 and is now 6"),
        ({"budget": "lots"}, "budget must be a whole number"),
    ]:
        with pytest.raises(InputError, match=message):
            explain("all", **options)
    with lock_folder(Path("all")), pytest.raises(InputError, match="another process"):
        explain("all", problem=problems)


def test_a_failure_that_explaining_meets_below_the_threshold_fails_the_job():
    assert run(surprise_below=1.7)
    found = explain("all", problem=SHORT)
    assert "this job had passed, and now fails" in str(found)
    (job,) = open_campaign("all").jobs
    assert (job.verdict, job.surprise) == ("failed", pytest.approx(1.6, rel=0.03))
    with Path("all/results.csv").open() as file:
        assert next(csv.DictReader(file))["verdict"] == "failed"
    assert 'failures="1"' in Path("all/junit.xml").read_text()
    assert run(surprise_below=1.7).exit_status == 1


def test_an_unfinished_campaign_is_explained_as_far_as_it_goes():
    with pytest.raises(KeyboardInterrupt):
        run(seeds=3, on_progress=interrupt_after(1))
    found = explain("all", problem=SHORT, budget=200)
    assert found.jobs[0].explanation.modes
    assert (found.jobs[-1].job.verdict, found.exit_status) == ("unfinished", 3)


def test_the_command_explains_searches_and_estimates():
    keys = {"grid": {"simulator.threshold": [5]}, "estimate": {"method": "monte-carlo"}}
    run(["walk1d"], **keys)
    found = cli_json("explain", "all", "--budget", "600", cwd=".")
    assert [(job["kind"], job["doubt"]) for job in found["jobs"]] == [
        ("search", None),
        ("estimate", None),
    ]
    assert all(job["explanation"]["modes"] for job in found["jobs"])
    assert "budget must be" in cli("explain", "all", "--budget", "0", cwd=".", status=2).stderr
