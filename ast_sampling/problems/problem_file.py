"""Reads a problem from a TOML file. docs/formats.md gives the format."""

import contextlib
import inspect
import operator
import os
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial, reduce
from pathlib import Path
from typing import Any

from ..core.choices import one_of
from ..core.disturbances.base import Disturbance
from ..core.disturbances.channels import Channels, as_disturbance_or_none
from ..core.disturbances.distribution import Distribution
from ..core.errors import ASTError, InputError
from ..core.plugins import Kind, load_plugin, plugin_names
from ..core.problem import Problem
from ..core.reward import ASTReward
from ..core.signals import Actor, Lane, Signals
from ..core.simulator import ASTSimulator
from .references import resolve, user_code
from .text_files import read_text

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
    "requirements",
    "validity",
    "definitions",
    "signals",
)


def read_problem_file(file: Path, load_base: Callable[[str], Problem]) -> Problem:
    try:
        return ProblemReader(file.parent).problem(tomllib.loads(read_text(file)), load_base)
    except (InputError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{file.name}: {error}") from None
    except RecursionError:
        raise InputError(f"{file.name}: its values are nested too deeply") from None


def load_law(file: str | os.PathLike[str]) -> Disturbance:
    """The law in a .toml `file`.

        problem = load_problem("walk1d").replace(disturbance=load_law("lead.toml"))

    `fit` writes such a file.
    """
    try:
        return ProblemReader(Path.cwd()).law_in("the law file", os.fspath(file))
    except RecursionError:
        raise InputError(f"{file}: its values are nested too deeply") from None


def holds_a_law(file: Path) -> bool:
    """And not a problem, or anything else."""
    with contextlib.suppress(InputError, tomllib.TOMLDecodeError, RecursionError):
        return "type" in tomllib.loads(read_text(file))
    return False


class ProblemReader:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._files: list[Path] = []

    def problem(self, table: dict[str, Any], load_base: Callable[[str], Problem]) -> Problem:
        if "type" in table:
            raise InputError("this is a law. Name it as the disturbance of a problem file")
        for key in table:
            one_of("key", key, _KEYS)
        base = load_base(_text("base", table.pop("base"))) if "base" in table else None
        if base is None and "horizon" not in table:
            raise InputError("horizon is missing")
        if base is None and not table.keys() & {"simulator", "disturbance", "initial_state"}:
            raise InputError(
                "simulator is missing. With none, as for a study, give disturbance or initial_state"
            )
        for key in table.keys() & {"name", "version"}:
            _text(key, table[key])
        for key in table.keys() & {"disturbance", "initial_state"}:
            if (key, table[key]) != ("disturbance", {}):  # which says that there is none
                table[key] = self.law(key, table[key])
        if "simulator" in table:
            table["simulator"] = self._simulator(table["simulator"], base)
            is_open = "disturbance" not in table and (base is None or _has_own_disturbance(base))
            if is_open and (own := _own_disturbance(table["simulator"])) is not None:
                table["disturbance"] = own
        if "signals" in table:
            table["signals"] = _signals(table["signals"])
        if "reward" in table:
            table["reward"] = self._reward(table["reward"])
        if "validity" in table:
            table["validity"] = self._argument("validity", table["validity"])
        if base is not None and isinstance(table.get("definitions"), dict):
            table["definitions"] = {**base.definitions, **table["definitions"]}
        listed = table.get("files", [])
        for name in listed if isinstance(listed, list) else [listed]:
            self._path("files", name)
        table["files"] = [*(base.files if base else ()), *self._files]
        if base is None:
            return Problem(table.pop("simulator", None), table.pop("disturbance", None), **table)
        return base.replace(**{"name": None} | table)

    def _simulator(self, value: Any, base: Problem | None) -> Callable[[], Any]:
        if not (base and base.simulator is not None and isinstance(value, dict)) or "use" in value:
            return self._factory("simulator", value)
        old = _as_factory(base.simulator)
        changes = self._arguments("simulator", value)
        function = partial(old.func, *old.args) if old.args else old.func
        _check_arguments("simulator", function, old.keywords | changes)
        return partial(old.func, *old.args, **old.keywords | changes)

    def law_in(self, field: str, name: str) -> Disturbance:
        file = self._path(field, name)
        reader = ProblemReader(file.parent)
        try:
            law = reader.law("law", tomllib.loads(read_text(file)))
        except (InputError, tomllib.TOMLDecodeError) as error:
            raise InputError(f"{file.name}: {error}") from None
        self._files += reader._files
        return law

    def law(self, field: str, value: Any) -> Any:
        """A table with `type` is one law. Any other table holds named channels."""
        if isinstance(value, dict) and value.keys() == {"path"} and isinstance(value["path"], str):
            return self.law_in(field, value["path"])
        if isinstance(value, str) and value.lower().endswith(".toml"):
            return self.law_in(field, value)
        if isinstance(value, list):
            return [self.law(f"{field}[{place}]", each) for place, each in enumerate(value)]
        if not isinstance(value, dict):
            return value
        if "type" not in value:
            if value.keys() & {"std", "cov", "low", "high", "values"} and not any(
                isinstance(each, dict) for each in value.values()
            ):
                raise InputError(f'{field}.type is missing; write type = "gaussian", for example')
            laws = {name: self.law(f"{field}.{name}", each) for name, each in value.items()}
            build: Callable[[], Disturbance] = partial(Channels, laws)
        else:
            arguments = dict(value)
            function = self._law_type(field, _text(f"{field}.type", arguments.pop("type")))
            inner = arguments.keys() & getattr(function, "law_arguments", ())
            arguments = {
                key: (self.law if key in inner else self._argument)(f"{field}.{key}", each)
                for key, each in arguments.items()
            }
            _check_arguments(field, function, arguments)
            build = partial(function, **arguments)
        with user_code(field):
            return build()

    def _law_type(self, field: str, kind: str) -> Callable[..., Disturbance]:
        if ":" in kind:
            if not callable(function := resolve(kind, self._folder)[0]):
                raise InputError(f"{field}.type must name a class or a function, not {kind}")
            return function
        plugins = {name.lower(): name for name in plugin_names("law")}
        if kind.lower() in plugins:
            return load_plugin("law", plugins[kind.lower()])
        return _scipy_law(field, kind.lower())

    def _reward(self, value: Any) -> Any:
        """One reward, or the weighted sum of a list of them."""
        if not isinstance(value, list):
            build = self._factory("reward", value)
            with user_code("building the reward"):
                return build()
        if not value:
            raise InputError("reward is an empty list")
        terms = []
        for part in value:
            weight = part.pop("weight", 1.0) if isinstance(part, dict) else 1.0
            if isinstance(weight, bool) or not isinstance(weight, int | float):
                raise InputError(f"reward.weight must be a number, not {weight!r:.80}")
            if not isinstance(reward := self._reward(part), ASTReward):
                raise InputError(f"each reward must be an ASTReward, not {reward!r:.80}")
            terms.append(weight * reward)
        return reduce(operator.add, terms)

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
        arguments = self._arguments(kind, arguments)
        _check_arguments(kind, function, arguments)
        return partial(function, **arguments)

    def _arguments(self, field: str, table: Mapping[str, Any]) -> dict[str, Any]:
        return {key: self._argument(f"{field}.{key}", each) for key, each in table.items()}

    def _argument(self, field: str, value: Any) -> Any:
        """`value`, with each `{ path = ... }` and `{ use = ... }` in it looked up."""
        if isinstance(value, list):
            return [self._argument(field, each) for each in value]
        if not isinstance(value, dict):
            return value
        if value.keys() == {"path"}:
            return str(self._path(field, value["path"]))
        if value.keys() == {"use"}:
            if ":" not in (name := _text(f"{field}.use", value["use"])):
                raise InputError(f'{field}.use must be "file.py:name" or "module:name"')
            return resolve(name, self._folder)[0]
        return self._arguments(field, value)

    def _path(self, field: str, name: Any) -> Path:
        path = self._folder / Path(_text(field, name).replace("\\", "/")).expanduser()
        if not path.exists():
            raise InputError(f"{field}: {path} does not exist")
        self._files.append(path)
        return path


def _signals(value: Any) -> Signals:
    signals = _instance("signals", Signals, value)
    for key, kind in {"units": dict, "actors": list, "lanes": list}.items():
        if key in value and not isinstance(value[key], kind):
            raise InputError(f"signals.{key} must be a {'table' if kind is dict else 'list'}")
    return replace(
        signals,
        units={name: _text(f"signals.units.{name}", each) for name, each in signals.units.items()},
        actors=[_instance("signals.actors", Actor, each) for each in signals.actors],
        lanes=[_instance("signals.lanes", Lane, each) for each in signals.lanes],
    )


def _instance(field: str, kind: Callable[..., Any], table: Any) -> Any:
    if not isinstance(table, dict):
        raise InputError(f"{field} must be a table, not {table!r:.80}")
    _check_arguments(field, kind, table)
    return kind(**table)


@contextlib.contextmanager
def built(simulator: Any) -> Iterator[Any]:
    """An instance to ask questions of. One that is built for the purpose is closed again."""
    if isinstance(simulator, ASTSimulator):
        yield simulator
        return
    with user_code("building the simulator"):
        instance = simulator()
        try:
            yield instance
        finally:
            if isinstance(instance, ASTSimulator):
                instance.close()


def _own_disturbance(simulator: Any) -> Disturbance | None:
    """What the simulator's `disturbance()` gives, if it has that method."""
    kind = simulator.func if isinstance(simulator, partial) else simulator
    if kind is None or (isinstance(kind, type) and not hasattr(kind, "disturbance")):
        return None
    with built(simulator) as instance:
        method = getattr(instance, "disturbance", None)
        return as_disturbance_or_none(method()) if callable(method) else None


def _has_own_disturbance(problem: Problem) -> bool:
    """Whether the problem's law is its simulator's, and so should follow a change of simulator."""
    own, law = _own_disturbance(problem.simulator), problem.disturbance
    return own is not None and repr(own.parameters()) == repr(law.parameters())


def takes_argument(simulator: Any, name: str) -> bool:
    """Whether a problem file could set this argument of the simulator."""
    kind = type(simulator) if isinstance(simulator, ASTSimulator) else simulator
    kind = kind.func if isinstance(kind, partial) else kind
    function = kind.__init__ if isinstance(kind, type) else kind  # type: ignore[misc]
    return function is not None and name in inspect.signature(function).parameters


def _as_factory(simulator: Any) -> "partial[Any]":
    if not isinstance(simulator, ASTSimulator):
        return simulator if isinstance(simulator, partial) else partial(simulator)
    parameters = simulator.get_parameters()
    factory = partial(type(simulator), **parameters)
    with contextlib.suppress(ASTError), built(factory) as rebuilt:
        if repr(rebuilt.get_parameters()) == repr(parameters):
            return factory
    raise InputError(
        "the base's simulator cannot be built again from its parameters; "
        "write simulator.use and all its arguments"
    )


def _scipy_law(field: str, kind: str) -> Callable[..., Disturbance]:
    import scipy.stats

    families = {
        name: family
        for name, family in vars(scipy.stats).items()
        if isinstance(family, scipy.stats.rv_continuous | scipy.stats.rv_discrete)
    }
    family = families[one_of(f"{field}.type", kind, [*plugin_names("law"), *families])]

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
