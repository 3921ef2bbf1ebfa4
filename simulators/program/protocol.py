"""The lines that pass between us and a program. docs/programs.md gives the protocol."""

import json
import sys
from collections.abc import Callable, Mapping
from typing import Any

from .child import Broken, quoted

VERSION = 1


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) <= sys.float_info.max


def _is_numbers(value: Any) -> bool:
    return isinstance(value, list) and all(map(_is_number, value))


def _is_signal(value: Any) -> bool:
    return _is_number(value) or isinstance(value, bool) or _is_numbers(value)


def _object_of(is_valid: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: isinstance(value, dict) and all(map(is_valid, value.values()))


_FLAG = "true or false", lambda value: isinstance(value, bool)
_OBSERVATION = "a list of finite numbers", _is_numbers
# For each type of request, the keys that its answer may have beside the id.
_KEYS: dict[str, dict[str, tuple[str, Callable[[Any], bool]]]] = {
    "start": {
        "time_step": ("a positive number", lambda value: _is_number(value) and value > 0),
        "units": ("an object of texts", _object_of(lambda value: isinstance(value, str))),
    },
    "reset": {"observation": _OBSERVATION},
    "step": {
        "failed": _FLAG,
        "done": _FLAG,
        "distance": ("a finite number", _is_number),
        "signals": ("an object of finite numbers, booleans or lists", _object_of(_is_signal)),
        "observation": _OBSERVATION,
    },
    # For a program that drives the ego of a scenario.
    "control": dict.fromkeys(("acceleration", "steering"), ("a finite number", _is_number)),
}
_encode = json.JSONEncoder(separators=(",", ":")).encode


def request_line(number: int, kind: str, content: Mapping[str, Any]) -> bytes:
    """In a fixed order and without spaces, so that `scanf` can read it."""
    return f"{_encode({'id': number, 'type': kind, **content})}\n".encode()


def read_answer(line: bytes, number: int, kind: str) -> dict[str, Any]:
    try:
        answer = json.loads(line.decode("utf-8-sig"))
    except UnicodeDecodeError:
        complaint: str | None = "wrote a line that is not UTF-8"
    except (ValueError, RecursionError):
        complaint = "wrote a line that is not JSON. Logs go to standard error; NaN is no number"
    else:
        complaint = _complaint(answer, number, kind)
    if complaint:
        raise Broken(f"{complaint}\n{quoted(line)}")
    return answer


def _complaint(answer: Any, number: int, kind: str) -> str | None:
    if not isinstance(answer, dict):
        return "wrote a line that is not a JSON object"
    if type(echo := answer.pop("id", None)) is not int or echo != number:
        return f'wrote a line without the "id" of the last request\nThe id was {number}.'
    keys = _KEYS[kind]
    for key, value in answer.items():
        if key not in keys:
            return f"answered {kind} with the key {key!r:.80}. Its keys are id, {', '.join(keys)}"
        meaning, is_valid = keys[key]
        if not is_valid(value):
            return f'answered {kind} wrongly: "{key}" must be {meaning}'
    if "distance" in answer.get("signals", ()):
        return 'gave a signal the name "distance", which is kept for the distance to failure'
    return None
