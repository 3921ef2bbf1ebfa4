"""Every way to ask gives the same verdict."""

import contextlib
from pathlib import Path

import pytest
from helpers import interrupt_after
from toys import FaultyWalk, Walk, walk

from ast_sampling import (
    Interrupted,
    SimulatorError,
    assert_no_failure,
    campaign,
    compare,
    open_run,
    search,
    write_report,
)

BRITTLE = walk(FaultyWalk(["raise"], 0.05, limit=1e9))
# The problem, the errors allowed, and the right verdict, exit status and headline.
CASES = {
    "fails": (walk(Walk(3)), 0, "failed", 1, "Found a verified failure"),
    "safe": (walk(Walk(1e9)), 0, "passed", 0, "No failure"),
    "errors": (BRITTLE, 0, "error", 3, "No verdict: no failure found, but there were errors"),
    "errors allowed": (BRITTLE, 100, "passed", 0, "No failure"),
    "all ruled out": (walk(validity=lambda *_: False), 0, "error", 3, "No verdict: no valid"),
}


@pytest.mark.parametrize(
    ("problem", "max_errors", "verdict", "status", "headline"), CASES.values(), ids=CASES
)
def test_all_agree(problem, max_errors, verdict, status, headline):
    options = {"episodes": 100, "workers": 0, "max_errors": max_errors}
    result = search(problem, "random", fail_if_found=True, out="run", **options)
    assert (result.verdict, result.to_dict()["verdict"]) == (verdict, verdict)
    assert result.exit_status == status
    for text in (str(result), result._repr_html_(), Path(write_report("run")).read_text()):
        assert headline in text
        assert ("No verdict" in text) == (status == 3)

    jobs = campaign({"problems": [problem], "solvers": ["random"], **options}, out="jobs")
    assert ([job.verdict for job in jobs.jobs], jobs.exit_status) == ([verdict], status)
    safe = search(walk(Walk(1e9)), "random", **options)
    assert compare(safe, result).exit_status == status
    with pytest.raises(AssertionError) if status else contextlib.nullcontext():
        assert_no_failure(problem, solver="random", **options)


def test_an_unfinished_gate_has_not_passed():
    with pytest.raises(Interrupted):
        search(
            walk(Walk(1e9)),
            fail_if_found=True,
            workers=0,
            out="run",
            on_progress=interrupt_after(99),
        )
    assert (open_run("run").verdict, open_run("run").exit_status) == ("unfinished", 3)


def test_nothing_but_errors_is_an_error_however_many_are_allowed():
    class Broken(Walk):
        def simulate(self, actions, s_0):
            raise RuntimeError

    with pytest.raises(SimulatorError) as stopped:
        search(walk(Broken()), max_errors=1000, workers=0)
    assert stopped.value.result.verdict == "error"
