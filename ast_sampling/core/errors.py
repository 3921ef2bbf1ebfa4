"""The exceptions that the framework raises on purpose."""

import itertools
import os
import traceback
from pathlib import Path
from typing import Any

_PACKAGE = f"{Path(__file__).parents[1]}{os.sep}"


class ASTError(Exception):
    """Base of every error whose message is written for the user."""


class InputError(ASTError, ValueError):
    """An argument, a problem or a run folder cannot be used as given."""


class SimulatorError(ASTError):
    """The simulator is too broken to go on. The message holds its own traceback.

    Attributes:
        result: What a search had found by then, if one had begun.
    """

    result: Any = None


class StorageError(ASTError):
    """The run cannot be written, for example because the disk is full."""


class InvalidResult(ASTError):
    """A simulator or reward returned something that its contract rules out, such as NaN."""


def headline(error: BaseException) -> str:
    """The exception in one line."""
    if isinstance(error, ASTError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def user_traceback(error: BaseException) -> str:
    """The traceback from the first frame that is not the framework's own."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith((_PACKAGE, "<frozen")):
        frames = frames.tb_next
    if frames is None and not isinstance(error, ASTError | SyntaxError | ImportError):
        frames = error.__traceback__
    return "".join(traceback.format_exception(type(error), error, frames))


def user_stack(dump: str) -> str:
    """A `faulthandler` dump, which lists the latest call first, down to the framework's frames."""
    lines = itertools.takewhile(lambda line: f'"{_PACKAGE}' not in line, dump.splitlines())
    return "\n".join(line for line in lines if "<frozen" not in line)
