"""Files that are problems as they stand, such as scenarios. A plug-in reads each suffix.

It has `problem(file)`, and `is_problem(file)`, which is false for a file that others only refer to.
"""

from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.plugins import load_plugin, plugin_names


def format_of(name: str | Path) -> Any:
    """The plug-in that reads this file, or None."""
    suffix = Path(name).suffix.lower().removeprefix(".")
    return load_plugin("format", suffix) if suffix and suffix in plugin_names("format") else None


def problems_in(folder: Path) -> list[Path]:
    """At any depth. Hidden ones are left out, and so are the failures that runs have exported."""
    found, waiting, seen = [], [folder], set()
    while waiting:
        if (real := (current := waiting.pop()).resolve()) in seen:
            continue
        seen.add(real)
        for each in sorted(current.iterdir()):
            if each.name.startswith("."):
                continue
            if each.is_dir():
                waiting += [] if (each / "run.db").exists() else [each]
            elif (reader := format_of(each)) and reader.is_problem(each):
                found.append(each)
    if not found:
        suffixes = " or ".join(f".{each}" for each in plugin_names("format"))
        raise InputError(f"the folder {folder} holds no scenario ({suffixes})")
    return sorted(found)
