"""The command line's grammar, as each command's function declares it.

Values stay text, and the functions check them.
"""

import argparse
import inspect
import pkgutil
from collections.abc import Callable
from typing import Any, NoReturn

from .. import __version__
from ..core.allocator import collector_paused
from ..core.choices import one_of, suggest
from ..core.errors import InputError
from ..core.flags import Argument, Flag, declaration_of, help_of

# command: (its function, its summary). Only the one that is asked for gets imported.
_COMMANDS = {
    "run": ("commands.search:search", "search for the most likely failure"),
    "resume": (
        "commands.resume:resume",
        "finish an interrupted run, estimate or map, or extend it",
    ),
    "watch": ("commands.watch:watch", "follow a run, a study or a campaign as it goes"),
    "study": ("commands.study:Study", "start a search whose simulator runs elsewhere"),
    "ask": ("commands.ask:ask", "give the episodes that a study waits for"),
    "tell": ("commands.tell:tell", "tell a study how episodes went"),
    "replay": ("commands.replay:replay", "simulate the failures of a run or a suite again"),
    "play": ("commands.play:play", "play a scenario file as it is written, and give its poses"),
    "check": ("commands.check:check", "look for mistakes in a simulator adapter"),
    "check-law": ("commands.check_law:check_law", "test a law of your own"),
    "check-solver": ("commands.check_solver:check_solver", "test a solver of your own"),
    "fit": ("commands.fit:fit", "learn a law of disturbance from logs"),
    "estimate": ("commands.estimate:estimate", "estimate how often a problem fails"),
    "boundary": (
        "commands.boundary:boundary",
        "map where in its parameters' ranges a problem fails",
    ),
    "campaign": ("commands.campaigns:campaign", "run many searches, and judge them"),
    "explain": (
        "commands.explain:explain",
        "group the failures of a run or a campaign into modes, and simplify each",
    ),
    "compare": ("commands.compare:compare", "say whether a run or a campaign got worse"),
    "report": (
        "report.page:write_report",
        "write an HTML report of a problem's runs, or of a campaign",
    ),
    "export": ("report.export:export", "write a run's failures or its history in another format"),
    "list": (
        "commands.catalogue:listing",
        "list the problems, simulators, laws, rewards and solvers",
    ),
}
_SETTING = "NAME=VALUE"  # the placeholder of a flag that fills a mapping
_SEVERAL = "..."  # ends the placeholder of what takes a list


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`")


def function_of(command: str) -> Callable[..., Any]:
    with collector_paused():
        return pkgutil.resolve_name(f"ast_sampling.{_COMMANDS[command][0]}")


def parse(arguments: list[str]) -> dict[str, Any]:
    """The `command`, its `targets`, and the options that were given."""
    parser = _Parser(
        prog="ast-sampling",
        description="Find the most likely way that a simulated system fails.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    style: dict[str, Any] = {"allow_abbrev": False, "argument_default": argparse.SUPPRESS}
    parsers = {
        name: commands.add_parser(name, help=summary, description=summary, **style)
        for name, (_, summary) in _COMMANDS.items()
    }
    declared: dict[str, Argument | Flag] = {}
    if arguments and not arguments[0].startswith("-"):
        command = one_of("command", arguments[0], _COMMANDS)
        declared = _declare(parsers[command], function_of(command))
        _refuse_unknown_flags(arguments, declared)

    options = vars(parser.parse_args(arguments))
    given = {name: declared[name] for name in declared if name in options}
    options["targets"] = targets = list[Any]()
    for name, declaration in given.items():
        if isinstance(declaration, Argument):
            parameter = inspect.signature(function_of(command)).parameters[name]
            targets += options.pop(name) if _is_variadic(parameter) else [options.pop(name)]
        elif declaration.placeholder == _SETTING:
            flag = _flag(name, declaration)
            options[name] = dict(_name_and_value(flag, each) for each in options[name])
    return options


def _declare(
    parser: argparse.ArgumentParser, function: Callable[..., Any]
) -> dict[str, Argument | Flag]:
    declared = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if (declaration := declaration_of(parameter)) is None:
            continue
        declared[name] = declaration
        placeholder, text = declaration.placeholder, help_of(parameter).replace("%", "%%")
        count = None
        if placeholder and placeholder.endswith(_SEVERAL):
            placeholder, count = placeholder.removesuffix(_SEVERAL), "+"
        if isinstance(declaration, Argument):
            if parameter.default is not parameter.empty or _is_variadic(parameter):
                count = "*" if count else "?"
            parser.add_argument(name, metavar=placeholder, nargs=count, help=text)
        elif placeholder is None:
            parser.add_argument(_flag(name, declaration), dest=name, action="store_true", help=text)
        else:
            action = "extend" if count else "append" if placeholder == _SETTING else "store"
            flag = _flag(name, declaration)
            parser.add_argument(
                flag, dest=name, action=action, nargs=count, metavar=placeholder, help=text
            )
    parser.add_argument(
        "--json", action="store_true", help="print one JSON object and nothing else"
    )
    return declared


def _is_variadic(parameter: inspect.Parameter) -> bool:
    return parameter.kind is parameter.VAR_POSITIONAL


def _flag(name: str, flag: Flag) -> str:
    return f"--{flag.name or name.replace('_', '-')}"


def _refuse_unknown_flags(arguments: list[str], declared: dict[str, Argument | Flag]) -> None:
    flags = [_flag(name, each) for name, each in declared.items() if isinstance(each, Flag)]
    flags.append("--json")
    for word in arguments[: arguments.index("--") if "--" in arguments else None]:
        if word.startswith("--") and (flag := word.partition("=")[0]) not in (*flags, "--help"):
            raise InputError(f"unknown option {flag} for {arguments[0]}. {suggest(flag, flags)}")


def _name_and_value(flag: str, setting: str) -> tuple[str, str]:
    name, equals, value = setting.partition("=")
    if not equals:
        raise InputError(f"{flag} takes {_SETTING}, not {setting!r}")
    return name.strip().replace("-", "_"), value.strip()
