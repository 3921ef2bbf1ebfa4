"""Carries objects to a fresh interpreter, with their modules as the driver has them."""

import contextlib
import pickle
import sys
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from ..core.errors import InputError, headline
from ..inventory.fingerprint import Fingerprints, attributes_of
from ..inventory.holders import mock_settings
from ..inventory.origins import is_users_module, tracked_modules
from ..inventory.reach import reach_of
from .carrying import Receiver, carry
from .importing import Source, importer
from .pickling import dumps, loads


class Packed(NamedTuple):
    """What `pack` pickles.

    Attributes:
        sources: The user's modules, so that an edit during the run reaches no new worker.
        modules: Each `CarriedModule`, pickled, since a worker imports few of them.
        needed: The names that the code of the payload mentions.
        stubs: What the script has put in `sys.modules` by hand, pickled.
        root: The folder that stands for the driver's `/` in the paths that have moved.
    """

    import_path: list[str]
    arguments: list[str]
    sources: dict[str, Source]
    modules: dict[str, bytes]
    needed: set[str]
    payload: bytes
    stubs: bytes
    root: str = ""


def pack(value: Any, moving: Sequence[Path] = ()) -> bytes:
    """`moving` are the files and folders that will lie elsewhere."""
    try:
        payload = dumps(value, moving)
    except Exception as error:
        raise InputError(
            f"the problem cannot be sent to a worker process ({headline(error)}). Give Problem "
            "a function that builds the simulator instead of an instance, or use workers=0"
        ) from None
    # What this process was given and has not imported goes on to its own workers.
    sources, modules, prints = dict(importer.sources), dict(importer.modules), Fingerprints()
    reach = reach_of(value)
    for name, module in tracked_modules(reach.modules).items():
        modules[name] = pickle.dumps(carry(module, prints, moving))
        if is_users_module(name) and (file := str(module.__file__)).endswith(".py"):
            with contextlib.suppress(OSError):
                sources[name] = Source(file, Path(file).read_bytes())
    needed = reach.names
    stubs = _stubs(needed, moving)
    return pickle.dumps(Packed(sys.path, sys.argv, sources, modules, needed, payload, stubs))


def _stubs(needed: set[str], moving: Sequence[Path]) -> bytes:
    stubs: dict[str, Any] = {}
    named = needed - sys.stdlib_module_names - {"__main__"}
    for name, module in sys.modules.copy().items():
        if name.partition(".")[0] not in named:
            continue
        if mock_settings(module) is not None:
            stubs[name] = module
        elif "." not in name and (own := attributes_of(module)) and not _has_a_source(own):
            stubs[name] = SimpleNamespace(**own | {"__builtins__": None})
    try:
        return dumps(stubs, moving)
    except Exception as error:
        raise InputError(
            f"{' or '.join(stubs)} was put in sys.modules by hand, and cannot be sent to a worker "
            f"process ({headline(error)}). Use workers=0"
        ) from None


def _has_a_source(module: dict[str, Any]) -> bool:
    return module.get("__spec__") is not None or "__file__" in module


def unpack(pickled: bytes) -> Any:
    packed: Packed = pickle.loads(pickled)
    sys.path[:], sys.argv[:] = packed.import_path, packed.arguments
    receiver = Receiver(packed.needed, packed.root)
    with importer.installed(packed.sources, packed.modules, receiver):
        sys.modules.update(loads(packed.stubs, packed.root))
        return loads(packed.payload, packed.root)
