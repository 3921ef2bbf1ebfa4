"""What is promised is documented, and is all that the bundled plug-ins use."""

import ast
import re
import sys

import pytest
from helpers import ROOT, run

import ast_rewards
import ast_sampling
import ast_simulators


@pytest.mark.parametrize("package", [ast_sampling, ast_simulators, ast_rewards])
def test_every_public_name_exists_and_is_in_the_reference(package):
    documented = set(re.findall(r"`(\w+)", (ROOT / "docs/reference.md").read_text()))
    assert set(package.__all__) <= documented
    assert all(getattr(package, name).__name__ == name for name in package.__all__)


def test_plug_ins_import_only_public_names_and_never_each_other():
    used = set()
    for file in [*ROOT.glob("simulators/**/*.py"), *ROOT.glob("rewards/**/*.py")]:
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                used |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                used |= {f"{node.module}.{alias.name}" for alias in node.names}
    ours = {name for name in used if name.startswith("ast_")}
    assert ours
    assert ours <= {f"ast_sampling.{name}" for name in ast_sampling.__all__}


@pytest.mark.parametrize(
    ("module", "heavy"),
    [
        ("ast_sampling.cli.main", "numpy pydantic"),
        ("ast_sampling.engine.worker.state", "pydantic scipy numba tensorflow ray matplotlib"),
        ("ast_simulators, ast_rewards", "numba scipy cma pydantic gymnasium libsumo fmpy"),
    ],
)
def test_heavy_libraries_wait_until_they_are_used(module, heavy, tmp_path):
    script = f"import sys, {module}; print(*sys.modules)"
    assert not set(run([sys.executable, "-c", script], tmp_path).stdout.split()) & set(
        heavy.split()
    )
