"""Array types, and trees: nested dictionaries whose leaves are arrays."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .errors import InvalidResult

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Tree: TypeAlias = dict[str, Any]


def map_tree(function: Callable[[Array], Any], tree: Mapping[str, Any]) -> Tree:
    """The same tree with `function` applied to every leaf."""
    return {
        name: map_tree(function, value) if isinstance(value, Mapping) else function(value)
        for name, value in tree.items()
    }


def leaves(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Array]]:
    """Every leaf with its dotted name."""
    for name, value in tree.items():
        if isinstance(value, Mapping):
            yield from leaves(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def forms_of(tree: Mapping[str, Any]) -> list[tuple[str, np.dtype[Any], tuple[int, ...]]]:
    """Each leaf's name, its type, and the shape of one row."""
    return [(name, leaf.dtype, leaf.shape[1:]) for name, leaf in leaves(tree)]


def layout_of(tree: Mapping[str, Any]) -> str:
    """Equal for trees that can be joined with no padding and no change of type."""
    return repr(sorted((name, kind.str, row) for name, kind, row in forms_of(tree)))


def as_tree(mapping: Mapping[Any, Any]) -> Tree:
    """A copy of the numbers and text in `mapping` as arrays. Other objects are left out."""
    tree: Tree = {}
    for name, value in mapping.items():
        if (named := named_columns(value)) is not None:
            tree[str(name)] = as_tree(named)
        elif (array := as_plain_array(value)) is not None:
            tree[str(name)] = array
    return tree


_SECOND = np.timedelta64(1, "s")


def named_columns(value: Any) -> Mapping[Any, Any] | None:
    """A mapping as it is, and a record array or a DataFrame as one. None for anything else."""
    if isinstance(value, np.ndarray | np.void):
        return value.dtype.names and {name: value[name] for name in value.dtype.names}  # type: ignore[return-value]
    if isinstance(value, Mapping):
        return value
    if hasattr(type(value), "to_frame") and getattr(value, "name", None):  # a named Series
        value = value.to_frame().assign(trace=value)
    if not hasattr(type(value), "columns"):
        return None
    if any(getattr(getattr(value, "index", None), "names", ())):  # pandas's, such as the time
        value = value.reset_index(allow_duplicates=True)
    names = list(getattr(value, "column_names", value.columns))
    if names == list(range(len(names))):  # pandas numbers those that have no names
        return None
    if len(set(names)) < len(names):
        raise InvalidResult(f"the trace has two columns of one name, among {names!r:.200}")
    columns = {name: np.asarray(value[name]) for name in names}
    columns |= {name: each / _SECOND for name, each in columns.items() if each.dtype.kind == "m"}
    return {
        ".".join(filter(None, map(str, name))) if isinstance(name, tuple) else name:
        column.tolist() if column.dtype.hasobject else column
        for name, column in columns.items()
    }  # fmt: skip


def as_plain_array(value: Any) -> Array | None:
    """A copy of `value` as an array of numbers or text, if it is one."""
    try:
        array = np.array(value)
    except (TypeError, ValueError):
        return None
    return array if array.dtype.kind in "biufU" else None


def stack_trees(trees: Sequence[Tree]) -> Tree:
    """One row for each tree."""
    return concatenate_trees([map_tree(lambda leaf: leaf[None], tree) for tree in trees], None)


def concatenate_trees(trees: Sequence[Tree], rows: Sequence[int] | None) -> Tree:
    """Join trees along the first axis. Tree `i` fills `rows[i]` rows, or one by default.

    Simulators may report a signal only sometimes, or for a changing number of actors, so
    whatever a tree lacks is blank: NaN, or empty text.
    """
    rows = [1] * len(trees) if rows is None else rows
    joined: Tree = {}
    for name in dict.fromkeys(name for tree in trees for name in tree):
        parts = [tree.get(name) for tree in trees]
        if any(isinstance(part, dict) for part in parts):
            branches = [part if isinstance(part, dict) else {} for part in parts]
            joined[name] = concatenate_trees(branches, rows)
        else:
            joined[name] = concatenate_padded(parts, rows)
    return joined


def concatenate_padded(parts: Sequence[Array | None], rows: Sequence[int]) -> Array:
    """Join arrays along the first axis, with blanks where one is missing or smaller."""
    filled = [(part, count) for part, count in zip(parts, rows, strict=True) if count]
    given = [part for part, _ in filled if part is not None]
    if not given:
        example = next(part for part in parts if part is not None)
        given = [example[:0]]
    row = given[0].shape[1:]
    if all(part is not None and part.shape == (n, *row) for part, n in filled):
        return np.concatenate(given)

    rank = max(part.ndim for part in given)
    shape = np.max([part.shape[1:] + (1,) * (rank - part.ndim) for part in given], axis=0)
    dtype = np.result_type(np.float64, *{part.dtype for part in given})
    joined = np.full((sum(rows), *shape), "" if dtype.kind == "U" else np.nan, dtype)
    start = 0
    for part, count in filled:
        if part is not None:
            part = part.reshape(part.shape + (1,) * (rank - part.ndim))
            joined[start:][tuple(map(slice, part.shape))] = part
        start += count
    return joined


def step_mask(lengths: Ints, horizon: int) -> Bools:
    """(episodes, horizon), true at the steps that each episode keeps."""
    return np.arange(horizon) < lengths[:, None]


def pad_steps(flat: Array, mask: Bools) -> Array:
    """(steps, ...) as (episodes, horizon, ...), with zeros outside `mask`."""
    padded = np.zeros(mask.shape + flat.shape[1:], flat.dtype)
    padded[mask] = flat
    return padded
