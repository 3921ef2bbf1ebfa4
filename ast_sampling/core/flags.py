"""How a command's function declares its command line. The parser reads nothing else."""

import inspect
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, TypeVar, get_args

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Declaration:
    """`placeholder` stands for the value in the help. A switch has none.

    One that ends in "..." takes several values, as a list.
    """

    placeholder: str | None
    help: str

    def __repr__(self) -> str:  # brief, since `help` prints it in a signature
        return type(self).__name__


class Argument(Declaration):
    """In a parameter's annotation, makes it a positional argument of the command."""


@dataclass(frozen=True, repr=False)
class Flag(Declaration):
    """In the annotation of a parameter or an option, makes it a flag of the command.

    Attributes:
        name: The flag, if that is not the option's own name.
        also_for: The commands beside `run` that take this option of a search.
    """

    name: str | None = None
    also_for: tuple[str, ...] = ()


class _AsBefore:
    def __repr__(self) -> str:
        return "the run's"


AS_BEFORE: Any = _AsBefore()
"""The default of an option that a command takes from its stored run."""


def flag_of(field: Any) -> Flag:
    """The flag of one of an `Options` class's fields."""
    return next(each for each in field.metadata if isinstance(each, Flag))


def takes(
    fields: Mapping[str, Any], as_before: bool = False, **helps: str
) -> Callable[[Function], Function]:
    """Names the `**options` of a function in its signature and its docstring.

    Args:
        fields: Those of an `Options` class.
        as_before: Whether the defaults are the stored run's.
        helps: For the options that mean something else in this command.
    """

    def declare(function: Function) -> Function:
        signature = inspect.signature(function)
        *own, rest = signature.parameters.values()
        parameters, lines = {each.name: each for each in own}, []
        for name, field in fields.items():
            flag = flag_of(field)
            flag = replace(flag, help=helps.get(name, flag.help))
            default = AS_BEFORE if as_before else field.get_default(call_default_factory=True)
            keyword = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
            annotation = Annotated[field.annotation, flag]  # type: ignore[name-defined]
            parameters[name] = parameters.get(name, keyword).replace(annotation=annotation)
            lines.append(f"{name}: {help_of(parameters[name])}")
        listed = textwrap.indent("\n".join(lines), "    ")
        function.__doc__ = f"{inspect.getdoc(function)}\n\nOptions:\n{listed}"
        named = signature.replace(parameters=[*parameters.values(), rest])
        function.__signature__ = named  # type: ignore[attr-defined]
        return function

    return declare


def declaration_of(parameter: inspect.Parameter) -> Argument | Flag | None:
    """None for one that only Python can give."""
    marks = get_args(parameter.annotation)
    return next((each for each in marks if isinstance(each, Argument | Flag)), None)


def help_of(parameter: inspect.Parameter) -> str:
    declaration, default = declaration_of(parameter), parameter.default
    assert declaration is not None
    is_told = declaration.placeholder is None or "default" in declaration.help
    if is_told or default in (None, {}, parameter.empty):
        return declaration.help
    return (
        f"{declaration.help} (default: {f'{default:g}' if isinstance(default, float) else default})"
    )
