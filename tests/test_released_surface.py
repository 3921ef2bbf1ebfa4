"""A program written against a release keeps working. `surface.py` recorded what it could use."""

import importlib
import json
import pkgutil

import pytest
import surface
from helpers import ROOT

RELEASED = json.loads((ROOT / "tests/data/release-0.1/surface.json").read_text())
NEED_AN_EXTRA = ("ast_sampling.interop.garage", "ast_sampling.interop.gymnasium")


def test_every_name_member_and_argument_remains():
    today = surface.names()
    for name, members in RELEASED["names"].items():
        for member, arguments in members.items():
            assert member in today[name], f"{name}.{member}"
            if arguments is not None:
                assert_takes(today[name][member], arguments, f"{name}.{member}")


def assert_takes(today, released, where):
    by_position = [name for name, is_positional, _ in released if is_positional]
    assert [name for name, is_positional, _ in today if is_positional][: len(by_position)] == (
        by_position
    ), where
    defaults = {name: default for name, _, default in today}
    for name, _, default in released:
        assert default in (defaults.pop(name), None), f"{where}({name})"
    assert None not in defaults.values(), f"{where} has a new argument with no default"


def test_every_module_imports_with_the_public_names_that_it_defined():
    public = set(surface.public_objects().values())
    for module, names in RELEASED["modules"].items():
        if module.startswith(NEED_AN_EXTRA):  # the tests of the extras import these
            assert ROOT.joinpath(*module.split(".")).with_suffix(".py").exists() or (
                ROOT.joinpath(*module.split(".")).is_dir()
            )
        else:
            imported = importlib.import_module(module)
            assert {getattr(imported, name) for name in names} <= public, module


def test_every_entry_point_remains_and_its_old_path_leads_to_it():
    today = surface.entry_points()
    for name, path in RELEASED["entry_points"].items():
        assert pkgutil.resolve_name(path) is pkgutil.resolve_name(today[name])


def test_every_option_remains_with_its_default():
    today = surface.options()
    for owner, defaults in RELEASED["options"].items():
        assert defaults.items() <= today[owner].items()


@pytest.mark.slow
@pytest.mark.parametrize("part", [surface.flags, surface.json_keys])
def test_every_flag_and_json_key_remains(part):
    today = part()
    for command, words in RELEASED[part.__name__].items():
        assert set(words) <= set(today[command]), command
