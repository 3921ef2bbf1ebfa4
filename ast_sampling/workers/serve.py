"""The life of a worker process: build the state, then answer calls until the line closes."""

import contextlib
import faulthandler
import pickle
import signal
import sys
from typing import Any

import cloudpickle

from ..core.faults import Fault
from .beacon import Beacon
from .line import Line
from .pool import Build, attempt, close_state

# By name, since Windows has neither, and must be able to import this.
STOP: Any = getattr(signal, "SIGHUP", None)
DUMP_STACK: Any = getattr(signal, "SIGUSR1", None)


class _Stopped(KeyboardInterrupt):
    """Unwinds a call in progress, so that the simulator still gets closed."""


def serve(line: Line, index: int, beacon: Beacon, build: Build, stack_file: int) -> None:
    is_closing = False

    def stop(*_: object) -> None:
        if not is_closing:
            # What this cuts short, such as Numba's compiler, leaves objects that cannot be freed.
            sys.unraisablehook = lambda _: None
            raise _Stopped

    signal.signal(STOP, stop)
    faulthandler.enable(stack_file, all_threads=False)
    # Chained to the default, which is death: a signal may wake the call that had hung.
    faulthandler.register(DUMP_STACK, stack_file, all_threads=False, chain=True)

    def answer(request: bytearray) -> bytes:
        function, arguments = pickle.loads(request)
        return cloudpickle.dumps(function(state, *arguments))

    state = None
    try:
        with contextlib.suppress(_Stopped, EOFError, ConnectionError):
            try:
                # The start-up clock is not a sign that an episode is running.
                state = attempt(Beacon(0, None), build, index, beacon)
                beacon.dim()
                line.send(pickle.dumps(state if isinstance(state, Fault) else None))
                while True:
                    reply = attempt(beacon, answer, line.receive())
                    sys.stdout.flush()
                    line.send(pickle.dumps(reply) if isinstance(reply, Fault) else reply)
            finally:
                is_closing = True
    finally:
        close_state(state)
