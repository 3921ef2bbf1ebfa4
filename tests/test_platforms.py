"""Files as editors save them, file systems without locks, and systems that are not POSIX."""

import errno
import fcntl
import shutil
import sys
from pathlib import Path

import pytest
from helpers import ROOT, run, write
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ast_sampling import resume, search
from ast_sampling.problems.text_files import read_text


@settings(max_examples=300)
@given(
    st.text(st.characters(exclude_categories=["Cs", "Cc"], exclude_characters="\ufeff")),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16-le", "utf-16-be"]),
)
@example("°C", "utf-8")
@example("# coding: cp1252\nunit = 'm/s²'", "utf-8")
def test_unicode_reads_back_whatever_it_says(tmp_path_factory, text, encoding):
    file = tmp_path_factory.getbasetemp() / "text"
    file.write_bytes((("\ufeff" if "16" in encoding else "") + text).encode(encoding))
    assert read_text(file) == text


@pytest.mark.parametrize(
    "text", ["°C", "Fußgänger;µ\n", "a = '€ 5 \u2013 m/s²'\n", "é" * 7, "é" * 8]
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_windows_1252_reads_back(text, line_end):
    Path("text").write_bytes(text.replace("\n", line_end).encode("cp1252"))
    assert read_text(Path("text")) == text


@pytest.mark.slow
@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_named_and_the_run_is_saved(number, monkeypatch, caplog):
    def flock(*_):
        raise OSError(number, "no")

    monkeypatch.setattr(fcntl, "flock", flock)
    search("walk1d", budget=300, workers=0, out="run")
    assert "has no locks" in caplog.text
    assert resume("run", budget=900).steps > 800


NOT_POSIX = """
    import os, select, signal, socket, sys
    import psutil  # which has a Windows half of its own

    sys.modules.update(dict.fromkeys(["fcntl", "grp", "pty", "pwd", "resource", "termios"]))
    for module, names in {
        os: "fork forkpty getuid killpg pread setpgid setsid WNOHANG",
        select: "poll epoll",
        signal: "SIGHUP SIGUSR1 SIGCHLD SIGKILL SIGPIPE SIGALRM",
        socket: "send_fds recv_fds",
    }.items():
        for name in names.split():
            delattr(module, name)

    import ast_sampling as ast
    from ast_simulators import FMU, Program

    assert ast.open_run("old").best.verified
    assert ast.write_report("old").files and ast.export("old", "csv").files
    assert ast.search("walk1d", budget=2000, workers=0, out="new").best.verified
    assert ast.resume("new", budget=3000) and ast.explain("new", budget=900).modes
    assert ast.replay("new") and ast.compare("new", "new") and ast.check("walk1d", workers=0)
    assert ast.estimate("walk1d", episodes=100, workers=0).probability
    assert ast.campaign({"problems": ["walk1d"], "budget": 900, "workers": 0}).exit_status == 1
    try:
        ast.search("walk1d")
    except ast.InputError as error:
        print(error)
"""


def test_all_but_worker_processes_need_nothing_of_posix(tmp_path):
    shutil.copytree(ROOT / "tests/data/release-0.1/explained", "old")
    script = write(tmp_path / "script.py", NOT_POSIX)
    assert "Use workers=0" in run([sys.executable, script], tmp_path).stdout
