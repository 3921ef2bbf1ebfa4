"""Is it worse than last week? Compares two runs or two campaigns, and never simulates."""

import os
from dataclasses import replace
from typing import Annotated, Any, TypeAlias

from pydantic import Field

from ..campaigns.result import CampaignResult, is_campaign, open_campaign
from ..core.errors import InputError
from ..core.flags import Argument, Flag, takes
from ..core.options import Options
from ..results.boundary import Boundary, read_boundary
from ..results.comparison.difference import Comparison as Comparison
from ..results.comparison.difference import Difference as Difference
from ..results.comparison.difference import compare_scenarios
from ..results.comparison.sides import Estimated, Side
from ..results.estimate import Estimate, read_with_run
from ..results.result import Result, open_run, read_result
from ..results.store import KINDS, Store
from ..results.verdict import judge

Findings: TypeAlias = Result | Estimate | Boundary | CampaignResult | str | os.PathLike[str]
_Found: TypeAlias = Result | Estimated | Boundary


class _Options(Options):
    tolerance: Annotated[
        float,
        Field(ge=0, lt=1),
        Flag("SHARE", "how far the surprise may fall, or the odds rise, before it is likelier"),
    ] = 0.2


@takes(_Options.model_fields)
def compare(
    old: Annotated[Findings, Argument("OLD", "the earlier folder")],
    new: Annotated[Findings, Argument("NEW", "the later folder")],
    **options: Any,
) -> Comparison:
    """Whether `new` fails in new ways, more easily or more often. See docs/regressions.md.

        assert compare("runs/last-week", "runs/today")

    Args:
        old, new: Two campaigns, or any two of searches, estimates and maps. Or their folders.
        tolerance: The share by which the least surprise may fall, or the odds of failing rise.
    """
    tolerance = _Options.read(options, "option").tolerance
    then, now = _opened(old), _opened(new)
    if isinstance(then, CampaignResult) and isinstance(now, CampaignResult):
        before, after = _sides_of(then), _sides_of(now)
    elif isinstance(then, CampaignResult) or isinstance(now, CampaignResult):
        raise InputError("give two runs or two campaigns. A campaign's runs are in its folder jobs")
    else:
        name = (side := _side_of(now)).runs[0].problem["name"]
        before, after = {name: _side_of(then)}, {name: side}
    if not before.keys() & after.keys():
        raise InputError("the campaigns have no scenario in common; they are matched by name")
    return compare_scenarios(before, after, tolerance)


def _opened(findings: Findings) -> _Found | CampaignResult:
    if isinstance(findings, Estimate):
        if findings.run is not None:
            return Estimated(findings, findings.run)
        if findings.folder is None:
            raise InputError(
                "this estimate is an altered copy, which has lost its problem and its draws. Give "
                "the one that estimate returned, or its folder"
            )
        return Estimated(findings, open_run(findings.folder))
    if isinstance(findings, Result) and findings.kind != "search":
        if findings.folder is None:
            raise InputError(f"this is only the run of {KINDS[findings.kind]}. Give that itself")
        return _read(findings.folder)
    if isinstance(findings, Result | Boundary | CampaignResult):
        return findings
    return open_campaign(findings) if is_campaign(findings) else _read(findings)


def _read(folder: str | os.PathLike[str]) -> _Found:
    with Store.open(folder) as store:
        if store.kind == "estimate":
            return Estimated(*read_with_run(store))
        return read_result(store) if store.kind == "search" else read_boundary(store)


def _side_of(found: _Found) -> Side:
    side, run = Side(), found if isinstance(found, Result) else found.run
    if isinstance(found, Estimated):
        reason = found.estimate.doubt
    elif isinstance(found, Boundary) and found.doubt:
        reason = found.doubt
    else:
        doubt = judge(replace(run, kind="search")).doubt
        reason = doubt.reason if doubt else None
    side.add(run.folder.name if run.folder else "the run", found, reason)
    return side


def _sides_of(campaign: CampaignResult) -> dict[str, Side]:
    sides: dict[str, Side] = {}
    for job in campaign.jobs:
        found = None if job.folder is None else _read(job.folder)
        if isinstance(found, Estimated) and job.estimate is not None:
            found = found._replace(estimate=job.estimate)  # as judged by the campaign's limit
        sides.setdefault(job.scenario, Side()).add(
            f"{job.solver}, seed {job.seed}", found, job.doubt
        )
    return sides
