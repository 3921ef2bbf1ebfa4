"""Imports a worker's modules from the driver's sources, and gives them the driver's settings."""

import contextlib
import importlib.util
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, NamedTuple

from ..inventory.files import file_log
from ..inventory.origins import is_users
from .carrying import Receiver


class Source(NamedTuple):
    file: str
    text: bytes


class _Importer:
    """First on `sys.meta_path` in a worker. Elsewhere it is given nothing, and does nothing.

    Attributes:
        modules: The settings of each, as in `Packed`.
    """

    def __init__(self) -> None:
        self.sources: dict[str, Source] = {}
        self.modules: dict[str, bytes] = {}
        self.receiver = Receiver()
        self._imported: list[ModuleType] = []
        self._settled = self._depth = 0

    @contextlib.contextmanager
    def installed(
        self, sources: dict[str, Source], modules: dict[str, bytes], receiver: Receiver
    ) -> Iterator[None]:
        """For good. After the block all modules agree, whatever one import did to another."""
        self.sources, self.modules, self.receiver = sources, modules, receiver
        self._imported = [sys.modules[name] for name in modules if name in sys.modules]
        self._settled = 0
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        with file_log().listening():
            yield
            self._settled = 0
            self._settle()

    def forget(self, is_stale: Callable[[str, Path], bool]) -> None:
        for name, source in list(self.sources.items()):
            if is_stale(name, Path(source.file)):
                del self.sources[name]
                self.modules.pop(name, None)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: Any = None
    ) -> ModuleSpec | None:
        if source := self.sources.get(name):
            return source_spec(name, source.file)
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        if spec is None or spec.origin is None:
            return spec
        if type(spec.loader) is SourceFileLoader and is_users(Path(spec.origin)):
            return source_spec(name, spec.origin)
        if name in self.modules:
            spec.loader = _Announcing(spec.loader)  # type: ignore[assignment]
        return spec

    @contextlib.contextmanager
    def importing(self, module: ModuleType) -> Iterator[None]:
        """The settings wait for the outermost import, so that each module is whole by then."""
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
        if module.__name__ in self.modules:
            self._imported.append(module)
        if not self._depth:
            self._settle()

    def _settle(self) -> None:
        self._depth += 1  # a setting may import more
        try:
            while new := self._imported[self._settled :]:
                self._settled += len(new)
                known = [(each, self.modules.get(each.__name__)) for each in new]
                self.receiver.receive([(each, pickle.loads(its)) for each, its in known if its])
        finally:
            self._depth -= 1


importer = _Importer()


class _Announcing:
    """Stands in for a library's loader until its module runs."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        with importer.importing(module):
            self._loader.exec_module(module)


class _SourceLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        # Cached bytecode misses an edit that keeps the file's size and falls in the same second.
        file, text = importer.sources.get(fullname, (None, b""))
        return self.source_to_code(
            text if file == self.path else self.get_data(self.path), self.path
        )

    def exec_module(self, module: ModuleType) -> None:
        with importer.importing(module):
            super().exec_module(module)


def source_spec(name: str, file: str) -> ModuleSpec:
    """How to import `file` under `name`."""
    spec = importlib.util.spec_from_file_location(name, file, loader=_SourceLoader(name, file))
    assert spec is not None
    return spec
