"""Gives a freshly imported module the settings that it has in the driver, or says why it cannot.

The driver sends a digest of each setting, and a pickle. The worker takes only those that differ
from its own, so whatever an import has opened or started stays the worker's.
"""

import contextlib
import dis
import enum
import itertools
import os
import threading
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path, PurePath
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError, headline
from ..inventory.files import file_log
from ..inventory.fingerprint import Fingerprints, Print, attributes_of, is_importable
from ..inventory.holders import ABSENT, CONTENT, Cache, holder_of
from ..inventory.origins import is_tracked, is_users_module
from ..inventory.settings import Place, places_in, read_settings
from .pickling import copy_cells, dumps, loads

MAX_BYTES = 2**24
_DEPTH = 4  # of the parts of a value that cannot be pickled whole
_REFUSAL = (
    "{name} is not what a fresh import gives, and cannot be sent to a worker process ({why}). "
    "The workers would test another system. Give Problem a function that sets it and then builds "
    "the simulator, or set it where its module is imported, or use workers=0"
)


class Carried(NamedTuple):
    """One of the driver's values.

    Attributes:
        address: Equal for two names of one object.
        why_not: Why there is no pickle.
        parts: Without one, its attributes or entries.
    """

    print: Print
    address: int
    kind: str
    pickled: bytes | None
    why_not: str = ""
    parts: "dict[Any, Carried] | None" = None


class CarriedModule(NamedTuple):
    """`file` is None for a library, which may lie elsewhere on another machine."""

    file: str | None
    settings: dict[Place, Carried]
    only: Collection[str] | None = None


def carry(
    module: ModuleType,
    prints: Fingerprints,
    moving: Sequence[Path] = (),
    only: Collection[str] | None = None,
) -> CarriedModule:
    """Its settings, or those under `only` these globals."""

    def carried(value: Any, depth: int, by_value: bool = False) -> Carried:
        about = prints(value), id(value), type(value).__qualname__
        try:
            if isinstance(value, np.ndarray) and value.nbytes > MAX_BYTES:
                raise OverflowError
            if len(pickled := dumps(value, moving, by_value)) > MAX_BYTES:
                raise OverflowError
        except Exception as error:
            why = f"it is over {MAX_BYTES >> 20} MB" if type(error) is OverflowError else None
            entries = _entries(value) if depth and not about[0].has_connection else None
            parts = entries and {key: carried(each, depth - 1) for key, each in entries.items()}
            return Carried(*about, None, why or headline(error), parts)
        return Carried(*about, pickled)

    with warnings.catch_warnings(action="ignore"):
        settings = {
            place: carried(value, _DEPTH, _is_its_own(module, place, value))
            for place, (value, _) in read_settings(module, prints, only).items()
        }
    file = vars(module).get("__file__", "") if is_users_module(module.__name__) else None
    return CarriedModule(file, settings, only)


def _is_its_own(module: ModuleType, place: Place, value: Any) -> bool:
    """Whether it is a function that would be pickled as the name of this very place."""
    return (
        type(value) is FunctionType
        and (value.__module__, value.__qualname__) == (module.__name__, ".".join(place))
        and is_importable(value)
    )


def _is_carried_elsewhere(value: Any, slot: "_Slot") -> bool:
    """Whether it is an imported function, whose own module gets its code and defaults."""
    if type(value) is not FunctionType or not is_importable(value):
        return False
    return is_tracked(value.__module__) and slot.name != f"{value.__module__}.{value.__qualname__}"


def _entries(value: Any) -> dict[Any, Any] | None:
    if type(value) is dict:
        return value if len(value) < 1000 and set(map(type, value)) <= {str, int} else None
    is_plain = type(value).__module__ in ("argparse", "types") or is_tracked(type(value).__module__)
    return (attributes_of(value) or None) if is_plain else None


class _Slot(NamedTuple):
    """Where a value is held in this process: by a module, a class, a dictionary or a holder."""

    owner: Any
    key: Any
    name: str

    def get(self) -> Any:
        if self.key == CONTENT and (holder := holder_of(self.owner)):
            return holder.read(self.owner)
        return (self.owner if type(self.owner) is dict else vars(self.owner)).get(self.key, ABSENT)

    def set(self, value: Any) -> None:
        if self.key == CONTENT and (holder := holder_of(self.owner)):
            holder.write(self.owner, value)
        elif type(self.owner) is dict:
            self.owner[self.key] = value
        else:
            setattr(self.owner, self.key, value)


class Receiver:
    """Makes this process's modules agree with the driver's.

    Args:
        needed: The names that the problem's code mentions. It is no matter if others are lost.
        root: The folder that stands for the driver's `/`.
    """

    def __init__(self, needed: Collection[str] = (), root: str = "") -> None:
        self._needed, self.root = needed, root
        self._rename: Callable[[str], str] = lambda text: text.removeprefix(root)
        # So that two names of one object stay so, and two objects stay two.
        self._counterparts: dict[int, Any] = {}
        self._claims: dict[int, int] = {}

    def receive(self, modules: Sequence[tuple[ModuleType, CarriedModule]]) -> None:
        prints, changed = Fingerprints(self._rename), []
        for module, (file, settings, only) in modules:
            if file is not None and self._rename(vars(module).get("__file__", "")) != file:
                continue  # another of the same name
            for place, carried in settings.items():
                if (slot := _slot(module, place)) and not self._agrees(slot, carried, prints):
                    changed.append((module, slot, carried))
            if file is not None:
                _delete_others(module, settings, only)
        for module, slot, carried in changed:
            if is_users_module(module.__name__) or _is_a_librarys_setting(module, slot, carried):
                self._take(module, slot, carried)

    def _agrees(self, slot: _Slot, carried: Carried, prints: Fingerprints) -> bool:
        if (own := slot.get()) is ABSENT or prints(own).digest != carried.print.digest:
            return False
        self._pair(own, carried)
        return True

    def _pair(self, own: Any, carried: Carried) -> None:
        if self._counterparts.setdefault(carried.address, own) is own:
            self._claims.setdefault(id(own), carried.address)

    def _take(self, module: ModuleType, slot: _Slot, carried: Carried) -> None:
        own, new, why = slot.get(), self._counterparts.get(carried.address, ABSENT), ""
        if new is not ABSENT and self._print(new) == carried.print.digest:
            return slot.set(new)
        if carried.pickled is None:
            return self._take_parts(module, slot, carried)
        try:
            new = loads(carried.pickled, self.root)
            if new is own and self._print(own) != carried.print.digest:
                why = "" if _is_carried_elsewhere(own, slot) else "it is pickled only as its name"
            elif not _is_this_processes(own, new, is_users_module(module.__name__)):
                is_free = self._claims.get(id(own), carried.address) == carried.address
                slot.set(own if is_free and self._update(own, new) else new)
                self._pair(slot.get(), carried)
        except Exception as error:
            why = headline(error)
        return self._refuse(module, slot, why) if why else None

    def _print(self, value: Any) -> str:
        return Fingerprints(self._rename)(value).digest

    def _take_parts(self, module: ModuleType, slot: _Slot, carried: Carried) -> None:
        own = slot.get()
        entries = _entries(own) if type(own).__qualname__ == carried.kind else None
        if carried.parts and entries and self._claims.get(id(own)) in (None, carried.address):
            self._pair(own, carried)
            for key in entries.keys() - carried.parts.keys():
                del entries[key]
            for key, part in carried.parts.items():
                inner = _Slot(entries, key, f"{slot.name}.{key}")
                if not self._agrees(inner, part, Fingerprints(self._rename)):
                    self._take(module, inner, part)
        elif not (_is_unset(own) and _is_set_on_first_use(module, slot)):
            self._refuse(module, slot, carried.why_not)

    def _refuse(self, module: ModuleType, slot: _Slot, why: str) -> None:
        setting = slot.name.removeprefix(f"{module.__name__}.").split(".")
        is_needed = setting[0] in self._needed or slot.key in self._needed
        # pytest rewrites the assertions in the driver's copy of a function.
        is_rewritten = why.startswith("it is pickled only") and "@pytest_ar" in self._needed
        is_public = not any(name.startswith("_") for name in setting)
        if (is_needed and not is_rewritten) if is_users_module(module.__name__) else is_public:
            raise InputError(_REFUSAL.format(name=slot.name, why=why))

    def _update(self, own: Any, new: Any) -> bool:
        """Change `own` in place, if it can be, since others may hold it too."""
        kind = type(own)
        if kind is not type(new):
            return False
        if kind is dict or (_entries(own) is not None and _pickles_plainly(kind)):
            entries, given = (own, new) if kind is dict else (vars(own), vars(new))
            merged = {key: self._merged(entries.get(key, ABSENT), given[key]) for key in given}
            entries.clear()
            entries.update(merged)
        elif kind is list:
            own[:] = new
        elif kind is set:
            own.clear()
            own.update(new)
        elif kind is FunctionType and _is_a_version_of(own, new):
            for field in ("__code__", "__defaults__", "__kwdefaults__", "__dict__"):
                setattr(own, field, getattr(new, field))
            copy_cells(new.__closure__, own)
        else:
            return False
        return True

    def _merged(self, own: Any, new: Any) -> Any:
        if own is ABSENT:
            return new
        return own if _is_this_processes(own, new) or self._print(own) == self._print(new) else new


def _slot(module: ModuleType, place: Place) -> _Slot | None:
    owner: Any = module
    for name, inner in itertools.pairwise(place):
        is_enum = isinstance(owner, enum.EnumType)
        owner = (owner.__members__ if is_enum else vars(owner)).get(name)
        if not (holder_of(owner) if inner == CONTENT else isinstance(owner, type)):
            return None
    return _Slot(owner, place[-1], ".".join([module.__name__, *place]))


def _delete_others(
    module: ModuleType, kept: Collection[Place], only: Collection[str] | None
) -> None:
    owners = {place[:length] for place in kept for length in range(len(place))}
    for place, value in list(places_in(module, only)):
        is_other = place not in kept and place[:-1] in owners and not callable(value)
        if is_other and place not in owners and (slot := _slot(module, place)):
            with contextlib.suppress(AttributeError, TypeError):
                delattr(slot.owner, slot.key)


def _pickles_plainly(kind: type[Any]) -> bool:
    """Whether its `__dict__` is all that an instance holds."""
    has_slots = any("__slots__" in vars(it) and "__dict__" not in vars(it) for it in kind.__mro__)
    has_own_new = any("__new__" in vars(it) for it in kind.__mro__[:-1])
    return kind.__module__ == "types" or not (has_slots or has_own_new)


def _is_a_version_of(own: FunctionType, new: FunctionType) -> bool:
    """And not a wrapper, which may call `own`."""
    return own.__globals__ is new.__globals__ and all(
        getattr(own.__code__, name) == getattr(new.__code__, name)
        for name in ("co_qualname", "co_freevars")
    )


def _is_this_processes(own: Any, new: Any, is_users: bool = True) -> bool:
    """Whether `own` is what each process must have to itself, such as a scratch folder."""
    if type(own) is int:
        return own == os.getpid()
    if type(own) is not type(new) or not isinstance(own, str | PurePath):
        return False
    own, new = str(own), str(new)
    if len(own) == len(new) and file_log().is_scratch(own):
        return True
    return not is_users and os.path.exists(own) and not os.path.exists(new)  # noqa: PTH110


def _is_a_librarys_setting(module: ModuleType, slot: _Slot, carried: Carried) -> bool:
    """And not a note of what the library has done in the driver, which starts out empty."""
    own = slot.get()
    if own is ABSENT and slot.owner is module and carried.kind in ("module", "type", "function"):
        return False  # a lazy import
    if not _is_unset(own):
        return True
    return not (slot.key.startswith("_") or _is_set_on_first_use(module, slot))


def _is_unset(value: Any) -> bool:
    empty = (type(None), bool, int, dict, list, set)
    return value is ABSENT or (isinstance(value, empty) and not value)


def _is_set_on_first_use(module: ModuleType, slot: _Slot) -> bool:
    """Whether a function both reads and assigns it, as in `if server is None: server = start()`."""
    if (name := slot.key) == CONTENT:
        return type(slot.owner) in (Cache, threading.local)
    for function in _functions_in(module):
        if name in function.__code__.co_names:
            steps = dis.get_instructions(function)
            verbs = {step.opname.partition("_")[0] for step in steps if step.argval == name}
            if {"LOAD", "STORE"} <= verbs:
                return True
    return False


def _functions_in(module: ModuleType) -> Iterator[FunctionType]:
    for _, value in places_in(module):
        function = value.__func__ if isinstance(value, classmethod | staticmethod) else value
        if isinstance(function, FunctionType):
            yield function
