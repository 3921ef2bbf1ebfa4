"""Records as JSON plus plain arrays, so that opening one can never run code."""

import io
import json
import math
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np

from ..core.arrays import Array, Tree
from ..core.episodes import EpisodeError, Episodes
from ..core.paths import Paths
from ..sampling.jobs import Piece

_ARRAY = "$array"


def encode(record: Any) -> tuple[str, bytes | None]:
    """JSON in which each array is `{"$array": n}`, and an .npz file that holds it as `arr_n`."""
    arrays: list[Array] = []

    def stand_in(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if not isinstance(value, np.ndarray) or value.dtype.hasobject:
            raise TypeError(f"a run cannot store {value!r:.80}")
        arrays.append(value)
        return {_ARRAY: len(arrays) - 1}

    text = json.dumps(record, default=stand_in)
    if not arrays:
        return text, None
    file = io.BytesIO()
    np.savez(file, *arrays)
    return text, file.getvalue()


def decode(text: str, arrays: bytes | None) -> Any:
    if arrays is None:
        return json.loads(text)
    with np.load(io.BytesIO(arrays), allow_pickle=False) as file:

        def restore(value: Tree) -> Any:
            return file[f"arr_{value[_ARRAY]}"] if isinstance(value.get(_ARRAY), int) else value

        return json.loads(text, object_hook=restore)


def record_of(instance: Any) -> Tree:
    """A dataclass's fields, uncopied."""
    return {field.name: getattr(instance, field.name) for field in fields(instance)}


def piece_record(piece: Piece) -> Tree:
    paths = piece.paths
    return {
        "episodes": record_of(piece.episodes),
        "with_paths": paths.episodes.indices,
        "initial_states": paths.initial_states,
        "steps": paths.steps,
        "errors": [[index, record_of(error)] for index, error in paths.errors.items()],
    }


def read_piece(record: Tree) -> Piece:
    episodes = Episodes(**record["episodes"])
    errors = {index: EpisodeError(**error) for index, error in record["errors"]}
    with_paths = episodes[record["with_paths"] - episodes.indices[0]]
    return Piece(episodes, Paths(with_paths, record["initial_states"], record["steps"], errors))


def strict(value: Any) -> Any:
    """`value` in the types that strict JSON has. NaN and infinity become None."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: strict(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return [strict(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
