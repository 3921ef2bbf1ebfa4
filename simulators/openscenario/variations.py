"""A file of parameter variations, as the law of a scenario's initial state."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ast_sampling import Channels, Disturbance, InputError

from . import constraints
from .catalogs import Catalogs
from .constrained import constrained
from .distributions import (
    CONTINUOUS,
    MOST_VALUES,
    Choice,
    Continuum,
    Row,
    SteppedRange,
    limits,
    poisson_weights,
    steps_of,
    weight_of,
)
from .document import Element, Value, beside, read
from .parameters import TYPES, Scope, declarations, nearest, typed

Factor = Choice | Continuum


def is_variation(file: Path) -> bool:
    return bool(read(file, "scenario").children("ParameterValueDistribution"))


class Variation:
    """What a <ParameterValueDistribution> varies, within its scenario's constraints.

    Attributes:
        scenario_file: The scenario that it names.
        fixed: The parameters that it gives one value.
    """

    def __init__(self, file: str | os.PathLike[str]) -> None:
        root = read(Path(file).absolute(), "variation file")
        root.only(children="FileHeader ParameterValueDistribution")
        # Its values may be expressions, though of no parameter.
        scope = Scope(root, {}, Catalogs(root))
        body = root.child("ParameterValueDistribution").within(scope)
        body.only(children="ScenarioFile Deterministic Stochastic")
        self.scenario_file = beside(body.child("ScenarioFile"), "filepath")
        if not self.scenario_file.is_file():
            body.child("ScenarioFile").refuse(f"names {self.scenario_file}, which is missing")
        self._scenario = read(self.scenario_file, "scenario")
        self.scenario_file, self._declared = self._scenario.file, declarations(self._scenario)
        self._given: set[str] = set()
        self.fixed: dict[str, Value] = {}
        self._file, factors = root.file, self._factors(body.child("Deterministic", "Stochastic"))
        self._inputs = constraints.constraint_inputs(self._scenario, self._given)
        with self._naming_the_file():
            self._varied = self._narrowed(factors)

    @cached_property
    def law(self) -> Disturbance | None:
        """That of the parameters that vary, by name. None if there are none."""
        laws: dict[str, Disturbance] = {}
        for group in _tied(self._varied, self._inputs.values()):
            with self._naming_the_file():
                laws |= self._laws(group)
        return Channels(laws) if laws else None

    @contextlib.contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self._file}: {error}") from None

    def _factors(self, element: Element) -> list[Factor]:
        if element.tag == "Stochastic":
            # The budget and the seed of the run stand in for these two.
            element.only("numberOfTestRuns randomSeed", "StochasticDistribution")
        else:
            element.only(
                children="DeterministicSingleParameterDistribution "
                "DeterministicMultiParameterDistribution"
            )
        factors = []
        for each in element.children():
            if each.tag == "DeterministicMultiParameterDistribution":
                each.only(children="ValueSetDistribution")
                factor: Factor = self._value_sets(each.child())
            else:
                each.only("parameterName", " ".join(self._kinds(element.tag)))
                factor = self._single(self._name(each, "parameterName"), each.child())
            if repeated := self._given.intersection(factor.names):
                each.refuse(f"varies {min(repeated)} a second time")
            self._given.update(factor.names)
            factors.append(factor)
        return factors

    @staticmethod
    def _kinds(family: str) -> list[str]:
        if family == "Stochastic":
            return ["ProbabilityDistributionSet", "PoissonDistribution", *CONTINUOUS]
        return ["DistributionSet", "DistributionRange"]

    def _name(self, element: Element, attribute: str) -> str:
        name = element.within(None).text(attribute).removeprefix("$")
        if name not in self._declared:
            element.refuse(
                f"varies {name}, which {self.scenario_file.name} does not declare. "
                f"{nearest(name, self._declared)}"
            )
        return name

    def _type(self, name: str) -> str:
        return self._declared[name].choice("parameterType", TYPES)

    def _typed(self, name: str, value: Value, element: Element) -> Value:
        return typed(value, self._type(name), element, name)

    def _single(self, name: str, element: Element) -> Factor:
        is_real = self._type(name) == "double"

        def choice(weighted: Iterable[tuple[Value, float]]) -> Choice:
            rows = (((self._typed(name, value, element),), weight) for value, weight in weighted)
            return _choice(element, (name,), rows)

        if element.tag == "DistributionRange":
            steps, (low, high) = steps_of(element), limits(element)
            if is_real and low < high and not self._must_equal(name):
                return Continuum(element, (name,), SteppedRange(low, high, steps))
            return choice((each, 1.0) for each in steps)
        if element.tag == "PoissonDistribution":
            return choice(poisson_weights(element).items())
        if element.tag in CONTINUOUS:
            if not isinstance(law := CONTINUOUS[element.tag](element), Disturbance):
                return choice([(law, 1.0)])
            if not is_real:
                element.refuse(
                    f"gives real numbers, and {name} is of type {self._type(name)}. "
                    "Use <ProbabilityDistributionSet>"
                )
            return Continuum(element, (name,), law)
        element.only(children="Element")
        is_weighted, rows = element.tag == "ProbabilityDistributionSet", []
        for each in element.children():
            each.only("value weight" if is_weighted else "value")
            value = self._typed(name, each.value("value"), each)
            rows.append(((value,), weight_of(each) if is_weighted else 1.0))
        return _choice(element, (name,), rows)

    def _must_equal(self, name: str) -> bool:
        """Whether a constraint asks for single values, which a continuous law would never hit."""
        return any(each.attributes.get("rule") == "equalTo" for each in self._declared[name].walk())

    def _value_sets(self, element: Element) -> Choice:
        element.only(children="ParameterValueSet")
        sets: list[tuple[Element, dict[str, Value]]] = []
        for each in element.children():
            each.only(children="ParameterAssignment")
            sets.append((each, values := {}))
            for assignment in each.children():
                assignment.only("parameterRef value")
                if (name := self._name(assignment, "parameterRef")) in values:
                    assignment.refuse(f"gives {name} a second value")
                values[name] = self._typed(name, assignment.value("value"), assignment)
        names = tuple(dict.fromkeys(name for _, values in sets for name in values))
        rows = (
            tuple(values[name] if name in values else self._default(name, each) for name in names)
            for each, values in sets
        )
        return _choice(element, names, ((row, 1.0) for row in rows))

    def _default(self, name: str, value_set: Element) -> Value:
        if "$" in (text := self._declared[name].text("value")):
            value_set.refuse(
                f"needs a value for {name}, as the other sets have: its default is {text}"
            )
        return self._typed(name, text, self._declared[name])

    def _narrowed(self, factors: list[Factor]) -> list[Factor]:
        """Dropping values may fix a parameter, and so leave a constraint to one other factor."""
        before, factors = None, self._varying(factors)
        while factors != before:
            before, factors = factors, self._varying([self._allowed(it, factors) for it in factors])
        varied = {name for each in factors for name in each.names}
        settled = {name: own for name, own in self._inputs.items() if own.isdisjoint(varied)}
        constraints.check(constraints.declaring(self._scenario, settled), self.fixed)
        return factors

    def _laws(self, tied: list[Factor]) -> dict[str, Disturbance]:
        laws = {", ".join(each.names): each.law() for each in tied}
        joint = Channels(laws)
        tests = {name: it for name, it in self._inputs.items() if not it.isdisjoint(joint.names)}
        owner = constraints.without_folder(constraints.declaring(self._scenario, tests))
        rule = constraints.Rule(owner, self.fixed, joint.names, joint.levels())
        law = constrained(laws, rule) if tests else None
        return laws if law is None else {", ".join(law.names): law}

    def _allowed(self, factor: Factor, factors: list[Factor]) -> Factor:
        """Without the values that break a constraint whatever the other factors are."""
        others = {name for each in factors if each is not factor for name in each.names}
        tests = {
            name: own
            for name, own in self._inputs.items()
            if own.isdisjoint(others) and not own.isdisjoint(factor.names)
        }
        if not (tests and isinstance(factor, Choice)):
            return factor
        owner = constraints.declaring(self._scenario, tests)
        values = {
            row: self.fixed | dict(zip(factor.names, row, strict=True)) for row in factor.weights
        }
        weights = {
            row: it for row, it in factor.weights.items() if constraints.keeps(owner, values[row])
        }
        if not weights:
            constraints.check(owner, next(iter(values.values())))  # which says why
        return replace(factor, weights=weights)

    def _varying(self, factors: list[Factor]) -> list[Factor]:
        """Moves each parameter that has only one value to `fixed`."""
        kept: list[Factor] = []
        for factor in factors:
            if isinstance(factor, Continuum):
                kept.append(factor)
                continue
            columns = dict(zip(factor.names, zip(*factor.weights, strict=True), strict=True))
            varied = {name: own for name, own in columns.items() if len(set(own)) > 1}
            self.fixed |= {name: own[0] for name, own in columns.items() if name not in varied}
            if varied:
                rows = zip(zip(*varied.values(), strict=True), factor.weights.values(), strict=True)
                kept.append(Choice(factor.element, tuple(varied), dict(rows)))
        return kept


def _choice(element: Element, names: tuple[str, ...], rows: Iterable[tuple[Row, float]]) -> Choice:
    """A row that comes twice is one row. Only weights that the file states add up."""
    weights: dict[Row, float] = {}
    adds_up = element.tag == "ProbabilityDistributionSet"
    for row, weight in rows:
        if weight:
            weights[row] = weight + weights.get(row, 0.0) * adds_up
    if not weights:
        element.refuse("has no value to choose")
    if len(weights) > MOST_VALUES:
        element.refuse(f"lists more than the limit of {MOST_VALUES:,} values")
    return Choice(element, names, weights)


def _tied(factors: list[Factor], inputs: Iterable[set[str]]) -> list[list[Factor]]:
    """The factors in groups that share no constraint, each in the place of its first."""
    leaders = list(range(len(factors)))
    for names in inputs:
        touched = {leaders[i] for i, each in enumerate(factors) if not names.isdisjoint(each.names)}
        leaders = [min(touched) if each in touched else each for each in leaders]
    pairs = list(zip(factors, leaders, strict=True))
    return [[each for each, own in pairs if own == leader] for leader in sorted(set(leaders))]
