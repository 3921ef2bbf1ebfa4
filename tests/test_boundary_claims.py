"""What a map says is true as a reader takes it: of its boxes, its requirements and its share."""

import csv
from dataclasses import dataclass, replace

import numpy as np
import pytest
import scipy.stats
from boundary_toys import Latching, Region, in_a_cube, noisy_margin

import ast_sampling as ast
from ast_sampling import ASTSimulator, Gaussian, InputError, Problem, Signals, Uniform
from ast_sampling.analysis.boundary.design import Design, DesignPurpose
from ast_sampling.analysis.boundary.evidence import failing_share, share_of_part
from ast_sampling.analysis.boundary.learning import Learned, MapLearner
from ast_sampling.analysis.boundary.model import Classifier, Model
from ast_sampling.analysis.boundary.parameters import Parameters
from ast_sampling.analysis.boundary.population import Population


@dataclass(frozen=True, eq=False, kw_only=True)
class SumAbove(Classifier):
    """A model that is exactly right."""

    parameters: Parameters
    limit: float

    def __call__(self, inputs):
        pairs = zip(self.parameters.each, inputs.T, strict=True)
        return 1.0 * (sum(each.unscaled(own) for each, own in pairs) > self.limit)


def thresholds_of_a_sum(limit, size, is_independent=True):
    """With episodes that crowd the failing corner, as chosen ones do."""
    found = ast.boundary(in_a_cube(lambda *_: 1, size, has_distance=False), 2, workers=0)
    values = 1 - np.random.default_rng(0).random((200, size)) * 2 * (1 - limit / size)
    design = Design.planned(values, DesignPurpose.LEARNING, failed=values.sum(axis=1) > limit)
    model = Model(SumAbove(parameters=found.parameters, limit=limit, has_skill=True))
    found = replace(found, design=design, model=model, is_independent=is_independent)
    vars(found)["importance"] = {f"p{place}": 1 / size for place in range(size)}
    return found.thresholds


@pytest.mark.parametrize(
    ("limit", "size", "is_independent", "has_some"),
    [
        (4.2, 6, True, True),
        (4.6, 6, True, False),
        (5.3, 6, True, False),
        (3.75, 4, True, True),
        (3.3, 4, False, False),
        (2.0, 3, False, True),
    ],
)
def test_a_box_fails_as_often_as_it_says(limit, size, is_independent, has_some):
    thresholds, rng = thresholds_of_a_sum(limit, size, is_independent), np.random.default_rng(1)
    assert thresholds or not has_some
    for each in thresholds:
        low, high = np.zeros(size), np.ones(size)
        for condition in each.conditions:
            place = int(condition.parameter[1:])
            low[place], high[place] = condition.above or 0, condition.up_to or 1
        rate = (rng.uniform(low, high, (20_000, size)).sum(axis=1) > limit).mean()
        assert each.rate == pytest.approx(rate, abs=0.03 if is_independent else 0.06)
        if each.covers is not None:
            whole = scipy.stats.irwinhall(size).sf(limit)
            assert each.covers == pytest.approx(rate * np.prod(high - low) / whole, abs=0.04)


@pytest.mark.parametrize(
    ("has_distance", "workers"),
    [
        (True, 0),
        pytest.param(False, 0, marks=pytest.mark.slow),
        pytest.param(True, 1, marks=[pytest.mark.slow, pytest.mark.exhaustive]),
    ],
)
def test_a_leak_leaves_no_verdict(has_distance, workers, tmp_path):
    sound = in_a_cube(lambda x, y: 0.7 - x, 2)
    leaky = sound.replace(simulator=Latching(has_distance))
    found = ast.boundary(leaky, 14, workers=workers, out=tmp_path)
    assert found.exit_status == ast.open_boundary(tmp_path).exit_status == 3
    assert found.warnings[0] == found.doubt == str(found.run.irregularity)
    assert str(found).startswith("No verdict")
    assert "holds even if" not in str(found)
    assert not ast.compare(ast.boundary(sound, 14, workers=0), found)
    with pytest.raises(InputError):
        ast.boundary(leaky, 14, workers=0, start_from=tmp_path)


def test_the_checks_are_paid_from_the_budget_and_run_nothing_that_is_excluded():
    ran = []

    def margin(x, y):
        ran.append(x < y)
        return 0.5 - x

    problem = in_a_cube(margin, 2, validity=lambda state, *_: state[0] < state[1])
    found = ast.boundary(problem, 60, workers=0, batch=27)
    assert (found.exit_status, found.doubt, found.run.best_failures) == (0, None, [])
    assert found.episodes < len(ran) <= 60
    assert all(ran)


@pytest.mark.slow
def test_noise_is_no_leak():
    problem = in_a_cube(noisy_margin, 2)
    found = ast.boundary(problem, 14, workers=1)
    assert (found.run.irregularity.cause, found.exit_status) == ("noise", 0)


class TwoMargins(ASTSimulator):
    def describe_signals(self):
        return Signals(time_step=1.0, units={"a": "", "b": ""})

    def simulate(self, actions, s_0):
        return -1, {"a": np.array([0.6 - s_0[0]]), "b": np.array([0.8 - s_0[1]])}


@pytest.mark.slow
def test_it_says_which_requirement_broke(tmp_path):
    required = {"smooth": "always(a > 0)", "no_crash": "always(b > 0)", "far": "always(a > -9)"}
    ranges = {"x": Uniform(0, 1), "y": Uniform(0, 1)}
    problem = Problem(TwoMargins(), None, 1, ranges, requirements=required)
    ast.boundary(problem, 56, workers=0, batch=14, out=tmp_path)
    found = ast.open_boundary(tmp_path)
    table = found.table()
    broke = {"smooth": table["initial_state.x"] > 0.6, "no_crash": table["initial_state.y"] > 0.8}
    assert found.failures_by_requirement == {k: v.sum() for k, v in broke.items()} | {"far": 0}
    for name, share in {"smooth": 0.4, "no_crash": 0.2, "far": 0}.items():
        own = found.by_requirement[name]
        assert own.low <= share < own.high < share + 0.35
    assert f"no_crash: {broke['no_crash'].sum()} episodes, and " in str(found)
    assert found.to_dict()["by_requirement"]["far"]["share"] == 0
    assert "What broke" in ast.write_report(found).path.read_text()
    with ast.export(found, "csv").path.open(newline="") as file:
        cells = [set(row["violated"].split(", ")) - {""} for row in csv.DictReader(file)]
    assert cells == [{name for name in broke if broke[name][row]} for row in range(56)]

    unkept = replace(
        found.design, violated=np.empty((56, 0), bool), has_violated=np.zeros(56, bool)
    )
    older = replace(found, design=unkept)
    assert older.by_requirement == {}
    assert f"not kept for {found.failures} failures" in str(older)


def checks_by(model, count):
    """Batches of checks of one parameter, under a model that is given as a function."""
    problem, rng = in_a_cube(min, 1), np.random.default_rng(0)
    pool, _ = (population := Population(problem)).draw(rng, 1)
    nothing = Design.planned(pool.states[:0], DesignPurpose.EARLIER)
    parameters = Parameters.of(problem.space.initial, pool.states)
    learner = MapLearner(population, parameters, Learned(nothing, nothing.values), 0, None)
    return [learner._checks(pool, model(pool.states[:, 0]), 80, rng)[1] for _ in range(count)]


@pytest.mark.parametrize(("start", "stop"), [(0.0, 0.05), (0.15, 0.25), (0.9, 0.93)])
def test_the_interval_of_a_part_holds_whether_or_not_the_model_foresees_it(start, stop):
    answers = []
    for design in checks_by(lambda x: scipy.stats.norm.cdf(0.2 - x, scale=0.01), 150):
        x = design.values[:, 0]
        design.failed[:] = (x < 0.25) | ((x > 0.9) & (x < 0.93))
        answers.append(share_of_part(design, (x > start) & (x < stop)))
    shares, lows, highs, _ = np.transpose(answers)
    assert shares.mean() == pytest.approx(stop - start, abs=0.008)
    assert max((highs < stop - start).mean(), (lows > stop - start).mean()) <= 0.04


def test_with_no_random_failure_the_share_is_not_the_models_noise():
    for design in checks_by(lambda x: 0.3 * (x < 0.01), 10):
        share, low, high, _ = failing_share(design)
        assert share == low == 0 < high


@pytest.mark.parametrize("law", [scipy.stats.loguniform(0.01, 1), Gaussian(1.0)])
def test_under_a_law_that_is_not_flat_the_share_is_not_of_the_ranges(law):
    problem = Problem(Region(lambda x, y: 0.5 - y), None, 1, {"x": law, "y": Uniform(0, 1)})
    headline = str(ast.boundary(problem, 8, workers=0)).splitlines()[0]
    assert "of episodes under its laws" in headline
