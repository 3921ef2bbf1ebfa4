"""Is it worse than last week? Compares two runs or two campaigns, and never simulates."""

import os
from typing import Annotated, Any, TypeAlias

from pydantic import Field

from ..campaigns.result import CampaignResult, is_campaign, open_campaign
from ..core.errors import InputError
from ..core.flags import Argument, Flag, takes
from ..core.options import Options
from ..results.boundary import Boundary
from ..results.comparison.difference import TOLERANCE, compare_scenarios
from ..results.comparison.difference import Comparison as Comparison
from ..results.comparison.difference import Difference as Difference
from ..results.comparison.sides import Estimated, Found, Side, read_found
from ..results.estimate import Estimate
from ..results.result import Result, open_run
from ..results.store import KINDS

Findings: TypeAlias = Result | Estimate | Boundary | CampaignResult | str | os.PathLike[str]


class _Options(Options):
    tolerance: Annotated[
        float,
        Field(ge=0, lt=1),
        Flag("SHARE", "how far the surprise may fall, or the odds rise, before it is likelier"),
    ] = TOLERANCE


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
        name = (side := Side.of([now])).runs[0].problem["name"]
        before, after = {name: Side.of([then])}, {name: side}
    if not before.keys() & after.keys():
        raise InputError("the campaigns have no scenario in common; they are matched by name")
    return compare_scenarios(before, after, tolerance)


def _opened(findings: Findings) -> Found | CampaignResult:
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
        return read_found(findings.folder)
    if isinstance(findings, Result | Boundary | CampaignResult):
        return findings
    return open_campaign(findings) if is_campaign(findings) else read_found(findings)


def _sides_of(campaign: CampaignResult) -> dict[str, Side]:
    sides: dict[str, Side] = {}
    for job in campaign.jobs:
        found = None if job.folder is None else read_found(job.folder)
        if isinstance(found, Estimated) and job.estimate is not None:
            found = found._replace(estimate=job.estimate)  # as judged by the campaign's limit
        sides.setdefault(job.scenario, Side()).add(
            f"{job.solver}, seed {job.seed}", found, job.doubt
        )
    return sides
