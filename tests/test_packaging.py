"""The installed product, in a fresh environment with no extras, run from another folder."""

import json
import shlex
import shutil
import sys

import pytest
from helpers import ROOT, run

pytestmark = pytest.mark.slow


def test_a_wheel_and_a_git_install_each_run_the_main_job(tmp_path):
    ignored = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=ignored)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "source"]):
        run(["git", *arguments], source)
    run([sys.executable, "-m", "build", "--outdir", tmp_path / "dist"], source)
    run([sys.executable, "-m", "venv", "env"], tmp_path)
    pip, command = (tmp_path / "env/bin" / name for name in ("pip", "ast-sampling"))
    # A user's own modules of these names must not get in the way.
    for name in ("simulators.py", "rewards.py"):
        (tmp_path / name).write_text("raise ImportError")

    for requirement in (*(tmp_path / "dist").glob("*.whl"), f"git+{source.as_uri()}"):
        run([pip, "install", requirement], tmp_path, timeout=600)
        found = json.loads(run([command, "run", "crosswalk-medium", "--json"], tmp_path).stdout)
        assert found["best"]["verified"]
        done = run([command, "run", "walk1d", "--solver", "ppo"], tmp_path, status=2)
        assert 'pip install "ast-sampling[tf]"' in done.stderr

        export = [command, "export", found["folder"], "--format", "tensorboard"]
        advice = run(export, tmp_path, status=2).stderr.partition("Run: ")[2]
        run(shlex.split(advice), tmp_path, timeout=600)
        run(export, tmp_path)
        run([pip, "uninstall", "--yes", "ast-sampling", "tensorboardX"], tmp_path)
