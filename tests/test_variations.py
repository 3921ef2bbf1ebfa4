"""Variation files as laws. The expected figures are worked out by hand."""

import itertools
import pickle

import numpy as np
import pytest
from scenario_files import (
    copy_example,
    edit,
    listed,
    single,
    span,
    stepped,
    stochastic,
    value_sets,
    write_variation,
)
from scipy.special import ndtri

from ast_sampling import InputError
from ast_sampling.solvers.grid import grid_of
from ast_simulators.openscenario.variations import Variation

QUANTILES = ndtri((np.arange(4000) + 0.5) / 4000)[:, None, None]


@pytest.fixture
def folder(tmp_path):
    return copy_example(tmp_path)


def draws(law, count=4000):
    normals = np.random.default_rng(0).standard_normal((count, 1, law.size))
    return dict(zip(law.names, law.from_normal(normals)[:, 0].T, strict=True))


def rows(law):
    levels = law.levels()
    return sorted(
        tuple(own.get(value) or value for own, value in zip(levels, row, strict=True))
        for row in grid_of(law).tolist()
    )


def test_ranges_are_uniform_over_what_the_constraint_allows_and_the_grid_is_exact(folder):
    law = pickle.loads(pickle.dumps(Variation(folder / "variation.xosc").law))
    values = draws(law, 20_000)
    ego, other = values["EgoSpeed_kph"], values["OtherSpeed_kph"]
    assert (other < ego).all()
    # The rectangle has an area of 600, of which a triangle of 50 is cut off.
    assert (ego < 50).mean() == pytest.approx(250 / 550, abs=0.01)
    assert (other > 40).mean() == pytest.approx(150 / 550, abs=0.01)
    assert (ego - other < 1).mean() == pytest.approx(10.5 / 550, rel=0.15)
    assert law.surprise(np.array([[45, 44, 30, 0], [45, 46, 30, 0.0]])).tolist() == [0, np.inf]
    every = itertools.product((40, 50, 60), (20, 30, 40, 50), (20, 30, 40), ("car", "van"))
    assert rows(law) == [each for each in every if each[1] < each[0]]


def test_a_constrained_law_has_an_inverse_and_a_density(folder):
    ranges = stepped("EgoSpeed_kph", 40, 60, 10), stepped("OtherSpeed_kph", 20, 50, 10)
    law = Variation(write_variation(folder, *ranges)).law
    values = np.column_stack([*draws(law).values()])[:, None]
    assert law.from_normal(law.to_normal(values)) == pytest.approx(values)
    assert law.log_likelihood(values) == pytest.approx(-np.log(550), abs=0.005)


def test_listed_values_that_are_tied_are_equally_likely(folder):
    sets = listed("EgoSpeed_kph", 30, 50), listed("OtherSpeed_kph", 20, 40, 60)
    law = Variation(write_variation(folder, *sets)).law
    pairs, counts = np.unique(np.column_stack([*draws(law).values()]), axis=0, return_counts=True)
    assert pairs.tolist() == [[30, 20], [50, 20], [50, 40]]
    assert counts / 4000 == pytest.approx(1 / 3, abs=0.025)


def test_a_constraint_is_followed_through_a_derived_parameter(folder):
    derived = (
        '<ParameterDeclaration name="Half" parameterType="double" value="${$EgoSpeed_kph/2}"/>'
    )
    edit(folder / "cut_in.xosc", 'value="55"/>', f'value="90"/>{derived}')
    edit(folder / "cut_in.xosc", 'value="$EgoSpeed_kph"', 'value="$Half"')
    law = Variation(write_variation(folder, stepped("EgoSpeed_kph", 60, 100, 10))).law
    assert rows(law) == [(90,), (100,)]
    assert 80 < draws(law)["EgoSpeed_kph"].min() < 80.1


def test_value_sets_stay_together_and_single_values_are_fixed(folder):
    sets = value_sets(
        {"Model": "van", "Ahead_m": "${50 / 2}", "EgoSpeed_kph": 45},
        {"Model": "car", "EgoSpeed_kph": 45},
        {"Model": "car", "EgoSpeed_kph": 45},
    )
    variation = Variation(write_variation(folder, sets, listed("OtherSpeed_kph", 10, 50)))
    assert variation.fixed == {"EgoSpeed_kph": 45, "OtherSpeed_kph": 10}
    assert variation.law.names == ("Model", "Ahead_m")
    assert rows(variation.law) == [("car", 30), ("van", 25)]


def test_steps_reach_the_upper_limit_and_whole_numbers_stay_whole(folder):
    file = write_variation(folder, stepped("Ahead_m", 0, 0.3, 0.1))
    assert rows(Variation(file).law) == [(0,), (0.1,), (0.2,), (0.3,)]
    edit(folder / "cut_in.xosc", '"double" value="30"', '"int" value="30"')
    law = Variation(write_variation(folder, stepped("Ahead_m", 20, 26, 3))).law
    assert set(draws(law)["Ahead_m"]) == {20, 23, 26}


BINS = f'<Bin weight="3">{span(0, 1)}</Bin><Bin weight="1">{span(4, 8)}</Bin>'
ELEMENTS = '<Element value="10" weight="1"/><Element value="20" weight="3"/>'
MOMENTS = 'expectedValue="30" variance="16"'
# The mean and the variance.
STOCHASTIC = {
    f"<UniformDistribution>{span(10, 22)}</UniformDistribution>": (16, 12),
    f"<NormalDistribution {MOMENTS}/>": (30, 16),
    f"<NormalDistribution {MOMENTS}>{span(30, 99)}</NormalDistribution>": (33.192, 5.814),
    f"<NormalDistribution {MOMENTS}>{span(26, 34)}</NormalDistribution>": (30, 4.658),
    f"<LogNormalDistribution {MOMENTS}/>": (30, 16),
    f"<LogNormalDistribution {MOMENTS}>{span(29.9, 30.1)}</LogNormalDistribution>": (30, 0.04 / 12),
    '<PoissonDistribution expectedValue="7"/>': (7, 7),
    f'<PoissonDistribution expectedValue="3">{span(0, 1)}</PoissonDistribution>': (0.75, 0.1875),
    f"<Histogram>{BINS}</Histogram>": (1.875, 0.25 + 28 / 3 - 1.875**2),
    f"<ProbabilityDistributionSet>{ELEMENTS}</ProbabilityDistributionSet>": (17.5, 18.75),
}


@pytest.mark.parametrize("inner", STOCHASTIC, ids=range(len(STOCHASTIC)))
def test_each_stochastic_distribution(folder, inner):
    law = Variation(write_variation(folder, stochastic("Ahead_m", inner), family="Stochastic")).law
    values = pickle.loads(pickle.dumps(law)).from_normal(QUANTILES)
    assert (values.mean(), values.var()) == pytest.approx(STOCHASTIC[inner], rel=0.005)


def test_a_constraint_cuts_a_stochastic_distribution(folder):
    normal = stochastic("OtherSpeed_kph", '<NormalDistribution expectedValue="55" variance="16"/>')
    law = Variation(write_variation(folder, normal, family="Stochastic")).law
    values = law.from_normal(QUANTILES)
    assert values.max() < 55
    assert values.mean() == pytest.approx(55 - 3.192, abs=0.02)
    with pytest.raises(InputError, match="no grid"):
        grid_of(law)


@pytest.mark.parametrize(
    ("distribution", "message"),
    [
        (
            single("Ahead_m", '<UserDefinedDistribution type="x"/>'),
            "line 3: <UserDefinedDistribution>",
        ),
        (listed("Ahead", 1, 2), "line 3.*does not declare. Did you mean Ahead_m"),
        (listed("Ahead_m", 1, "far"), "line 3.*of type double, the value 'far'"),
        (listed("Ahead_m"), "has no value"),
        (listed("Ahead_m", 1, 2) * 2, "varies Ahead_m a second time"),
        (stepped("Ahead_m", 0, 1, 0), "a positive number for stepWidth"),
        (stepped("Ahead_m", 2, 1, 1), "above the upperLimit"),
        (stepped("Ahead_m", 0, 1e12, 1e-12), "limit of 10,000 values"),
        (listed("OtherSpeed_kph", 60, 70), "OtherSpeed_kph is 60.*lessThan 55"),
        (stepped("OtherSpeed_kph", 60, 70, 5), "no values of OtherSpeed_kph keep"),
    ],
    ids=range(10),
)
def test_what_is_refused(folder, distribution, message):
    with pytest.raises(InputError, match=f"varied.xosc.*{message}"):
        _ = Variation(write_variation(folder, distribution)).law
