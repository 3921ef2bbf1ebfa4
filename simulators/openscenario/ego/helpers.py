"""Counts the sources beside a program's script as part of it: no log hears what it imports."""

import contextlib
import hashlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ...external import TrackedFile

# Not data or settings, which the program or the run may write. A compiled program reads no source.
_SOURCES = {".py", ".sh", ".bash", ".js", ".mjs", ".cjs", ".ts", ".lua", ".jl", ".m", ".r", ".rb"}
_MOST_BYTES = 1_000_000


class TrackedScript(TrackedFile):
    """A script, recorded with the small sources in its folder and in the Python packages there."""

    def __str__(self) -> str:
        folder = self.path.resolve().parent
        listed = [(each.relative_to(folder).parts, str(TrackedFile(each))) for each in _in(folder)]
        digest = hashlib.sha256(repr(listed).encode()).hexdigest()[:16]
        return f"{super().__str__()} and the sources beside it ({digest})"


def with_helpers(word: Any) -> Any:
    """A word of a command, as a run is to record it."""
    is_script = isinstance(word, TrackedFile) and _is_script(word.path)
    return TrackedScript(word.path) if is_script else word


def _is_script(file: Path) -> bool:
    with contextlib.suppress(OSError), file.open("rb") as opened:
        return file.suffix.lower() in _SOURCES or opened.read(2) == b"#!"
    return False


def _in(folder: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError):
        for each in sorted(folder.glob("[!.]*")):
            with contextlib.suppress(OSError):
                if each.suffix.lower() in _SOURCES and each.is_file():
                    yield from [each] * (each.stat().st_size <= _MOST_BYTES)
                elif (each / "__init__.py").is_file() and not each.is_symlink():
                    yield from _in(each)
