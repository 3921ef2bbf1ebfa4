"""Tells the user's own code from libraries, and those from the tools around a search."""

import importlib.util
import os
import sys
import sysconfig
from collections.abc import Collection
from functools import cache, lru_cache
from pathlib import Path
from types import ModuleType
from typing import Any

_FRAMEWORK = Path(__file__).parents[1]
_OUR_PACKAGES = ("ast_sampling", "ast_simulators", "ast_rewards")
_INSTALLED = [Path(sysconfig.get_path(name)) for name in ("stdlib", "purelib", "platlib")]

# These are large and full of caches, and nobody sets up a vehicle by assigning to them.
_NUMERICAL = """
    PIL astunparse cma contourpy cycler dateutil flatbuffers fontTools gast google h5py jax jaxlib
    keras kiwisolver llvmlite lxml matplotlib ml_dtypes mpl_toolkits mpmath networkx numba numexpr
    numpy opt_einsum optree pandas polars pyarrow pygame pyparsing pytz scipy sklearn sympy
    tensorboard tensorboardX tensorflow tensorflow_probability tf_keras torch
"""
_PLUMBING = """
    IPython _distutils_hack _pytest absl akro annotated_types antlr4 asammdf ast_sampling asttokens
    attr attrs canmatrix certifi charset_normalizer click cloudpickle colorama comm coverage debugpy
    dowel elementpath execnet executing filelock garage grpc hypothesis idna iniconfig ipykernel
    jedi jinja2 jupyter_client jupyter_core lark lazy_loader markdown_it markupsafe msgpack outcome
    packaging parso pkg_resources pluggy prompt_toolkit psutil py pydantic pydantic_core pydevd
    pygments pytest ray requests rich rtamt scenariogeneration selenium setuptools six
    sortedcontainers termcolor threadpoolctl tomli_w tornado tqdm traitlets trio typing_extensions
    typing_inspection urllib3 websocket wrapt xdist xmlschema yaml zmq
"""
_TOOLS = {*_NUMERICAL.split(), *_PLUMBING.split(), *sys.stdlib_module_names}


@lru_cache(maxsize=10_000)
def is_users(file: Path) -> bool:
    is_installed = "site-packages" in file.parts or any(map(file.is_relative_to, _INSTALLED))
    return not is_installed and not file.is_relative_to(_FRAMEWORK)


def module_file(name: str) -> Path | None:
    """The file of an imported module. Ours have none: a run records our version instead."""
    file = _file_of(sys.modules.get(name))
    return Path(file) if file and file.endswith(".py") and not is_ours(name) else None


@cache
def our_folders() -> tuple[str, ...]:
    specs = filter(None, map(importlib.util.find_spec, _OUR_PACKAGES))
    return tuple(
        f"{each}{os.sep}" for spec in specs for each in spec.submodule_search_locations or ()
    )


def is_ours(name: str) -> bool:
    return name.partition(".")[0] in _OUR_PACKAGES


def is_users_module(name: str) -> bool:
    return name == "__main__" or _kind(name, _file_of(sys.modules.get(name))) == "user"


def is_tracked(name: str) -> bool:
    """Whether a module may be part of the system: the user's, or a library such as a simulator."""
    return name == "__main__" or _kind(name, _file_of(sys.modules.get(name))) != "tool"


def tracked_modules(reached: Collection[str] | None = None) -> dict[str, ModuleType]:
    """Those that are imported, but for the script.

    Args:
        reached: Those that a problem's code leads to. The others of pytest's many are left out.
    """
    return {
        name: module
        for name, module in sys.modules.copy().items()
        if issubclass(type(module), ModuleType)
        and _kind(name, _file_of(module)) != "tool"
        and type(module).__name__ != "_LazyModule"
        and vars(module).get("__name__") == name != "__main__"
        and (reached is None or name in reached or not _holds_tests(module))
    }


def _holds_tests(module: ModuleType) -> bool:
    return "@pytest_ar" in vars(module) and module.__name__.rpartition(".")[2].startswith("test_")


def _file_of(module: Any) -> str | None:
    # Not by `getattr`, which would make a lazy module load.
    is_module = issubclass(type(module), ModuleType)
    file = object.__getattribute__(module, "__dict__").get("__file__") if is_module else None
    return file if isinstance(file, str) else None


@cache
def _kind(name: str, file: str | None) -> str:
    package = name.partition(".")[0]
    if file is None or package == "ast_sampling":
        return "tool"
    if package not in _OUR_PACKAGES and is_users(Path(file)):
        return "user"
    return "tool" if package in _TOOLS or package.startswith(("__", "_sysconfig")) else "library"
