"""What a page answers: its first screen, and the six questions from the runs that it is given."""

import html
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from helpers import cli, write_problem
from report_cases import Page, assert_shows_contact, failing_frame, saved, swerve
from scenario_files import copy_example
from test_incident import Scripted
from toys import Walk, walk

import ast_sampling as ast
from ast_rewards import LogLikelihood
from ast_sampling import Gaussian, InputError, Problem, Uniform, write_report
from ast_sampling.report.charts import _rounded

QUESTIONS = [
    "What was tested",
    "How it fails",
    "Where it fails",
    "How often it fails",
    "How sure this is",
    "What changed",
]


def markup_of(*runs, **options):
    return write_report(*runs, **options).path.read_text(encoding="utf-8")


def sections(markup):
    """The text of each, by its id."""
    return {id_: Page(body).text for id_, body in re.findall(_SECTION, markup, re.DOTALL)}


_SECTION = r'<section id="(\w+)"[^>]*>(.*?)</section>'


def started(limit=10.0, **changes):
    return walk(Walk(limit), 5, initial_state={"start": Uniform(0, 9)}, **changes)


def estimated(problem, out="rate", **options):
    return ast.estimate(problem, method="monte-carlo", episodes=200, workers=0, out=out, **options)


def test_the_first_screen_gives_the_event_and_a_scale_for_its_surprise():
    best = saved(swerve(), solver="cem").best
    markup, norm = markup_of("run"), np.linalg.norm(best.actions)  # of standard normals
    opening = sections(markup)["verdict"]
    assert opening.startswith(f"The simulator reports a failure at {len(best.actions) / 2:g} s")
    assert f"one value {norm:.2g} standard deviations" in opening
    assert "is no probability" in opening
    assert "ollision" not in opening
    assert not Page(markup).all("g", "contact")
    scale = markup.partition('<svg class="scale"')[2]
    place, two = (
        re.search(it, scale)[1] for it in (r'circle cx="(.*?)%', r'x="([\d.]+)%[^>]*>2\u03c3')
    )
    assert 2 * float(place) / float(two) == pytest.approx(norm, rel=1e-3)


def test_a_failure_inside_the_ranges_gets_no_scale():
    saved(walk(Walk(8), 5, initial_state={"start": Uniform(0, 9)}), solver="auto", episodes=60)
    markup = markup_of("run")
    assert "inside the ranges and needs no disturbance" in sections(markup)["verdict"]
    assert not Page(markup).all("svg", "scale")


@pytest.mark.parametrize(("time_step", "seconds", "said"), [(1.0, 4, 3.51), (0.1, 3.6, 3.6)])
def test_the_failing_frame_shows_a_contact_that_is_over_by_the_end_of_its_step(
    time_step, seconds, said
):
    # At 30 m/s the car covers 105.1 m to meet them, and is clear of them 0.15 s later. The
    # second runs out of the way sideways before that.
    across = -20.0 * (time_step < 1)
    other = ("pedestrian", 0.4, 0.4, 107.3, -across * 3.5, 0, across)
    saved(Problem(Scripted(other, seconds, 30, time_step), Gaussian(std=[1.0]), horizon=40))
    assert_shows_contact("run")
    assert f"Collision at {said} s" in sections(markup_of("run"))["verdict"]


def test_the_key_names_who_is_who_and_where_they_touch():
    other = ("pedestrian", 1, 1, 38.2, -1.2, 0, 0)
    saved(Problem(Scripted(other, 3.6), Gaussian(std=[1.0]), horizon=40))
    markup = markup_of("run")
    for words in ("car: the system under test", "pedestrian: the one that was hit", "front right"):
        assert words in sections(markup)["verdict"]
    car, _, point = failing_frame(markup)
    metres = np.array([point.x - car.x, car.y - point.y]) * 4 / car.length
    np.testing.assert_allclose(metres, [1.85, -0.85], atol=0.03)  # they share 1.7 to 2, -1 to -0.7


@pytest.mark.slow
def test_the_crosswalks_failing_frame_shows_contact():
    saved("crosswalk-easy", solver="cem", episodes=1500, keep=10)
    assert_shows_contact("run")


@pytest.mark.slow
def test_a_scenarios_failing_frame_shows_contact_and_its_ranges_are_listed(tmp_path):
    folder = copy_example(tmp_path)
    problem = f"{folder}/variation.xosc?controller={folder}/controller.py:Cruise"
    result = saved(problem, solver="auto", episodes=30)
    assert_shows_contact("run")
    text = sections(markup_of("run"))
    assert f"at a relative speed of {3.6 * result.best.impact_speed:.0f} km/h" in text["verdict"]
    assert "Was it avoidable?" in text["verdict"]
    assert "OtherSpeed_kph constrained, uniform: low 20, high 50" in text["model"]
    assert "Ahead_m uniform: low 20, high 40" in text["model"]


@pytest.mark.slow
def test_one_page_answers_in_order_from_a_search_a_map_an_estimate_and_a_baseline():
    old, search = saved(started(1e9), "old"), saved(started())
    found, rate = ast.boundary(started(), 30, workers=0, out="map"), estimated(started())
    markup = markup_of(rate, search, found, baseline=old)
    assert re.findall("<h2>(.*?)</h2>", markup)[1:7] == QUESTIONS
    text = sections(markup)
    assert f"episode {search.best.episode}," in text["verdict"]
    assert markup.count('<circle class="failed" cx') == found.failures + 1  # with the key's
    assert rate.headline() in text["often"]
    assert str(found).splitlines()[0] in text["often"]
    assert "Worse than the baseline: it fails in a new way" in text["changed"]
    assert "simulator.limit was 1000000000.0 and is now 10.0" in text["changed"]
    assert "Better than the baseline" in sections(markup_of(old, baseline=[search]))["changed"]


def test_a_search_that_found_nothing_does_not_hide_an_estimates_failures():
    problem = walk(Walk(11))
    assert saved(problem, episodes=5, keep=1).best is None
    assert estimated(problem).probability > 0
    opening = sections(markup_of("run", "rate"))["verdict"]
    assert "The estimate met failures that the search did not find" in opening
    assert "No failure found" not in opening


@pytest.mark.slow
def test_runs_of_other_problems_are_refused_but_another_reward_is_not():
    saved(walk(reward=LogLikelihood()))
    estimated(walk())
    assert "An episode of Walk fails with probability" in markup_of("run", "rate")
    for name, other in {"limit": walk(Walk(9)), "horizon": walk(horizon=20)}.items():
        estimated(other, name)
        with pytest.raises(InputError, match=f"not of the same problem.*{name} was"):
            write_report("run", name)
    saved(walk(disturbance=Gaussian(std=[2.0])), "wider")
    with pytest.raises(InputError, match="cannot be compared"):
        write_report("run", baseline="wider")
    with pytest.raises(InputError, match=r"each hold a search.*baseline"):
        write_report("run", "wider")
    Path("law.toml").touch()
    with pytest.raises(InputError, match="fit is stored with each run"):
        write_report("run", "law.toml")


@pytest.mark.slow
def test_a_question_without_evidence_gives_the_commands_that_answer_it(tmp_path):
    body = (
        "from ast_sampling import Uniform\nproblem = walk(horizon=5, initial_state=Uniform(0, 9))"
    )
    saved(write_problem(tmp_path, body))
    markup = markup_of("run")
    assert all("Not known" in sections(markup)[each] for each in ("where", "changed"))
    remedies = re.findall('<pre class="remedy">(.*?)</pre>', markup, re.DOTALL)
    mapping, _, rating, _, _, changed = map(
        shlex.split, html.unescape("\n".join(remedies)).split("\n")
    )
    for command in (mapping, rating):
        cli(*command[1:], "--episodes", 30, "--workers", 0, cwd=".")
    cli(*changed[1:3], mapping[-1], rating[-1], changed[3], "run", cwd=".")
    assert "Not known" not in Path("run/report.html").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.parametrize("tails", [3, 1000])
def test_the_fit_of_the_disturbance_is_read_from_the_run(tails):
    steps = np.random.default_rng(0).standard_t(tails, 4000)
    fitted = ast.fit({"step": steps}, columns=["step"], horizon=10, law="gaussian")
    saved(walk(Walk(4), 10, disturbance=fitted.disturbance))
    text = sections(markup_of("run"))
    assert f"values run from {steps.min():.3g} to {steps.max():.3g}" in text["sure"]
    assert ("DOES NOT FIT" in text["sure"]) == (tails == 3)
    assert all(miss in text["sure"] for miss in fitted.diagnosis.misses)
    assert "step fitted, gaussian: std" in text["model"]


def test_a_head_on_collision_is_drawn_where_the_fronts_meet():
    # They close at 50 m/s on a gap of 105.5 m, and are side by side 0.08 s later.
    oncoming = Scripted(("van", 4, 2, 109.5, 1.5, -30, 0), 2.5, speed=20.0, time_step=0.5)
    saved(Problem(oncoming, Gaussian(std=[1.0]), horizon=8))
    opening = sections(markup_of("run"))["verdict"]
    assert "Collision at 2.11 s" in opening
    assert "Its step ends at 2.5 s. Plots and causes give the ends of steps." in opening
    assert "the ego's front left" in opening
    assert "van: the one that it collides with" in opening


def test_a_failure_that_came_by_chance_is_not_shown_as_rare():
    result = saved(walk(Walk(4), 20))
    markup = markup_of("run")
    draws = result.draws.counts
    assert f"It fails by chance: {draws.failures} of {draws.episodes} draws did" in markup
    assert not Page(markup).all("svg", "scale")


def test_a_loosened_requirement_is_not_simply_better():
    for out, limit in (("old", 2), ("new", 4)):
        saved(swerve(requirements={"near": f"always(heading < {limit / 10})"}), out, solver="cem")
    warning = "What counts as a failure has changed"
    assert warning in Page(markup_of("new", baseline="old")).text.partition("What this does")[0]
    assert warning in str(ast.compare("old", "new"))
    assert warning not in str(ast.compare("old", "old"))


def test_a_gate_that_is_clearly_missed_says_so():
    assert "is not under 0.001" in markup_of(estimated(walk(Walk(2), 5), high_below=1e-3))
    never = estimated(walk(Walk(99), 5), "never", high_below=1e-3)
    assert "is not shown to be under 0.001" in markup_of(never)


def test_readings_show_no_dust_of_arithmetic():
    assert _rounded(np.array([0.1 + 0.2, 0.3, 0.3]), 4) == [0.3] * 3
    assert _rounded(np.array([1 / 3, 1 / 3 + 1e-16]), 4) == [0.3333] * 2
    assert _rounded(np.array([5, 6.9e-13]), 4) == [5, 0]
    assert _rounded(np.array([101_325.1, 101_325.2]), 4) == [101_325.1, 101_325.2]
