"""Reads a problem from a TOML file. docs/problem-files.md gives the format."""

import codecs
import inspect
import tomllib
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from ..core.disturbances.base import Disturbance
from ..core.disturbances.categorical import Categorical
from ..core.disturbances.channels import Channels
from ..core.disturbances.distribution import Distribution
from ..core.disturbances.gaussian import Gaussian
from ..core.disturbances.seeds import Seeds
from ..core.disturbances.uniform import Uniform
from ..core.errors import InputError
from ..core.plugins import Kind, load_plugin
from ..core.problem import Problem
from ..core.validate import one_of
from .references import resolve, user_code

MAX_FILE_BYTES = 5_000_000
_KEYS = (
    "base",
    "name",
    "version",
    "files",
    "simulator",
    "reward",
    "horizon",
    "initial_state",
    "disturbance",
)
_LAWS: dict[str, Callable[..., Disturbance]] = {
    "gaussian": Gaussian,
    "uniform": Uniform,
    "categorical": Categorical,
    "seeds": Seeds,
}


def read_problem_file(file: Path, load_base: Callable[[str], Problem]) -> Problem:
    try:
        return _Reader(file.parent).problem(tomllib.loads(read_text(file)), load_base)
    except (InputError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{file.name}: {error}") from None
    except RecursionError:
        raise InputError(f"{file.name}: its values are nested too deeply") from None


def read_text(file: Path) -> str:
    """The text of a file, in whichever encoding and line ending an editor saved it."""
    try:
        with file.open("rb") as stream:
            content = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise InputError(f"the file is larger than the limit of {MAX_FILE_BYTES:,} bytes")
    is_utf_16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    for encoding in ("utf-16",) if is_utf_16 else ("utf-8-sig", "cp1252"):
        try:
            return content.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
        except UnicodeDecodeError:
            continue
    raise InputError("the file is not text; save it as UTF-8")


class _Reader:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: list[Path] = []

    def problem(self, table: dict[str, Any], load_base: Callable[[str], Problem]) -> Problem:
        for key in table:
            one_of("key", key, _KEYS)
        base = load_base(_text("base", table.pop("base"))) if "base" in table else None
        for key in () if base else ("simulator", "disturbance", "horizon"):
            if key not in table:
                raise InputError(f"{key} is missing")
        for key in table.keys() & {"name", "version"}:
            _text(key, table[key])
        for key in table.keys() & {"disturbance", "initial_state"}:
            table[key] = _law(key, table[key])
        if "simulator" in table:
            table["simulator"] = self._factory("simulator", table["simulator"])
        if "reward" in table:
            build_reward = self._factory("reward", table["reward"])
            with user_code("building the reward"):
                table["reward"] = build_reward()
        listed = table.get("files", [])
        for name in listed if isinstance(listed, list) else [listed]:
            self._path("files", name)
        table["files"] = [*(base.files if base else ()), *self._files]
        return base.replace(**{"name": None} | table) if base else Problem(**table)

    def _factory(self, kind: Kind, value: Any) -> Callable[[], Any]:
        """`"name"`, or a table of `use = "name"` and the arguments to call it with."""
        arguments = dict(value) if isinstance(value, dict) else {"use": value}
        if "use" not in arguments:
            raise InputError(
                f'{kind}.use is missing; write use = "file.py:Name", or a built-in name'
            )
        name = _text(f"{kind}.use", arguments.pop("use"))
        function = resolve(name, self._folder)[0] if ":" in name else load_plugin(kind, name)
        if not callable(function):
            raise InputError(f"{kind}.use must name a class or a function, and {name} is neither")
        for key, argument in arguments.items():
            if isinstance(argument, dict) and argument.keys() == {"path"}:
                arguments[key] = str(self._path(f"{kind}.{key}", argument["path"]))
        _check_arguments(kind, function, arguments)
        return partial(function, **arguments)

    def _path(self, field: str, name: Any) -> Path:
        path = self._folder / Path(_text(field, name).replace("\\", "/")).expanduser()
        if not path.exists():
            raise InputError(f"{field}: {path} does not exist")
        self._files.append(path)
        return path


def _law(field: str, value: Any) -> Any:
    """A table with `type` is one law. Any other table holds named channels."""
    if not isinstance(value, dict):
        return value
    if "type" not in value:
        if value.keys() & {"std", "cov", "low", "high", "values"} and not any(
            isinstance(each, dict) for each in value.values()
        ):
            raise InputError(f'{field}.type is missing; write type = "gaussian", for example')
        laws = {name: _law(f"{field}.{name}", each) for name, each in value.items()}
        build: Callable[[], Disturbance] = partial(Channels, laws)
    else:
        arguments = dict(value)
        kind = _text(f"{field}.type", arguments.pop("type")).lower()
        function = _LAWS.get(kind) or _scipy_law(field, kind)
        _check_arguments(field, function, arguments)
        build = partial(function, **arguments)
    try:
        return build()
    except InputError as error:
        raise InputError(f"{field}: {error}") from None


def _scipy_law(field: str, kind: str) -> Callable[..., Disturbance]:
    import scipy.stats

    families = {
        name: family
        for name, family in vars(scipy.stats).items()
        if isinstance(family, scipy.stats.rv_continuous | scipy.stats.rv_discrete)
    }
    family = families[one_of(f"{field}.type", kind, [*_LAWS, *families])]

    def build(names: Any = None, units: Any = None, **arguments: Any) -> Disturbance:
        for name, argument in arguments.items():
            if not isinstance(argument, int | float):
                raise InputError(f"{name} must be a number, not {argument!r:.80}")
        return Distribution(family(**arguments), names, units=units)

    keyword = partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    optional = ["loc", "names", "units"] + (["scale"] if hasattr(family, "pdf") else [])
    required = (family.shapes or "").replace(",", " ").split()
    parameters = [*map(keyword, required), *(keyword(name, default=None) for name in optional)]
    build.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return build


def _check_arguments(
    field: str, function: Callable[..., Any], arguments: Mapping[str, Any]
) -> None:
    is_plain_class = isinstance(function, type) and function.__init__ is object.__init__  # type: ignore[misc]
    if isinstance(function, type):  # its own signature may be that of __new__
        function = (lambda: None) if is_plain_class else partial(function.__init__, None)  # type: ignore[misc]
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # written in C
        return
    named = [
        each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    if all(each.kind is not each.VAR_KEYWORD for each in parameters):
        for name in arguments:
            one_of(f"key in {field}:", name, [each.name for each in named])
    for each in named:
        if each.default is each.empty and each.name not in arguments:
            raise InputError(f"{field}.{each.name} is missing")


def _text(field: str, value: Any) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise InputError(f"{field} must be text in quotes, not {value!r:.80}")
    return value
