"""Digests of the code and files that a problem is made of."""

import ast
import contextlib
import inspect
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from ..inventory.fingerprint import digest
from ..inventory.origins import is_users, module_file

_OUTSIDE = """
    __file__ argv cwd environ getcwd getenv gethostname getpid getsockname monotonic now
    perf_counter random strftime tempfile time time_ns today mkdtemp mkstemp urandom uuid1 uuid4
""".split()  # noqa: SIM905


def _parse(file: Path) -> tuple[list[bytes], ast.Module] | None:
    with contextlib.suppress(OSError, SyntaxError, ValueError):
        source = file.read_bytes()
        return source.removeprefix(b"\xef\xbb\xbf").splitlines(), ast.parse(source)
    return None


def _is_main_guard(node: ast.stmt) -> bool:
    guards = ("__name__ == '__main__'", "'__main__' == __name__")
    return isinstance(node, ast.If) and ast.unparse(node.test) in guards


def guarded_script() -> tuple[Path, list[str]] | None:
    """The running script and the names that it assigns, if it can be imported without running."""
    file = getattr(sys.modules["__main__"], "__file__", None)
    if file is None or (parsed := _parse(Path(file))) is None:
        return None
    body = parsed[1].body
    targets = [target for node in body if isinstance(node, ast.Assign) for target in node.targets]
    targets += [node.target for node in body if isinstance(node, ast.AnnAssign)]
    names = [target.id for target in targets if isinstance(target, ast.Name)]
    return (Path(file).resolve(), names) if any(map(_is_main_guard, body)) else None


def file_of(definition: Any) -> Path | None:
    """The file that a class or function is in. A script's only if its search is under a guard."""
    if definition.__module__ == "__main__":
        return script[0] if (script := guarded_script()) else None
    return module_file(str(definition.__module__))


def source_digest(file: Path) -> str:
    return "unreadable" if (parsed := _without_guards(file)) is None else parsed[0]


def _without_guards(file: Path) -> tuple[str, ast.Module] | None:
    """The digest and the tree of a file, but for its block under `if __name__ == "__main__"`.

    That is where a script turns from calling `search` to calling `resume`.
    """
    if (parsed := _parse(file)) is None:
        return None
    lines, module = parsed
    for guard in filter(_is_main_guard, reversed(module.body)):
        del lines[guard.lineno - 1 : guard.end_lineno]
        module.body.remove(guard)
    return digest(b"\n".join(lines)), module


def outside_influences(module: str) -> set[str]:
    """The names in a module that get their values from the clock, the machine or chance."""
    file = module_file(module)
    if file is None or (parsed := _parse(file)) is None:
        return set()
    tainted: set[str] = set()
    sources = set(_OUTSIDE)
    for statement in _statements(parsed[1].body):
        nodes = list(ast.walk(statement))
        if sources.isdisjoint(getattr(node, "id", getattr(node, "attr", "")) for node in nodes):
            continue
        if isinstance(statement, ast.FunctionDef):
            sources.add(statement.name)
        else:
            names = (node for node in nodes if isinstance(node, ast.Name))
            tainted |= {name.id for name in names if isinstance(name.ctx, ast.Store)}
            sources |= tainted
    return tainted


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in body:
        if isinstance(statement, ast.ClassDef) or _is_main_guard(statement):
            yield from _statements(statement.body)  # type: ignore[attr-defined]
        else:
            yield statement


def source_digests(roots: Iterable[Path]) -> dict[str, str]:
    """Of each file, and of the user's files that it imports, by name."""
    digests: dict[Path, str] = {}
    pending = sorted(root.resolve() for root in roots)
    while pending:
        if (file := pending.pop()) in digests or (parsed := _without_guards(file)) is None:
            continue
        digests[file], module = parsed
        if is_users(file):
            pending += [each.resolve() for each in _neighbours(file, module) if is_users(each)]
    by_name: dict[str, list[str]] = {}
    for file, value in digests.items():
        by_name.setdefault(file.name, []).append(value)
    return {name: "".join(sorted(values)) for name, values in sorted(by_name.items())}


def _neighbours(file: Path, module: ast.Module) -> Iterator[Path]:
    top = file.parent
    while (top / "__init__.py").exists() and top != top.parent:
        top = top.parent
    for node in ast.walk(module):
        if isinstance(node, ast.Import):
            folders, names = [file.parent, top], [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            folders = (
                list(file.parents[node.level - 1 : node.level])
                if node.level
                else [file.parent, top]
            )
            names = [
                node.module or "",
                *(f"{node.module or ''}.{alias.name}" for alias in node.names),
            ]
        else:
            continue
        if isinstance(node, ast.Import) or not node.level:  # it may be elsewhere on sys.path
            yield from filter(None, map(module_file, names))
        for path in (folder.joinpath(*name.split(".")) for folder in folders for name in names):
            candidates = (path.with_name(f"{path.name}.py"), path / "__init__.py")
            yield from (each for each in candidates if each.is_file())


def code_digest(definition: Any) -> str:
    """Of a function, or of a class's methods. It works in notebooks, which have no file."""
    members = vars(definition).values() if isinstance(definition, type) else [definition]
    parts = []
    for function in (each for each in members if isinstance(each, FunctionType)):
        parts.append(_instructions(function.__code__))
        used = (function.__globals__.get(name) for name in function.__code__.co_names)
        parts += [repr(value) for value in used if isinstance(value, int | float)]
    return digest("".join(parts))


def _instructions(code: CodeType) -> str:
    constants = [
        _instructions(each) if inspect.iscode(each)
        else repr(sorted(map(repr, each)) if isinstance(each, frozenset) else each)
        for each in code.co_consts
    ]  # fmt: skip
    return f"{code.co_code.hex()}{code.co_names}{constants}"
