"""Carries objects to a fresh interpreter, with their modules as the driver has them."""

import contextlib
import pickle
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import InputError, headline
from ..inventory.fingerprint import Fingerprints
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
        root: The folder that stands for the driver's `/` in the paths that have moved.
    """

    import_path: list[str]
    arguments: list[str]
    sources: dict[str, Source]
    modules: dict[str, bytes]
    needed: set[str]
    payload: bytes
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
    for name, module in tracked_modules().items():
        modules[name] = pickle.dumps(carry(module, prints, moving))
        if is_users_module(name) and (file := str(module.__file__)).endswith(".py"):
            with contextlib.suppress(OSError):
                sources[name] = Source(file, Path(file).read_bytes())
    needed = reach_of(value).names
    return pickle.dumps(Packed(sys.path, sys.argv, sources, modules, needed, payload))


def unpack(pickled: bytes) -> Any:
    packed: Packed = pickle.loads(pickled)
    sys.path[:], sys.argv[:] = packed.import_path, packed.arguments
    receiver = Receiver(packed.needed, packed.root)
    with importer.installed(packed.sources, packed.modules, receiver):
        return loads(packed.payload, packed.root)
