"""`ast-sampling check-law`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ..analysis.defects import CheckReport
from ..analysis.law_contract import LawContract
from ..core.disturbances.channels import as_disturbance, is_law
from ..core.flags import Argument, Flag, takes
from ..core.options import Count, Options, Whole
from ..core.problem import Problem
from ..problems.loading import load_problem
from ..problems.problem_file import holds_a_law, load_law
from ..problems.references import resolve, user_code


class _Options(Options):
    steps: Annotated[Count, Field(le=10_000), Flag("N", "the length of the episodes to try")] = 10
    seed: Annotated[Whole, Flag("N", "the same seed tries the same episodes")] = 0


@takes(_Options.model_fields)
def check_law(
    law: Annotated[
        Any, Argument("LAW", "file.py:name or module:name of a law, its file, or a problem")
    ],
    **options: Any,
) -> CheckReport:
    """Test a law against the contract that solvers and estimators rely on. True if it passes.

        report = check_law(Autoregressive([0.9], innovation=Gaussian(0.1)))
        assert report, report

    Args:
        law: Whatever `Problem` takes as a disturbance, or a problem, or the name of either.
        steps, seed: The length and the seed of the episodes that are drawn.
    """
    settings = _Options.read(options, "option")
    if isinstance(law, str) and ":" in law and not law.lower().endswith(".toml"):
        law = resolve(name := law, Path.cwd())[0]
        if callable(law) and not is_law(law):
            with user_code(f"calling {name}"):
                law = law()
    elif isinstance(law, str | Path):
        law = load_law(law) if holds_a_law(Path(law)) else load_problem(law)
    if not isinstance(law, Problem):
        return LawContract(as_disturbance(law, "the law"), settings.steps, settings.seed).report()

    report = LawContract(law.disturbance, min(settings.steps, law.horizon), settings.seed).report()
    if not law.space.initial_size:
        return report
    initial = LawContract(law.space.initial, 1, settings.seed).report()
    defects = [
        replace(each, check=f"{each.check} of the initial state") for each in initial.defects
    ]
    return CheckReport(report.defects + defects, report.notes + initial.notes)
