"""Variants from CSV files as people save them."""

import re
from pathlib import Path

import pytest

from ast_sampling import ASTSimulator, Gaussian, InputError, Problem, Uniform
from ast_sampling.campaigns.plan import read_plan


class Car(ASTSimulator):
    def __init__(self, braking=9.0, lanes=1, road="01", wet=False, m=1.0, M=1.0, gap=0.0):  # noqa: N803
        pass

    def simulate(self, actions, s_0):
        return -1, None


CAR = Problem(Car, Gaussian(std=[1.0]), 5, {"speed": 10.0, "gap": Uniform(5, 9)})
CLEAN = "name,speed,braking,horizon\ncafé,9.5,6,40\nfast,11.125,,50\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")


def variants(content):
    Path("table.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    plan = read_plan({"problems": "walk1d", "variants": "table.csv"}, {})
    return [(each.name, each.resolve(CAR)) for each in plan.variants]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        SEMICOLONS,
        SEMICOLONS.encode("cp1252"),
        SEMICOLONS.replace(";", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        f"sep=;\n{SEMICOLONS}",
        f"Scenarios, draft, second, try, May\n\n{SEMICOLONS};;;\n\n",
        f"Scenarios,,,\nExported,2026-05-01,,\n{CLEAN}",
        "".join(f",{line},,\n" for line in CLEAN.splitlines()),
        CLEAN.replace(",", " , ").replace("café", ' "café" '),
        CLEAN.replace("name,speed,braking", "NAME,Initial state [0],Simulator.Braking"),
        'Horizon,Notes,braking,speed,name\n40,"a,\nb",6,"9,5",café\n5e1,,,"11,125",fast',
    ],
)
def test_however_a_table_was_saved_it_reads_the_same(content):
    expected = [
        ("café", {"horizon": 40, "initial_state.speed": 9.5, "simulator.braking": 6.0}),
        ("fast", {"horizon": 50, "initial_state.speed": 11.125}),
    ]
    assert repr(variants(content)) == repr(expected)


@pytest.mark.parametrize(
    ("content", "key", "value"),
    [
        ("My title\nspeed\n9,5\n", "initial_state.speed", 9.5),
        ("speed;lanes\n1.234,5;\n", "initial_state.speed", 1234.5),
        ("speed;lanes\n1,250;\n", "initial_state.speed", 1.25),
        ("speed,lanes\n1.250,\n", "initial_state.speed", 1.25),
        ("speed\n\u22121\u00a0000\n", "initial_state.speed", -1000.0),
        ("lanes\n2.0\n", "simulator.lanes", 2),
        ("road\n007\n", "simulator.road", "007"),
        ("wet\nFALSE\n", "simulator.wet", False),
        ("M\n2\n", "simulator.M", 2.0),
    ],
)
def test_a_cell_takes_the_type_of_what_it_replaces(content, key, value):
    assert repr(variants(content)) == repr([(None, {key: value})])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("speed,horizon\n9,40\n\n9,5,40\n", "row 4 has 3 cells for 2 headings"),
        ("speed,horizon\n9,40\n9\n", "row 3 has 1 cells for 2 headings"),
        ('speed,notes\n9,"open\n8,x\n', "row 2 cannot be read"),
        ("speed,,horizon\n9,1,40\n", "row 2 has '1' in column 2, which has no heading"),
        ("speed,speed\n9,8\n", "repeats the heading 'speed'"),
        ("speed,Speed\n9,8\n", "initial_state.speed is given twice"),
        ("name,speed\na,9\nTotal,9\n", "row 3, 'Total', seems to sum up"),
        ("speed;horizon\n9,5;1.200\n", "'1.200' is ambiguous"),
        ("speed\thorizon\n1,250\t40\n", "'1,250' is ambiguous"),
        ("speed,horizon\n9 m/s,40\n", "'9 m/s' is not a number"),
        ("wet\nperhaps\n", "neither true nor false"),
        ("sped\n9\n", "Did you mean 'speed'?"),
        ("gap\n9\n", "could be initial_state.gap or simulator.gap"),
        ("speed,horizon\n", "a row for each variant"),
        (b"PK\x03\x04\x00\x00", "save it as CSV"),
    ],
)
def test_what_could_be_misread_is_refused(content, message):
    with pytest.raises(InputError, match=re.escape(message)):
        variants(content)
