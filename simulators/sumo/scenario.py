"""Loads a .sumocfg so that SUMO is repeatable, silent and leaves no files behind."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import IO, Any

from ast_sampling import InputError

from ..adapter import number
from ..external import TrackedFile
from .configuration import Configuration

# An output that is no file, but a standard stream or a host and port.
_STREAM = re.compile(r"stdout|STDOUT|stderr|STDERR|-|[\w.-]+:\d+")
# The outputs to which SUMO does not apply `output-prefix`.
_UNPREFIXED = ("vtk-output", "pedestrian.jupedsim.wkt", "pedestrian.jupedsim.py")
_MESOSCOPIC = ("mesosim", "meso-ltm")
_INSTEAD_OF_A_RUN = (
    "save-configuration", "save-config", "C", "save-template", "save-schema",
    "help", "version", "V",
)  # fmt: skip
# Unless told otherwise, SUMO calls it a collision when a car is nearer than its `minGap`.
_DEFAULTS = {"collision.mingap-factor": "0"}
_OVERRIDES = {
    "random": "false",
    "threads": "1",
    # SUMO is to report collisions. Its usual answer to one, or to a jam, is to move cars away.
    "collision.action": "warn",
    "collision.check-junctions": "true",
    "collision.stoptime": "0",
    "intermodal-collision.action": "warn",
    "intermodal-collision.stoptime": "0",
    "time-to-teleport": "-1",
    "remote-port": "0",
    # It would delete the states that it does not keep from the user's folder.
    "save-state.period": "-1",
    # Validation may fetch schemas from the web.
    "xml-validation": "never",
    "xml-validation.net": "never",
    "xml-validation.routes": "never",
    "verbose": "false",
    "print-options": "false",
    "duration-log.statistics": "false",
    "no-step-log": "true",
    "no-warnings": "true",
}


class Scenario(os.PathLike[str]):
    """A .sumocfg and its time step. A run records it by the content of all its files."""

    def __init__(self, config: Any, dt: float | None) -> None:
        if not isinstance(config, str | os.PathLike):
            raise InputError(f"config must be the path of a .sumocfg file, not {config!r:.80}")
        self.path = Path(config).expanduser().absolute()
        # A worker may build the simulator anew, and must keep the driver's variables.
        kept = config._configuration.variables if isinstance(config, Scenario) else {}
        configuration = Configuration(self.path, os.environ | kept)
        self._configuration: Configuration = configuration
        self._options = configuration.options
        for option in filter(configuration.is_on, _MESOSCOPIC):
            raise InputError(
                f"{self.path.name} sets {option}. A mesoscopic simulation (mesosim) has queues, "
                "and no true positions from which to tell a collision. Remove that option"
            )
        for option in filter(configuration.is_on, _INSTEAD_OF_A_RUN):
            raise InputError(f"{self.path.name} sets {option}, with which SUMO simulates nothing")
        # In that model people glide through the traffic, which does not see them.
        self.has_pedestrians = self._options.get("pedestrian.model") != "nonInteracting"
        self.dt = self._step_length() if dt is None else number("time_step", dt, 0.001, 10)
        if round(self.dt, 3) != self.dt:
            raise InputError(f"SUMO counts whole milliseconds, so cannot step by {self.dt} s")

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        files = [str(TrackedFile(file)) for file in self._configuration.files()]
        options = self._configuration.set_by_variables
        return ", ".join([*(f"{name}={value}" for name, value in options.items()), *files])

    def __repr__(self) -> str:
        return repr(self.path)

    def _step_length(self) -> float:
        text = self._options.get("step-length", "1")
        is_number = re.fullmatch(r"\d*\.?\d*(?:[eE]-?\d+)?", text) and re.match(r"\.?\d", text)
        return number("step-length", float(text) if is_number else text, 0.001, 10)

    def load(self) -> Any:
        """Start the scenario in place of this process's last one, and return libsumo."""
        import libsumo

        scratch = Path(_scratch().name)
        streams = {name: "NUL" for name, value in self._options.items() if _STREAM.fullmatch(value)}
        options = {name: value for name, value in _DEFAULTS.items() if name not in self._options}
        options |= {name: str(scratch / name) for name in _UNPREFIXED if name in self._options}
        options |= streams | _OVERRIDES
        options |= {"configuration-file": str(self.path), "step-length": str(self.dt)}
        # SUMO puts the prefix between each output's folder and its name, detectors' too.
        options["output-prefix"] = "../" * 64 + f"{scratch.relative_to(scratch.anchor)}/"
        variables = self._configuration.variables
        # SUMO's exception says only "Process Error".
        with _environment(variables), _standard_error() as messages:
            try:
                libsumo.start(["sumo", *(f"--{name}={value}" for name, value in options.items())])
            except (libsumo.TraCIException, libsumo.FatalTraCIError) as error:
                messages.seek(0)
                causes = messages.read(2000).decode(errors="replace").strip() or error
                unset = (f" ${{{name}}} is empty." for name in variables if not variables[name])
                raise InputError(
                    f"SUMO cannot load {self.path.name}: {causes}{''.join(unset)}"
                ) from None
        return libsumo


def unload() -> None:
    """End this process's simulation, and delete what it wrote."""
    import libsumo

    if libsumo.isLoaded():
        libsumo.close()
    _scratch().cleanup()
    _scratch.cache_clear()


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="ast-sampling-sumo-")


@contextlib.contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    """SUMO must see the values that the run has recorded, whichever process it is in."""
    original = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(original)


@contextlib.contextmanager
def _standard_error() -> Iterator[IO[bytes]]:
    """Collects what C++ code writes there."""
    with tempfile.TemporaryFile() as messages:
        original = os.dup(2)
        os.dup2(messages.fileno(), 2)
        try:
            yield messages
        finally:
            os.dup2(original, 2)
            os.close(original)
