"""One failure leads everywhere, and what is said of it and of its cause is true."""

import csv
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from report_cases import Page
from test_explain import Formula, explained
from toys import Walk, walk

from ast_sampling import (
    ASTReward,
    Gaussian,
    Problem,
    Uniform,
    assert_no_failure,
    compare,
    explain,
    export,
    open_run,
    replay,
    resume,
    search,
    write_report,
)
from ast_sampling.problems.changes import differences
from ast_sampling.report.modes import modes_of
from ast_sampling.results.causes import causes_of, sentence
from ast_sampling.results.explanation import open_explanation

slow = pytest.mark.slow


def first_of_each(problem):
    """The episode that each reader is given first."""
    result = open_run("run")
    with Path(export("run", "csv")).open() as file:
        row = next(csv.DictReader(file))
    return {
        int(re.search(r"It is episode (\d+), the", str(result))[1]),
        result.to_dict()["best"]["episode"],
        modes_of(result, open_explanation("run"))[0].failure.episode,
        next(iter(replay("run", problem=problem).paths)),
        int(row["episode"]),
        int(np.load(export("run", "npz"))["episode"][0]),
        *(
            json.loads(Path(export("run", format)).read_text())["failures"][0]["episode"]
            for format in ("json", "suite")
        ),
    }


@slow
def test_one_failure_leads_before_and_after_explain_and_after_a_resume():
    problem = walk(Walk(4), 5)  # whose least surprise is 4² / 10
    best = search(problem, "random", episodes=100, workers=0, out="run").best
    assert first_of_each(problem) == {best.episode}
    explanation = explain("run", problem=problem)
    assert explanation.modes[0].failure.surprise < 1.7 < 1.1 * 1.6 < best.surprise
    assert first_of_each(problem) == {best.episode} == {explanation.to_dict()["best_episode"]}
    first = str(explanation).split("\n\n")[1]
    assert f"Surprise {best.surprise:.4g} (" in first
    assert f"episode {best.episode}." in first

    result = resume("run", problem=problem, episodes=130)
    assert first_of_each(problem) == {result.best.episode}
    for words in (str(result), Page(write_report("run").path.read_text()).text):
        assert re.search(r"Explaining met a likelier failure.*?with surprise 1\.6", words)
    carried = search(problem, "random", episodes=40, start_from="run", workers=0)
    assert carried.best.surprise == explanation.modes[0].failure.surprise


def test_a_best_failure_in_no_explained_mode_is_still_the_picture():
    explanation = explained(walk(Walk(4), 5), "random", episodes=100, budget=100)
    result = open_run("run")
    others = [each for each in explanation.modes if result.best.episode not in each.members]
    first, *rest = modes_of(result, replace(explanation, modes=others))
    assert (first.failure, first.explained, len(rest)) == (result.best, None, len(others))


class Wildness(ASTReward):
    """Prefers the least likely."""

    def give_rewards(self, actions, info):
        return info["surprise"] + 100.0 * info["is_goal"]


WILD = {"solver": "random", "episodes": 200, "keep": 3, "workers": 0}


@slow
def test_under_another_reward_nothing_is_called_most_likely():
    problem = walk(Walk(4), 5, reward=Wildness())
    result = search(problem, out="run", **WILD)
    history = result.history
    least = history.surprises[history.outcomes == "failed"].min()
    kept = min(result.best_failures, key=lambda each: each.surprise)
    assert least < kept.surprise < result.best.surprise
    explanation = explain("run", problem=problem, budget=200)
    page = Page(write_report("run").path.read_text()).text
    for words in (str(result), Page(result._repr_html_()).text, page):
        assert "failure with the highest return" in words
        assert f"It is episode {kept.episode}: " in words
        assert f"with surprise {least:.4g}, which its reward did not keep" in words
    for words in (str(result), result._repr_html_(), page, str(explanation)):
        assert not re.search(r"most likely|likeliest (failure|member|, s|\d)", words)
    assert "did not keep" in str(compare(result, result))


def test_a_gate_cannot_pass_on_a_likely_failure_that_the_reward_dropped():
    problem = walk(Walk(4), 5, reward=Wildness())
    kept = min(each.surprise for each in search(problem, **WILD).best_failures)
    with pytest.raises(AssertionError, match="its reward kept only less likely ones"):
        assert_no_failure(problem, surprise_below=kept - 1e-3, **WILD)
    assert_no_failure(problem, surprise_below=1.5, **WILD)


@pytest.mark.parametrize(
    ("replays", "words"),
    [
        ({"replays": 10, "recurrences": 7}, ", which recurred in only 7 of 10 replays"),
        ({"replays": 1, "recurrences": 0}, ", which did not recur in 1 replay"),
        ({"recurrences": 0, "replay_error": "oops"}, ", whose replay ended in an error"),
    ],
)
def test_a_headline_says_when_its_failure_did_not_always_recur(replays, words):
    steady = search(walk(Walk(4), 5), "random", episodes=100, workers=0)
    assert "recur" not in str(steady)
    assert "the most likely failure" in str(steady)
    result = replace(steady, best_failures=[replace(steady.best, **replays)])
    assert str(result).splitlines()[0].endswith(f"{words}.")
    assert f"{words}</h4>" in result._repr_html_()


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([0.25, 0.2, 0.1, 0.06, 0], "falls from 0.25 to 0.06 m over 0 to 2 s"),
        ([0, -3, -2, -2.05, -1], "rises from -3 to -1 m over 0.5 to 2.5 s"),
        ([1, 2, 4, 3, 2], "rises from 1 to 4 and falls to 2 m over 0 to 2.5 s"),
        ([1, 4, 1, 3, 1], "wavers, with a mean of 2 and a peak of 4 m, over 0 to 2.5 s"),
        (
            [0.1, -0.3, 0.1, -0.2, 0.3],
            "wavers, with a mean of 0 and a peak of -0.3 m, over 0 to 2.5 s",
        ),
        ([2, 2, 0, 1, 3], "is 2 m from 0 to 1 s, then rises from 1 to 3 m over 1.5 to 2.5 s"),
    ],
)
def test_a_cause_tells_the_course_of_one_episode(values, words):
    law = Gaussian([1.0], names=["x"], units=["m"])
    problem = Problem(Formula(lambda a, _: 1 - a.sum(1), 0.5), law, 5)
    result = search(problem, "random", episodes=20, workers=0)
    failure = replace(result.best, actions=np.array(values, float)[:, None])
    said = sentence(failure, causes_of(failure, result), result)
    assert said == f"It fails at 2.5 s when x {words}."


@slow
def test_a_steady_cause_fails_at_the_very_number_that_is_printed():
    """A third at each of 3 steps reaches 1, and 0.333 does not."""
    problem = Problem(Formula(lambda a, _: 1 - a.sum(1)), Gaussian([1.0]), 3)
    (mode,) = explained(problem, episodes=100).modes
    assert (
        1 <= 3 * float(re.search(r"channel_0 is (0\.\d+) in steps 1 to 3", mode.sentence)[1]) < 1.01
    )
    untested = replace(mode.causes[0], values=np.full(3, 1 / 3))
    assert "is about 0.333 in" in sentence(mode.simplified, [untested], open_run("run"))


@slow
def test_an_interval_is_no_region_where_another_parameter_varies():
    """At x = 1 it fails for any y, and at the middle y from x = 0.8. But (0.8, 0) survives."""
    simulator = Formula(lambda _, s: 0.9 - s[:, 0] - 0.2 * s[:, 1])
    problem = Problem(simulator, None, 1, {"x": Uniform(0, 1), "y": Uniform(0, 1)})
    (mode,) = explained(problem, episodes=100).modes
    point, alone = mode.sentence.split(" With only one of these moved, ")
    x, y = map(float, re.findall(r"is (?:about )?([\d.]*\d)", point))
    assert x + 0.2 * y > 0.899
    assert alone.endswith("With several moved at once it may not.")


def test_a_rebuilt_file_is_one_change():
    def described(digest, gain=1):
        problem = search(walk(), "random", episodes=5, workers=0).problem
        simulator = {"file": f"Car.fmu ({digest * 16})", "gain": gain}
        return problem | {
            "simulator": simulator,
            "files": {"2 (Car.fmu)": digest, "3 (r.fmu)": gain},
        }

    rebuilt = "simulator.file: the file Car.fmu has changed"
    assert differences(described("a"), described("b"), {}, {}) == [rebuilt]
    assert differences(described("a"), described("b", 2), {}, {}) == [
        rebuilt,
        "simulator.gain was 1 and is now 2",
        "the file r.fmu has changed",
    ]


def test_of_several_files_in_one_argument_only_the_changed_one_is_named():
    problem = search(walk(), "random", episodes=5, workers=0).problem

    def changes(old, new):
        both = (problem | {"simulator": {"config": text}} for text in (old, new))
        return differences(*both, {}, {})

    a, b = f"({'a' * 16})", f"({'b' * 16})"
    assert changes(*(f"step=1, road.xml {a}, cars (2).xml {each}" for each in (a, b))) == [
        "simulator.config: the file cars (2).xml has changed"
    ]
    for old, new in [
        (f"step=1, road.xml {a}", f"step=2, road.xml {b}"),
        (f"road.xml {a}", f"road.xml {b}, cars.xml {b}"),
        (f"ego.py {a} and the sources beside it {a}", f"ego.py {a} and the sources beside it {b}"),
    ]:
        assert changes(old, new) == [f"simulator.config was {old!r} and is now {new!r}"]
