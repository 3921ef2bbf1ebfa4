"""Reads what an FMU says about itself, and refuses one that cannot be run here."""

import io
import itertools
import math
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from ast_sampling import InputError, one_of

_XML = "modelDescription.xml"
_NUMBER_TYPES = {"Real": "float64", "Integer": "int32", "Boolean": "bool"} | {
    name: name.lower()
    for name in ["Float32", "Float64"]
    + [f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)]
}


@dataclass(frozen=True)
class Variable:
    """One variable. Its `type` is the one in the name of its FMI functions, as in `setReal`."""

    name: str
    reference: int
    type: str
    shape: tuple[int, ...]
    unit: str
    causality: str
    has_start: bool

    @cached_property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_number(self) -> bool:
        return self.type in _NUMBER_TYPES

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(_NUMBER_TYPES[self.type])

    def nearest(self, value: float) -> Any:
        """The value of this variable's type that is nearest to `value`."""
        if self.type.startswith(("Real", "Float")):
            return value
        if self.type == "Boolean":
            return value >= 0.5
        limits = np.iinfo(self.dtype)
        if not limits.min <= (whole := round(value)) <= limits.max:  # ctypes would wrap it round
            raise InputError(f"{value:g} does not fit {self.name}, whose type is {self.type}")
        return whole

    def fixed_values(self, value: Any) -> list[Any]:
        """The flat values for a setting that the user wrote, which must fit as they are."""
        array = np.array(value, dtype=object)
        values = array.ravel().tolist()
        if self.type == "String":
            fits = all(isinstance(each, str) for each in values)
        else:
            fits = all(
                isinstance(each, int | float | np.number | np.bool_)
                and math.isfinite(each)
                and self.nearest(float(each) if isinstance(each, np.generic) else each) == each
                for each in values
            )
        if not fits or array.shape != self.shape:
            shape = f" with the shape {list(self.shape)}" if self.shape else ""
            raise InputError(f"{self.name} is of type {self.type}{shape}, not {value!r:.80}")
        return values if self.type == "String" else [self.nearest(each) for each in values]


class Group:
    """Variables that are set or read together. Their values are one flat list, in their order.

    Attributes:
        owners: The variable of each value.
        calls: For each run of one type: the type, the references and the number of values.
    """

    def __init__(self, variables: Iterable[Variable]) -> None:
        self.variables = list(variables)
        self.owners = [variable for variable in self.variables for _ in range(variable.size)]
        runs = [list(run) for _, run in itertools.groupby(self.variables, lambda each: each.type)]
        self.calls = [
            (run[0].type, [each.reference for each in run], sum(each.size for each in run))
            for run in runs
        ]

    def nearest(self, values: Sequence[float]) -> list[Any]:
        return [owner.nearest(value) for owner, value in zip(self.owners, values, strict=True)]

    def by_variable(self, values: Sequence[Any]) -> dict[Variable, list[Any]]:
        remaining = iter(values)
        return {each: [*itertools.islice(remaining, each.size)] for each in self.variables}


class Description:
    """The facts that running a co-simulation FMU takes.

    Attributes:
        takes_any_step: Whether its communication step can vary. None if it does not say.
    """

    def __init__(self, file: Path) -> None:
        self.file = file
        model, xml = _read_model(file)
        interface, experiment = model.coSimulation, model.defaultExperiment
        self.is_fmi2: bool = model.fmiVersion == "2.0"
        self.token: str = model.guid
        self.identifier: str = interface.modelIdentifier
        _require_library(file, self.identifier, self.is_fmi2)
        self.can_save_state: bool = interface.canGetAndSetFMUstate
        self.is_single_use: bool = interface.canBeInstantiatedOnlyOncePerProcess
        self.start_time = _number(experiment, "startTime") or 0.0
        self.tolerance = _number(experiment, "tolerance")
        self.internal_step = _number(interface, "fixedInternalStepSize")
        self.time_step = _number(experiment, "stepSize") or self.internal_step
        varies = "canHandleVariableCommunicationStepSize"
        is_said = varies in xml.find("CoSimulation").attrib
        self.takes_any_step: bool | None = getattr(interface, varies) if is_said else None
        self.variables = {each.name: self._variable(each) for each in model.modelVariables}

    def _variable(self, variable: Any) -> Variable:
        enumeration = "Integer" if self.is_fmi2 else "Int64"
        return Variable(
            variable.name,
            variable.valueReference,
            enumeration if variable.type == "Enumeration" else variable.type,
            tuple(variable.shape or ()),
            variable.unit or getattr(variable.declaredType, "unit", None) or "",
            variable.causality,
            variable.causality == "input"
            or (variable.variability != "constant" and variable.initial in ("exact", "approx")),
        )

    def find(self, field: str, name: Any) -> Variable:
        """The variable that the argument `field` names, if it can be used there."""
        if not isinstance(name, str) or name not in self.variables:
            usable = [each.name for each in self.variables.values() if not _misfit(field, each)]
            one_of(f"variable in {field}:", name, usable)
        if reason := _misfit(field, self.variables[name]):
            raise InputError(f"{field}: {name} {reason}")
        return self.variables[name]


def _misfit(field: str, variable: Variable) -> str | None:
    if not variable.is_number and (field, variable.type) != ("parameters", "String"):
        return f"is of type {variable.type}, and only numbers and booleans are supported here"
    if field in ("inputs", "controls") and variable.causality != "input":
        return f"is not an input: its causality is {variable.causality}"
    if field in ("parameters", "initial_state"):
        if variable.causality == "structuralParameter":
            return "is a structural parameter, which cannot be changed; export the FMU with it set"
        if not variable.has_start:
            return "cannot be set: the FMU calculates it"
    if field in ("failure", "distance") and variable.shape:
        return "is an array, and must be a single value"
    return None


def _read_model(file: Path) -> tuple[Any, Any]:
    """The model description as FMPy reads it, and its XML."""
    import fmpy
    from lxml import etree

    if not file.is_file():
        raise InputError(f"there is no file {file}")
    try:
        with zipfile.ZipFile(file) as archive:
            xml = etree.fromstring(archive.read(_XML))
        # Many exporters bend the schema in ways that do not matter here.
        model = fmpy.read_model_description(_with_constants_mended(xml) or file, validate=False)
    except zipfile.BadZipFile:
        raise InputError(f"{file.name} is not an FMU: it is not a ZIP archive") from None
    except Exception as error:  # FMPy raises bare ones
        raise InputError(f"{file.name}: its {_XML} cannot be read ({error})") from None
    if model.fmiVersion == "1.0":
        raise InputError(f"{file.name} is for FMI 1.0. Export it for FMI 2 or 3")
    if model.coSimulation is None:
        kind = "model exchange" if model.modelExchange else "scheduled execution"
        raise InputError(f"{file.name} is for {kind}. Export it for co-simulation, with a solver")
    return model, xml


def _with_constants_mended(xml: Any) -> io.BytesIO | None:
    """An archive that FMPy can read, if it would refuse `xml` for calling a parameter constant."""
    from lxml import etree

    constants = xml.xpath(
        "ModelVariables/*[@variability='constant' and not(@initial)]"
        "[@causality='parameter' or @causality='calculatedParameter']"
    )
    if not constants:
        return None
    for variable in constants:
        variable.set("initial", "exact")
    with zipfile.ZipFile(mended := io.BytesIO(), "w") as archive:
        archive.writestr(_XML, etree.tostring(xml))
    return mended


def _require_library(file: Path, identifier: str, is_fmi2: bool) -> None:
    import fmpy

    platform = fmpy.platform if is_fmi2 else fmpy.platform_tuple
    library = f"binaries/{platform}/{identifier}{fmpy.sharedLibraryExtension}"
    with zipfile.ZipFile(file) as archive:
        names = archive.namelist()
    if library in names:
        return
    paths = [PurePosixPath(name).parts for name in names]
    others = sorted({parts[1] for parts in paths if len(parts) > 2 and parts[0] == "binaries"})
    has_sources = any(parts[:1] == ("sources",) for parts in paths)
    raise InputError(
        f"{file.name} has no binary for this platform: {library} is missing, and it has binaries "
        f"for {', '.join(others) or 'no platform'}. Export it for {platform}"
        + (", or build it from its sources with `fmpy compile`" if has_sources else "")
    )


def _number(element: Any, attribute: str) -> float | None:
    text = getattr(element, attribute, None)
    try:
        return None if text is None else float(text)
    except ValueError:
        raise InputError(f"the FMU's {attribute} is {text!r:.80}, which is no number") from None
