"""Names a value inside an object, as `observation[2]` or `env.vehicle.speed` does."""

import copy
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, is_dataclass
from typing import Any, Self

import numpy as np

from ast_sampling import InputError, one_of

from .adapter import warn_once

Key = str | int

_ADDRESS = re.compile(r"(\w+)((?:\.[\w-]+|\[\d+\])*)")
_KEY = re.compile(r"\.([\w-]+)|\[(\d+)\]")


@dataclass(frozen=True)
class Address:
    """A root, then `.name` for each attribute or key and `[number]` for each index."""

    text: str
    root: str
    keys: tuple[Key, ...]

    @classmethod
    def parse(cls, field: str, text: str, roots: Collection[str]) -> Self:
        if not (match := _ADDRESS.fullmatch(text)):
            raise InputError(
                f"{field}: {text!r:.80} is not an address, such as observation[2] or env.gravity"
            )
        keys = tuple(name or int(index) for name, index in _KEY.findall(match[2]))
        return cls(text, one_of(f"start of {text} in {field}:", match[1], roots), keys)

    def read(self, value: Any) -> Any:
        """What it names in `value`, which stands for the root."""
        for key in self.keys:
            value = self.part(value, key)
        return value

    def write(self, root: Any, new: Any) -> None:
        if self._with(root, self.keys, new) is not root:
            raise InputError(f"{self.text} cannot be set: it is in a {type(root).__name__}")

    def _with(self, value: Any, keys: Sequence[Key], new: Any) -> Any:
        """`value` with `new` at `keys`: itself, or a changed copy of one that cannot change."""
        key, *rest = keys
        if rest:
            part = self.part(value, key)
            if (new := self._with(part, rest, new)) is part:
                return value
        if isinstance(value, tuple):
            return self._tuple_with(value, key, new)
        if is_dataclass(value) and value.__dataclass_params__.frozen:  # type: ignore[union-attr]
            value = copy.copy(value)
            object.__setattr__(value, str(key), new)
        elif isinstance(key, str) and not isinstance(value, Mapping):
            setattr(value, key, new)
        elif hasattr(value, "__setitem__"):
            value[key] = new
            if isinstance(value, np.ndarray) and value.dtype.kind in "biu" and np.any(new % 1):
                warn_once(f"a fraction in {self.text}", f"in an array of {value.dtype}")
        else:
            raise InputError(f"{self.text} cannot be set: it is in a {type(value).__name__}")
        return value

    def _tuple_with(self, value: Any, key: Key, new: Any) -> Any:
        self.part(value, key)  # refuses one that is not there
        if hasattr(value, "_fields"):
            return value._replace(**{key if isinstance(key, str) else value._fields[key]: new})
        return tuple(new if index == key else old for index, old in enumerate(value))

    def part(self, value: Any, key: Key) -> Any:
        try:
            is_attribute = isinstance(key, str) and not isinstance(value, Mapping)
            return getattr(value, str(key)) if is_attribute else value[key]
        except (AttributeError, LookupError, TypeError):
            if isinstance(key, str):
                known = map(str, value) if isinstance(value, Mapping) else dir(value)
                one_of(f"name in {self.text}:", key, [each for each in known if each[:1] != "_"])
            raise InputError(f"{self.text}: there is no [{key}] in {value!r:.80}") from None
