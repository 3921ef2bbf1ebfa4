"""One loaded FMU, with the same calls for FMI 2 and 3."""

import atexit
import contextlib
import ctypes
import functools
import itertools
import math
import os
import shutil
import tempfile
import weakref
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ast_sampling import InputError, SimulatorError

from .description import Description, Group, Variable

_PREFIX, _LOCK = "ast-sampling-fmu-", "ast-sampling.lock"
_OK, _DISCARD, _FATAL = 0, 2, 4  # statuses of a call
_TERMINATED = 3  # a kind of status to ask FMI 2 for
# For the whole process, since FMPy passes every FMI 2 message to the callback that it got last.
_log: deque[str] = deque(maxlen=20)


class Unpacked:
    """A private copy of an FMU's files, and so of its library and that library's globals."""

    def __init__(self, file: Path) -> None:
        import fmpy
        from filelock import FileLock

        _remove_abandoned()
        self.folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
        lock = FileLock(self.folder / _LOCK, thread_local=False)
        self.remove = weakref.finalize(self, _remove, self.folder, lock, os.getpid())
        lock.acquire()
        try:
            fmpy.extract(file, self.folder)
        except Exception as error:  # FMPy raises bare ones
            self.remove()
            raise InputError(f"{file.name} cannot be unpacked: {error}") from None


def _remove(folder: Path, lock: Any, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork that is exiting
        lock.release()
        shutil.rmtree(folder, ignore_errors=True)


@atexit.register
def _remove_abandoned() -> None:
    """A worker that crashed has left its folder unlocked, for its replacement or the driver."""
    for lock in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_LOCK}"):
        from filelock import FileLock

        with contextlib.suppress(OSError):  # which a lock that is held raises too
            # One that holds nothing else may be about to be locked.
            if len(list(lock.parent.iterdir())) > 1:
                with FileLock(lock, blocking=False):
                    pass
                shutil.rmtree(lock.parent)


class Instance:
    """Turns each failed call into a `SimulatorError` that holds the FMU's log.

    Attributes:
        is_lost: It allows no call at all, since it has had a fatal error or has been closed.
    """

    def __init__(self, description: Description, folder: Path) -> None:
        from fmpy import fmi2, fmi3

        _log.clear()
        self._description = description
        self.is_lost = self._is_running = False
        self._states: weakref.WeakSet[State] = weakref.WeakSet()
        build = fmi2.FMU2Slave if description.is_fmi2 else fmi3.FMU3Slave
        try:
            with contextlib.chdir(folder):  # FMPy changes folder, and stays there after an error
                self._fmu = build(
                    guid=description.token,
                    modelIdentifier=description.identifier,
                    unzipDirectory=str(folder),
                )
        except Exception as error:
            raise InputError(f"{description.file.name} cannot be loaded: {error}") from None
        with self._reporting():
            logger = (
                {"callbacks": _fmi2_callbacks()} if description.is_fmi2 else {"logMessage": _note}
            )
            self._fmu.instantiate(
                loggingOn=True, **logger
            )  # or some keep even errors to themselves

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.is_lost, self._is_running = _status(error) == _FATAL, False
            log = "\n".join(["Its log:", *_log]) if _log else "It logged nothing."
            _log.clear()
            raise SimulatorError(f"{self._description.file.name}: {error}\n{log}") from None

    def initialise(self, values: Mapping[Variable, Sequence[Any]], stop_time: float | None) -> None:
        model = self._description
        experiment = {
            "tolerance": model.tolerance,
            "startTime": model.start_time,
            "stopTime": stop_time,
        }
        if model.is_fmi2:
            with self._reporting():
                self._fmu.setupExperiment(**experiment)
        self._set_each({key: each for key, each in values.items() if key.causality != "input"})
        with self._reporting():
            self._fmu.enterInitializationMode(**({} if model.is_fmi2 else experiment))
        # FMI 2 allows inputs no sooner, and some FMUs lose those that come sooner.
        self._set_each({key: each for key, each in values.items() if key.causality == "input"})
        with self._reporting():
            self._fmu.exitInitializationMode()
        self._is_running = True

    def _set_each(self, values: Mapping[Variable, Sequence[Any]]) -> None:
        self.set(Group(values), [*itertools.chain(*values.values())])

    def try_reset(self) -> bool:
        """Go back to the state after loading, and say whether the FMU could."""
        with contextlib.suppress(SimulatorError), self._reporting():
            if not self.is_lost:
                self._is_running = False
                self._fmu.reset()
                _log.clear()
                return True
        return False

    def set(self, variables: Group, values: Sequence[Any]) -> None:
        remaining = iter(values)
        with self._reporting():
            for kind, references, size in variables.calls:
                getattr(self._fmu, f"set{kind}")(references, [*itertools.islice(remaining, size)])

    def get(self, variables: Group) -> list[Any]:
        values = []
        with self._reporting():
            for kind, references, size in variables.calls:
                sizes = () if self._description.is_fmi2 else (size,)
                values += getattr(self._fmu, f"get{kind}")(references, *sizes)
        return values

    def step(self, time: float, length: float) -> bool:
        """Advance, and say whether the FMU has ended the simulation."""
        with self._reporting():
            try:
                # The last argument allows a return to an earlier state.
                result = self._fmu.doStep(time, length, False)
            except Exception as error:
                may_have_ended = self._description.is_fmi2 and _status(error) == _DISCARD
                if may_have_ended and self._fmu.getBooleanStatus(_TERMINATED):
                    return True
                raise
            if self._description.is_fmi2:
                return False
            _, has_ended, is_early, reached = result
            if is_early and not has_ended and not math.isclose(reached, time + length):
                raise RuntimeError(
                    f"fmi3DoStep returned at {reached:g} s instead of {time + length:g} s, "
                    "though it was not allowed to return early"
                )
        return has_ended

    def save(self) -> "State":
        with self._reporting():
            state = State(self._fmu, self._fmu.getFMUState())
        self._states.add(state)
        return state

    def owns(self, state: "State") -> bool:
        return state in self._states

    def try_restore(self, state: "State") -> bool:
        """Go back to one of its own states, and say whether the FMU could."""
        with contextlib.suppress(SimulatorError), self._reporting():
            self._fmu.setFMUState(state.handle)
            return True
        return False

    def close(self) -> None:
        for state in list(self._states):
            state.free.detach() if self.is_lost else state.free()
        if self._is_running:
            with contextlib.suppress(SimulatorError), self._reporting():
                self._fmu.terminate()
        if not self.is_lost:
            self.is_lost = True
            self._fmu.freeInstance()

    def has_left_memory(self) -> bool:
        """After `close`: whether the library is gone, with its globals. Many C++ ones stay."""
        import fmpy

        if os.name != "posix":
            return False  # the safe answer, where there is no RTLD_NOLOAD to ask with
        try:
            library = ctypes.CDLL(self._fmu.dll._name, os.RTLD_NOLOAD)
        except OSError:
            return True
        fmpy.freeLibrary(library._handle)
        return False


class State:
    """A copy of an instance's state, which the FMU holds until this is dropped."""

    def __init__(self, fmu: Any, handle: Any) -> None:
        self.handle = handle
        self.free = weakref.finalize(self, fmu.freeFMUState, handle)
        self.free.atexit = False


def _status(error: Exception) -> int | None:
    return getattr(error, "status", None)


def _note(*arguments: Any) -> None:
    """Either version's logger. Their arguments end alike."""
    status, _, message = arguments[-3:]
    if status != _OK and message:
        _log.append(message.decode(errors="replace")[:2000])


@functools.cache
def _fmi2_callbacks() -> Any:
    from fmpy import calloc, fmi2, free

    callbacks = fmi2.fmi2CallbackFunctions()
    callbacks.logger = fmi2.fmi2CallbackLoggerTYPE(_note)
    callbacks.allocateMemory = fmi2.fmi2CallbackAllocateMemoryTYPE(calloc)
    callbacks.freeMemory = fmi2.fmi2CallbackFreeMemoryTYPE(free)
    with contextlib.suppress(OSError):  # it fills in printf formats, on the platforms that have it
        from fmpy.logging import addLoggerProxy

        addLoggerProxy(ctypes.byref(callbacks))
    return callbacks
