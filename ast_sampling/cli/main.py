"""The `ast-sampling` command."""

import contextlib
import faulthandler
import inspect
import io
import json
import logging
import os
import signal
import sys
import traceback
from typing import Any

from ..core.errors import ASTError, SimulatorError, headline
from .arguments import function_of, parse
from .terminal import progress_bar, reserved_stdout, status_lines

BAD_INPUT, NO_VERDICT, INTERRUPTED = 2, 3, 130
_DISPLAYS: dict[str, Any] = {"on_progress": progress_bar, "on_status": status_lines}


def main() -> int:
    arguments = sys.argv[1:]
    logging.basicConfig(format="%(levelname)s: %(message)s")
    faulthandler.enable()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    wants_json = "--json" in arguments and not {"-h", "--help"} & set(arguments)
    status = NO_VERDICT
    try:
        with contextlib.ExitStack() as streams:
            output = streams.enter_context(reserved_stdout()) if wants_json else sys.stdout
            status, words, data = _answer(arguments)
            if "error" in data or (wants_json and status == INTERRUPTED):
                sys.stderr.write(f"{words}\n")
            if wants_json or "error" not in data:
                output.write(f"{json.dumps(data, allow_nan=False) if wants_json else words}\n")
                output.flush()
    except BrokenPipeError:  # the reader has seen all that it wants
        _discard_output()
    except Exception as error:
        with contextlib.suppress(Exception):
            sys.stderr.write(f"error: the answer cannot be written: {headline(error)}\n")
        _discard_output()
        return NO_VERDICT
    return status


def _discard_output() -> None:
    """Or Python would try to write it again as it ends, and exit with a status of its own."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for stream in (1, 2):
        os.dup2(nowhere, stream)


def _answer(arguments: list[str]) -> tuple[int, str, dict[str, Any]]:
    """The exit status, and what to say in words and as JSON."""
    options = None
    try:
        options = parse(arguments)
        options.pop("json", None)
        command, targets = options.pop("command"), options.pop("targets")
        outcome = _perform(command, targets, options)
        return outcome.exit_status, str(outcome), outcome.to_dict()
    except SimulatorError as error:
        if (result := error.result) is None:
            return NO_VERDICT, f"error: {error}", {"error": str(error)}
        words, data = f"{result}\n\nerror: {error}", result.to_dict() | {"error": str(error)}
        return result.exit_status or NO_VERDICT, words, data
    except (ASTError, OSError, MemoryError) as error:
        words = "\n".join(
            [f"error: {str(error) or 'out of memory'}", *getattr(error, "__notes__", ())]
        )
        return BAD_INPUT, words, {"error": str(error)}
    except KeyboardInterrupt as interruption:
        if (result := getattr(interruption, "result", None)) is not None:
            return INTERRUPTED, f"Interrupted.\n\n{result}", result.to_dict()
        return INTERRUPTED, "Interrupted.", {"error": "interrupted"}
    except BaseException as error:  # Python would exit with 1, which means that a failure was found
        if isinstance(error, SystemExit) and options is None:  # after --help
            raise
        return NO_VERDICT, traceback.format_exc(), {"error": headline(error)}


def _perform(command: str, targets: list[str], options: dict[str, Any]) -> Any:
    function = function_of(command)
    parameters = inspect.signature(function).parameters
    if "out_under" in parameters and "out" not in options:
        options["out_under"] = "runs"
    with contextlib.ExitStack() as displays:
        for name in _DISPLAYS.keys() & parameters.keys():
            options[name] = displays.enter_context(_DISPLAYS[name]())
        return function(*targets, **options)
