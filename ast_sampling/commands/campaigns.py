"""The commands that both simulate and write reports."""

from typing import Annotated

from ..campaigns.driver import campaign_folder, run_campaign
from ..campaigns.plan import CampaignLike, read_plan
from ..campaigns.result import CampaignResult, open_campaign
from ..core.flags import Argument, Flag, flag_of
from ..report.junit import write_verdicts
from ..results.result import Interrupted
from ..runs.settings import Settings
from .parameters import Avoidable, Controller, Location, OnProgress


def campaign(
    description: Annotated[
        CampaignLike, Argument("FILE", "a campaign's .toml file, or a folder of scenarios")
    ],
    *,
    controller: Controller = None,
    avoidable: Avoidable = False,
    exact_grid: Annotated[bool, flag_of(Settings.model_fields["exact_grid"])] = False,
    episodes: Annotated[
        int | str | None, Flag("N", "the budget of each job (default: the file's)")
    ] = None,
    out: Annotated[
        Location | None, Flag("DIR", "where to save it, or to go on from (default: ./runs/NAME)")
    ] = None,
    workers: Annotated[
        int | None, Flag("N", "the number of processes that all jobs share (default: the file's)")
    ] = None,
    on_progress: OnProgress = None,
) -> CampaignResult:
    """Search or estimate every problem in every variant, with every seed. See docs/campaigns.md.

        plan = {"problems": ["walk1d"], "budget": 600, "surprise_below": 1.5}
        assert campaign(plan, out="runs/walks")

    Args:
        description: A .toml file, or a mapping with the same keys, which may hold live problems.
            Or a folder, for every scenario and variation file in it.
        controller, avoidable, exact_grid, episodes: As for `search`, instead of the description's.
        out: The campaign's folder, by default `runs/NAME`. Jobs that are done there are kept.
        workers: The number of processes that all jobs share, instead of the description's.
        on_progress: Called with the totals of the jobs that are done, several times a second.
    """
    given = {"workers": workers, "episodes": episodes, "controller": controller}
    given |= {"avoidable": avoidable or None, "exact_grid": exact_grid or None}
    plan = read_plan(description, {name: each for name, each in given.items() if each is not None})
    folder = campaign_folder(plan, out)
    results = []

    def write_reports() -> None:
        results.append(result := open_campaign(folder))
        write_verdicts(result)

    try:
        run_campaign(plan, folder, on_progress, write_reports)
    except KeyboardInterrupt:
        if not results:
            raise
        raise Interrupted(results[0]) from None
    return results[0]
