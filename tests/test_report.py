"""What a report says, for every kind of run. tests/extras looks at it in a browser."""

import html
import re
import shlex
import shutil
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest
from helpers import ROOT, cli, findings, write_problem
from report_cases import AWKWARD, READABLE, Page, saved, swerve
from scipy import stats
from test_seeds import seeded
from test_solvers import interrupt_after
from toys import BlindWalk, FaultyWalk, Walk, walk

import ast_sampling
from ast_sampling import (
    Actor,
    Categorical,
    Gaussian,
    InputError,
    Interrupted,
    Signals,
    SimulatorError,
    Uniform,
    open_run,
    write_report,
)
from ast_sampling.report.charts import Axis, Chart, Line
from ast_sampling.report.scene import scene_of
from ast_sampling.results.notebook import result_html

NOTHING_PROVED = "A search that finds nothing proves nothing"


def report(folder="run"):
    """Its page, once checked for what every report must be."""
    markup = write_report(folder).path.read_text(encoding="utf-8")
    page = Page(markup)
    assert len(markup) < 600_000
    assert NOTHING_PROVED in page.text
    assert len(page.all("script")) == 1
    ids = [attributes["id"] for _, attributes in page.elements if "id" in attributes]
    assert ids[0] == "verdict"
    for _, attributes in page.elements:
        assert "src" not in attributes
        if (link := attributes.get("href", "data:,")) not in ("data:,", *(f"#{it}" for it in ids)):
            assert Path(folder, unquote(link)).is_file()  # a job's own page
        assert not re.search("nan|inf", attributes.get("d", "") + attributes.get("points", ""))
    page.commands = [html.unescape(each) for each in re.findall("<pre>(ast.*?)</pre>", markup)]
    return page


def test_it_gives_the_verdict_the_modes_and_the_record():
    result = saved(swerve(version="v2.1"))
    page, step = report(), result.best.failure_index + 1
    for expected in (
        f"Found a verified failure at {step / 2:g} s (step {step})",
        f"surprise {(result.best.actions**2).sum() / 2:.4g}",
        "The run has no explanation",
        "gaussian: std 1, mean 0",
        "Time step 0.5 s Horizon 10 steps (5 s)",
        "Version under test v2.1",
        f"numpy {np.__version__}",
    ):
        assert expected in page.text
    assert page.all("path", "progress")
    assert len(page.all("path", "undisturbed")) == len(page.all("path", "failure")) > 5
    assert page.all("input")[0]["max"] == str(step - 1)


def test_an_explained_run_shows_each_mode_with_its_sentence():
    saved(problem := walk(), episodes=400, keep=10)
    modes = ast_sampling.explain("run", problem=problem, workers=0, budget=6000).modes
    page = report()
    assert len(modes) == len(page.all("article", "mode")) == 2  # up and down
    assert all(mode.sentence in page.text for mode in modes)
    assert "no explanation" not in page.text


@pytest.mark.slow
def test_its_commands_work_from_a_folder_with_an_awkward_name(tmp_path):
    folder = tmp_path / "it's $HOME; a run"
    reference = write_problem(folder, "problem = walk()")
    options = {"solver": "cem", "solver_options": {"population": 30}, "seed": 7, "repeats": 2}
    result = saved(reference, folder / "run", **options)
    assert cli("report", folder / "run", cwd=".").stdout == f"{folder}/run/report.html\n"
    _, replay, again = map(shlex.split, report(folder / "run").commands)
    assert replay == ["ast-sampling", "replay", str(folder / "run")]
    cli(*again[1:], "--out", "again", cwd=".")
    assert findings(open_run("again")) == findings(result)


def test_a_problem_made_in_python_is_reproduced_in_python():
    result = saved(problem := walk(), seed=3)
    again = eval(report().commands[-1], {"ast_sampling": ast_sampling, "problem": problem})
    assert findings(again) == findings(result)


def test_no_failure_is_no_proof():
    saved(walk(Walk(1e9)))
    page = report()
    assert page.all("div", "clear")
    assert page.text.index(NOTHING_PROVED) < page.text.index("Closest distance to failing")
    assert "Modes of failure" not in page.text


def test_errors_are_never_shown_as_a_pass():
    with pytest.raises(SimulatorError):
        saved(walk(FaultyWalk(["raise"], share=1)))
    page = report()
    assert "No verdict: no failure found, but there were errors" in page.text
    assert page.text.count("first in episode") == 1
    assert "ZeroDivisionError: the wheel came off" in page.text


@pytest.mark.parametrize("episodes", [0, 150])
def test_an_unfinished_run_says_so(episodes):
    with pytest.raises(Interrupted):
        saved(walk(), solver="cem", episodes=1000, on_progress=interrupt_after(episodes))
    page = report()
    assert "The run is not finished" in page.text
    assert any(".resume(" in command for command in page.commands)


def test_seeds_have_no_surprise_and_no_undisturbed_episode():
    result = saved(seeded(5))
    page = report()
    assert f"log-likelihood {result.best.log_likelihood:.4g}" in page.text
    assert page.all("path", "failure")
    assert not page.all("path", "undisturbed")


class Silent(BlindWalk):
    def simulate(self, actions, s_0):
        return super().simulate(actions, s_0)[0], None


class Wide(Walk):
    def simulate(self, actions, s_0):
        index, _ = super().simulate(actions, s_0)
        return index, {"echo": actions, "scalar": 1.0, "infinite": np.full(len(actions), np.inf)}


def test_no_trace():
    saved(walk(Silent()))
    assert "gave no trace" in report().text


def test_a_thousand_channels_stay_small():
    saved(walk(Wide(3), 10, disturbance=Gaussian(std=[1] * 999 + [2])), episodes=20)
    page = report()
    assert "the 6 largest of 1,000" in page.text
    assert "channel_0 to channel_998 (999 channels) gaussian; usual spread 1," in page.text
    assert "channel_999 gaussian; usual spread 2," in page.text


@pytest.mark.slow
def test_a_long_horizon_stays_small():
    result = saved(walk(Wide(250), 100_000), episodes=8)
    assert result.best.failure_index > 10_000
    assert max(len(each["d"]) for each in report().all("path")) < 8000


def test_each_channel_shows_its_own_law():
    laws = {
        "wind": Gaussian(std=[2.0, 3.0], low=-5, units="m/s"),
        "drop": Categorical([0, 1], [0.9, 0.1]),
        "gust": stats.laplace(0, 2),
    }
    saved(walk(disturbance=laws, initial_state={"start": Uniform(-1, 3)}))
    text = report().text
    assert "wind.1 gaussian: std 3, mean 0, low -5; undisturbed at 0 m/s" in text
    assert "drop categorical: values [0, 1], probabilities [0.9, 0.1]" in text
    assert "gust laplace: arguments [0, 2]" in text
    assert "start uniform: low -1, high 3; usual spread 1.1547, undisturbed at 1" in text


def test_a_run_in_the_first_format():
    shutil.copytree(ROOT / "tests/data/run-format-1", "run")
    assert "surprise 7.481" in report().text


def test_names_stay_text_in_a_report_and_a_notebook():
    result = saved(swerve(AWKWARD, version=AWKWARD))
    shown = result_html(result)
    shown.encode()
    for page in (report(), Page(shown)):
        assert READABLE in page.text
        assert not page.all("img")
    assert f"{result.best.surprise:.4g}" in Page(shown).text
    (frame,) = Page(write_report("run")._repr_html_()).all("iframe")
    assert Page(frame["srcdoc"]).text == report().text


def test_a_folder_that_holds_no_run_is_refused():
    with pytest.raises(InputError, match="is not a run folder"):
        write_report("nowhere")
    assert not Path("nowhere").exists()


def test_the_view_follows_a_long_drive_among_many_actors():
    steps, north = 5000, 5e6
    parked = [Actor(f"parked {i}", 4.0, north + 10.0 * i) for i in range(40)]
    actors = [*parked, Actor("ego", 0.0, "y", np.pi / 2, is_ego=True), Actor("lost", "unknown")]
    scene = scene_of(Signals(actors=actors), {"y": north + 0.06 * np.arange(steps)}, {}, steps)
    ego, nearest = scene.figures[:2]
    assert (ego.actor.name, nearest.actor.name, scene.left_out) == ("ego", "parked 30", 25)
    assert (len(scene.steps), scene.steps[-1]) == (200, steps - 1)
    on_screen = np.add(ego.track, scene.camera)
    assert (np.abs(on_screen[:, 1]) < scene.height / 2).all()
    assert on_screen[100, 1:].tolist() == [0, -90]  # in the middle, and pointing up


def test_a_thinned_line_keeps_a_spike_and_a_gap():
    values = np.zeros(100_000)
    values[12_345], values[50_000:60_000] = 1, np.nan
    chart = Chart("", "", "", 100_000, [Line("", np.arange(100_000.0), values)])
    ((_, path),) = chart.paths()
    assert f"L12.34 {100 - chart.y_axis.place(1.0):.4g}L" in path
    assert path.count("M") == 2


@pytest.mark.parametrize(
    ("values", "labels"),
    [
        ([0, 0.3], ["0", "0.1", "0.2", "0.3"]),
        ([0, 0], ["-1", "-0.5", "0", "0.5", "1"]),
        ([0, 90_000], ["0", "20k", "40k", "60k", "80k"]),
        ([1, 1500], ["1", "10", "100", "1000"]),
        ([-1.7e308, 1.7e308], ["-1e+300", "-5e+299", "0", "5e+299", "1e+300"]),
    ],
)
def test_ticks_are_round(values, labels):
    assert [label for _, label in Axis.around(np.array(values, float), True).ticks()] == labels


@pytest.mark.slow
def test_a_campaign_shows_its_verdict_jobs_modes_and_errors():
    problems = {
        AWKWARD: swerve(),
        "safe": walk(Walk(1e9)),
        "broken": walk(FaultyWalk(["raise"], share=1)),
    }
    plan = {"problems": problems, "solvers": ["random"], "seeds": 2, "episodes": 60}
    campaign = ast_sampling.campaign(plan, out="all", workers=0)
    before = [file for file in Path("all").iterdir() if file.is_file()]
    page = report("all")
    assert "2 of 6 jobs failed" in page.text
    assert READABLE in page.text
    assert not page.all("img")
    assert all(job.folder.name in page.text for job in campaign.jobs)
    assert page.all("figure", "player")
    assert page.text.count("and 1 more") == 1  # the two broken jobs share a cause
    assert len(page.all("path", "series-0")) >= 4
    for file in before:
        with pytest.raises(InputError, match="own files"):
            write_report("all", out=file)
    with pytest.raises(InputError, match="is a campaign"):
        ast_sampling.export("all", "csv")
