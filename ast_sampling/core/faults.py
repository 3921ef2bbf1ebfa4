"""An error in the user's code as a value, which can cross to another process."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from .arrays import Floats
from .errors import InputError, InvalidResult, SimulatorError, headline, user_traceback


@dataclass(frozen=True)
class Fault:
    """Why an episode has no outcome, or a worker gave no value."""

    kind: str  # exception, invalid, refused, crash or timeout
    message: str
    traceback: str = ""
    note: Floats | None = None  # the beacon's, if it was lit

    @classmethod
    def of(cls, error: BaseException, note: Floats | None = None) -> Self:
        if isinstance(error, InvalidResult):
            return cls("invalid", str(error), "", note)
        return cls("exception", headline(error), user_traceback(error), note)

    def as_error(self, context: str) -> InputError | SimulatorError:
        if self.kind == "refused":
            return InputError(self.message)
        return SimulatorError(f"{context}: {self.message}\n{self.traceback}".rstrip())


def or_fault(call: Callable[[], Any]) -> Any:
    """What user code returns, or the `Fault` that it raises."""
    try:
        return call()
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # sys.exit and cancelled tasks too
        return Fault.of(error)
