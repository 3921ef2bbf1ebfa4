"""Opens a log, wherever it is: in memory, or in a text, Parquet or MDF file."""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, headline
from ..core.plugins import require_extra
from .columns import Column
from .headings import Heading
from .log_options import LogOptions
from .resampling import on_one_clock
from .text_logs import MOST_BYTES, TextLog

MOST_ROWS = 20_000_000


@dataclass(frozen=True)
class Source:
    """An open log, of which only the headings have been read.

    Attributes:
        columns: Reads those at the given places among the headings. Call it once.
        unasked: The columns to take if none is named, where that is plain.
        clock: The column of times, if the format has one.
        frame_rate: If the file states it.
    """

    headings: Sequence[Heading]
    columns: Callable[[Sequence[int]], dict[int, Column]]
    unasked: Sequence[int] = ()
    clock: int | None = None
    frame_rate: float | None = None
    notes: list[str] = field(default_factory=list)


def named_logs(logs: Any) -> dict[str, Any]:
    """Each log by a name for messages."""
    if isinstance(logs, Iterator):
        logs = list(logs)
    if not isinstance(logs, list | tuple) or (logs and isinstance(logs[0], Real | np.bool_)):
        logs = [logs]
    if not logs:
        raise InputError("no log was given")
    if any(isinstance(each, list | tuple) for each in logs):
        raise InputError(
            "a list of lists may hold rows or trips. Give one array, or an array for each trip"
        )
    names = [Path(each).name if is_file(each) else _word_for(each) for each in logs]
    if len(set(names)) < len(names):
        names = [
            str(each) if is_file(each) else f"{name} {number}"
            for number, (name, each) in enumerate(zip(names, logs, strict=True), 1)
        ]
    if len(named := dict(zip(names, logs, strict=True))) < len(logs):
        raise InputError(f"{max(names, key=names.count)} is given twice")
    return named


def is_file(log: Any) -> bool:
    return isinstance(log, str | os.PathLike)


def _word_for(log: Any) -> str:
    return (
        "mapping" if isinstance(log, Mapping) else "table" if hasattr(log, "columns") else "array"
    )


def digest(log: Any, columns: Mapping[int, Column]) -> str:
    """The SHA-256 of a file, or of the columns that were read from memory."""
    if is_file(log):
        with Path(log).expanduser().open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    total = hashlib.sha256()
    for each in columns.values():
        is_text = each.kind not in "biufmM"
        total.update(
            "\0".join(each.cells()).encode() if is_text else np.asarray(each.content).tobytes()
        )
    return total.hexdigest()


@contextmanager
def opened(log: Any, options: LogOptions) -> Iterator[Source]:
    if not is_file(log):
        yield _in_memory(log, options)
        return
    file = Path(log).expanduser()
    if not file.is_file():
        raise InputError("it is a folder. Name its files" if file.is_dir() else "no such file")
    if file.stat().st_size > MOST_BYTES and file.suffix.lower() not in _BINARY:
        raise InputError(f"the file is larger than the limit of {MOST_BYTES:,} bytes. Split it")
    if (binary := _BINARY.get(file.suffix.lower())) is None:
        text = TextLog(file, options)
        yield Source(text.named, text.columns, frame_rate=text.frame_rate, notes=text.notes)
    else:
        with binary(file) as source:
            yield source


def _in_memory(log: Any, options: LogOptions) -> Source:
    if isinstance(log, Mapping):
        return _of_arrays(list(log.items()))
    if hasattr(log, "iloc"):  # pandas, whose index often holds the time
        frame = log.to_frame(log.name or "column_1") if log.ndim == 1 else log
        pairs = [(name, series.values) for name, series in frame.items()]
        for level, name in enumerate(frame.index.names):
            index = frame.index.get_level_values(level)
            if (name or index.dtype.kind in "mM") and (name or "index") not in frame:
                pairs.append((name or "index", index.values))
        return _of_arrays(pairs, [0] if frame.shape[1] == 1 else [])
    if names := getattr(log, "column_names", None) or getattr(log, "columns", None):
        return _of_arrays([(name, log[name]) for name in names])
    array = _array(log)
    if array.dtype.names:
        return _of_arrays([(name, array[name]) for name in array.dtype.names])
    if array.ndim not in (1, 2) or not array.size:
        raise InputError(
            f"a log is a file, a table, or an array of (rows, columns), not {type(log).__name__} "
            f"of shape {array.shape}"
        )
    array = array.reshape(len(array), -1)
    rows, count = array.shape
    if count > max(rows, 8):
        raise InputError(f"the array has {rows} rows and {count} columns. Is it transposed?")
    names = [each.text for each in Heading.numbered(count)]
    given = options.columns or ()
    if len(given) == count and not any("column_" in each or "rate(" in each for each in given):
        names = list(given)
    return _of_arrays(list(zip(names, array.T, strict=True)), range(count))


def _array(values: Any) -> Array:
    if isinstance(values, np.ma.MaskedArray) and not values.dtype.names:
        return np.where(np.ma.getmaskarray(values), None, values.data)  # type: ignore[call-overload]
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError("the rows are not all of one length") from None


def _of_arrays(pairs: Sequence[tuple[Any, Any]], unasked: Sequence[int] = ()) -> Source:
    headings = [Heading.read(str(name)) for name, _ in pairs]
    return Source(
        headings, lambda wanted: _columns(headings, {at: pairs[at][1] for at in wanted}), unasked
    )


def _columns(headings: Sequence[Heading], contents: Mapping[int, Any]) -> dict[int, Column]:
    arrays = {at: _array(each) for at, each in contents.items()}
    shapes = {headings[at].text: each.shape for at, each in arrays.items()}
    if len(set(shapes.values())) > 1 or len(shape := next(iter(shapes.values()))) != 1:
        raise InputError(f"each column needs one value a row, but their shapes are {shapes}")
    _check_length(shape[0])
    rows = np.arange(shape[0])  # as Python counts them
    return {at: Column(headings[at], each, rows) for at, each in arrays.items()}


def _check_length(rows: int) -> None:
    if not 0 < rows <= MOST_ROWS:
        raise InputError(f"the log has {rows:,} rows, and needs from 1 to {MOST_ROWS:,}")


@contextmanager
def _library_errors(kind: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a damaged file can raise anything in them
        raise InputError(f"cannot be read as {kind}: {headline(error)}") from None


@contextmanager
def _parquet(file: Path) -> Iterator[Source]:
    require_extra("parquet", "a Parquet file", "pyarrow")
    from pyarrow.parquet import ParquetFile

    def columns(wanted: Sequence[int]) -> dict[int, Column]:
        with _library_errors("Parquet"):
            read = table.read([headings[at].text for at in wanted])
            contents = {at: read[headings[at].text] for at in wanted}
            for at, each in contents.items():  # or a missing category would come out as another
                contents[at] = each.cast(getattr(each.type, "value_type", each.type)).to_numpy()
        return _columns(headings, contents)

    with _library_errors("Parquet"):
        table = ParquetFile(file)
    with table:
        _check_length(table.metadata.num_rows)
        headings = [Heading.read(name) for name in table.schema_arrow.names]
        yield Source(headings, columns)


@contextmanager
def _mdf(file: Path) -> Iterator[Source]:
    require_extra("mdf", "an MDF file", "asammdf")
    from asammdf import MDF

    def columns(wanted: Sequence[int]) -> dict[int, Column]:
        channels = {}
        for at in filter(None, wanted):
            group, index = places[at - 1]
            _check_length(mdf.groups[group].channel_group.cycles_nr)
            with _library_errors("MDF"):
                signal = mdf.get(group=group, index=index)  # without the samples marked invalid
            channels[at] = signal.timestamps, _columns(headings, {at: signal.samples})[at]
        times, contents = on_one_clock(channels)
        return _columns(headings, {0: times} | contents)

    with _library_errors("MDF"):
        mdf = MDF(file)
    with mdf:
        headings, places = [Heading.read("time", "s")], []
        for number, group in enumerate(mdf.groups):
            for index, channel in enumerate(group.channels):
                if index != mdf.masters_db.get(number):
                    unit = mdf.get_channel_unit(group=number, index=index)
                    headings.append(Heading.read(channel.name, unit))
                    places.append((number, index))
        yield Source(headings, columns, clock=0)


_BINARY = {".parquet": _parquet, ".pq": _parquet, ".mf4": _mdf, ".mdf": _mdf}
