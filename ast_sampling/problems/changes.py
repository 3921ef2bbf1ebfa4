"""The one judgement of whether a stored run is of the same system as a problem is now."""

import re
import sys
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

from ..core.arrays import Tree
from ..core.disturbances.distribution import CHECKSUM
from ..inventory.origins import is_ours
from .identity import PROBLEM_FILE
from .loaded import changed_files, changed_modules

_FORMULAS = ("requirements", "validity")
_DIGEST = re.compile(r" \([0-9a-f]{16}\)")
_INTERVAL = re.compile(r"\[[\w. ]+[,:][\w. ]+\]")


class Changes(NamedTuple):
    """A line for each.

    Attributes:
        certain: These make it another system.
        possible: These may, or there is no telling.
        files: Those of `possible` that are about data files.
    """

    certain: list[str]
    possible: list[str]
    files: list[str]


def changes_since(
    old: Tree, loaded: Tree, new: Tree, import_path: Sequence[str] | None = None
) -> Changes:
    """`old` and `new` are descriptions, and `loaded` is what the old run's workers loaded."""
    move = old.get("folder", ""), new.get("folder", "")
    certain, possible, files = _described(old, new), list[str](), list[str]()
    edited = changed_modules(loaded, sys.path if import_path is None else import_path, move)
    for name in edited:
        if not any(Path(loaded["modules"][name][0]).name in line for line in certain):
            certain.append(f"the module {name} has changed")
    for file in changed_files(loaded, move):
        is_code = file.endswith((".py", ".so", ".dll", ".dylib"))
        if not any(Path(file).name in line for line in certain):
            (certain if is_code else files).append(f"the file {file} has changed")
    for name, is_firm in _in_the_identity(old, new, loaded):
        is_told = any(line.startswith(name) for line in certain) or name.split(".")[0] in edited
        if not is_told:
            (certain if is_firm else possible).append(f"{name} has changed")
    if "identity" not in old and _INTERVAL.search(str([old.get(part) for part in _FORMULAS])):
        possible.append("release 0.1 read a formula's intervals in seconds one step late")
    unseen = new.get("identity", {}).get("unidentified", ())
    possible += [f"{each}, cannot be identified" for each in unseen]
    return Changes(certain, files + possible, files)


def differences(old: Tree, new: Tree, old_loaded: Tree, new_loaded: Tree) -> list[str]:
    """What is known to differ between the problems of two runs. It looks at no file."""
    lines, before = _described(old, new), old_loaded.get("modules", {})
    changed = [
        f"the module {name}"
        for name, (_, now) in new_loaded.get("modules", {}).items()
        if before.get(name, [None, now])[1] != now
    ]
    changed += [name for name, is_firm in _in_the_identity(old, new, old_loaded) if is_firm]
    return lines or [f"{name} has changed" for name in changed]


def _in_the_identity(old: Tree, new: Tree, loaded: Tree) -> Iterator[tuple[str, bool]]:
    """The name of each digest that differs, and whether that is firm. Release 0.1 stored none."""
    if "identity" not in old or "identity" not in new:
        return
    before, now = (_digests(each["identity"], loaded) for each in (old, new))
    # What the run itself changed, by running in the user's process, is no sign of an edit.
    after = _digests(loaded["afterwards"], loaded) if "afterwards" in loaded else before
    is_same_python = old["identity"]["python"] == new["identity"]["python"]
    for key in before | now:
        if key[0] == PROBLEM_FILE and not (key in before and key in now):
            continue  # it is named in another way, as a campaign's job is
        script = (new if key in before else old)["identity"].get("script")
        if not (key in before and key in now) and key[0].startswith(f"{script}."):
            continue  # as a module, it also counts globals that only share a name with something
        if now.get(key) not in (before.get(key), after.get(key, before.get(key))):
            is_steady = key in before and key in now and before[key] == after.get(key, before[key])
            yield key[0], key[1] and is_steady and is_same_python


def _digests(identity: Tree, loaded: Tree) -> dict[tuple[str, bool], str]:
    digests = {(name, True): each for name, each in identity["firm"].items()}
    digests |= {(name, False): each for name, each in identity["loose"].items()}
    for module in sorted(identity["modules"].keys() & loaded.get("modules", {}).keys()):
        firm, loose = identity["modules"][module]
        digests |= {(f"a number in {module}", not is_ours(module)): firm}
        digests |= {(f"a setting of {module}", False): loose}
    return digests


def _described(old: Tree, new: Tree) -> list[str]:
    lines: list[str] = []
    for part in ("horizon", "simulator", "reward", "version"):
        lines += _changes(part, old[part], new[part])
    # Runs that were stored before problems had these have no entry for them.
    for part in ("requirements", "definitions"):
        lines += _changes(part, old.get(part, {}), new.get(part, {}))
    lines += _changes("validity", old.get("validity"), new.get("validity"))
    lines += _changes("signals", old.get("signals"), new.get("signals"))
    for part in ("disturbance", "initial_state"):
        lines += _changes(part, old[part]["law"], new[part]["law"])
        lines += _changes(f"{part}.names", old[part]["names"], new[part]["names"])
    for key in sorted(old["files"].keys() | new["files"].keys()):
        name = key.partition(" (")[2].removesuffix(")")  # after its place in the list
        is_told = re.search(rf"[ '\"]{re.escape(name)}[ ,]", "\n".join(lines))
        if old["files"].get(key) != new["files"].get(key) and not is_told:
            lines.append(f"the file {name} has changed")
    return lines + [f"the source of {name} has changed" for name in _changed_sources(old, new)]


def has_other_rules(old: Tree, new: Tree) -> bool:
    """Whether two descriptions differ in what counts as a failure, or as a valid episode."""
    parts = (*_FORMULAS, "definitions")
    return any((old.get(part) or None) != (new.get(part) or None) for part in parts)


def is_same_law(old: Any, new: Any) -> bool:
    """As two descriptions have them."""
    return not any(_changes("", old, new))


def _changes(field: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in {**old, **new}:
            if name != CHECKSUM or (name in old and name in new):
                yield from _changes(f"{field}.{name}", old.get(name), new.get(name))
    elif old not in (new, type(new).__name__):  # of a deep value, 0.1 stored only the type
        if files := _rebuilt_files(old, new):
            yield from (f"{field}: the file {name} has changed" for name in files)
        else:
            yield f"{field} was {old!r:.100} and is now {new!r:.100}"


def _rebuilt_files(old: Any, new: Any) -> list[str]:
    """The files whose content is all that differs. An adapter lists them as "name (digest)"."""
    before, now = (re.split("'|, ", repr(each)) for each in (old, new))
    names = []
    for was, found in zip_longest(before, now, fillvalue=""):
        if was != found:
            name, *rest = _DIGEST.split(was)
            if rest != [""] or _DIGEST.split(found) != [name, ""]:
                return []
            names.append(name)
    return names


def _changed_sources(old: Tree, new: Tree) -> Iterator[str]:
    # The same problem shows more or fewer of its files, by how it is named.
    has_new_files = bool(new["source"].keys() - old["source"].keys())
    for name, before in old["source"].items():
        if before not in new["source"].values() and (name in new["source"] or has_new_files):
            yield name
    yield from (
        name for name, before in old["code"].items() if new["code"].get(name, before) != before
    )
