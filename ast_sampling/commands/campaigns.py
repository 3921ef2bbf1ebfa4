"""The commands that both simulate and write reports."""

import os
from collections.abc import Callable

from ..campaigns.driver import campaign_folder, run_campaign
from ..campaigns.plan import CampaignLike, read_plan
from ..campaigns.result import JUNIT, TABLE, CampaignResult, open_campaign
from ..engine.driver.tally import Progress
from ..report.junit import write_junit, write_table
from ..results.result import Interrupted


def campaign(
    description: CampaignLike,
    *,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    on_progress: Callable[[Progress], None] | None = None,
) -> CampaignResult:
    """Search every problem in every variant, with every solver and seed. See docs/campaigns.md.

    Args:
        description: A .toml file, or a mapping with the same keys, which may hold live problems.
        out: The campaign's folder, by default `runs/NAME`. Jobs that are done there are kept.
        workers: The number of processes that all jobs share, instead of the description's.
        on_progress: Called with the totals of the jobs that are done, several times a second.
    """
    plan = read_plan(description, {} if workers is None else {"workers": workers})
    folder = campaign_folder(plan, out)
    results = []

    def write_reports() -> None:
        results.append(result := open_campaign(folder))
        write_junit(result, folder / JUNIT)
        write_table(result, folder / TABLE)

    try:
        run_campaign(plan, folder, on_progress, write_reports)
    except KeyboardInterrupt:
        if not results:
            raise
        raise Interrupted(results[0]) from None
    return results[0]
