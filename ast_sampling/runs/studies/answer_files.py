"""Reads a file of answers: JSON objects, in a list or one after another."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...problems.text_files import read_text

_MOST_BYTES = 500_000_000
_NEXT_VALUE = re.compile(r"[^\s\ufeff]")  # files that were joined each bring their own mark


def read_answers(file: Path) -> list[Any]:
    try:
        answers = [
            answer
            for value in _values(read_text(file, _MOST_BYTES))
            for answer in (value if isinstance(value, list) else [value])
        ]
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file} cannot be read as answers in JSON: {error}") from None
    if not answers:
        raise InputError(f"{file} holds no answer")
    return answers


def _values(text: str) -> Iterator[Any]:
    decoder, end = json.JSONDecoder(object_pairs_hook=_object), 0
    while start := _NEXT_VALUE.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        yield value


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise InputError(f"an object has the key {key!r} twice")
    return {key: _with_nans(value) if isinstance(value, list) else value for key, value in pairs}


def _with_nans(value: Any) -> Any:
    """JSON writers put null for NaN, and the reader would pass over a signal that holds None."""
    if isinstance(value, list):
        return [_with_nans(each) for each in value]
    return math.nan if value is None else value
