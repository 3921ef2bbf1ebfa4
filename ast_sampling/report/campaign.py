"""What the report shows of a campaign: a comparison of all jobs, and a closer look at some."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

import numpy as np

from ..campaigns.result import CampaignResult, Job
from ..core.wording import counted
from ..results.estimate import Interval
from ..results.explanation import open_explanation
from ..results.findings import Headline
from ..results.result import Result, open_run
from ..results.verdict import WORST_FIRST
from .charts import Chart
from .estimates import Bar, with_bars
from .modes import ModeView, modes_of
from .progress import STEPS, best_measure, curve
from .provenance import command

_WORST_SCENARIOS, _MOST_SCENARIOS, _MOST_CURVES = 6, 20, 30
_MOST_PAGES = 200  # each takes a part of a second to write


@dataclass(frozen=True)
class ScenarioView:
    """The jobs of one scenario that have a run, the worst first."""

    name: str
    jobs: list[Job]

    @cached_property
    def runs(self) -> list[tuple[Job, Result]]:
        """Its searches, or its estimates if it has none."""
        jobs = [job for job in self.jobs if job.kind == "search"] or self.jobs
        return [(job, open_run(job.folder)) for job in jobs[:_MOST_CURVES] if job.folder]

    @cached_property
    def example(self) -> tuple[Job, Result]:
        """The worst job that has a failure to show, or else the worst."""
        return max(self.runs, key=lambda each: each[1].best is not None)

    def modes(self) -> list[ModeView]:
        _, run = self.example
        return modes_of(run, open_explanation(str(run.folder)))

    def progress(self, solvers: list[str]) -> Chart | None:
        """A line for each job, coloured by its solver's place in `solvers`."""
        if self.example[0].kind != "search":
            return None
        name, title = best_measure(self.example[1])
        lines = [
            curve(run, name, f"series-{solvers.index(job.solver) % 6}") for job, run in self.runs
        ]
        if not any(np.isfinite(line.y).any() for line in lines):
            return None
        steps = max(run.steps for _, run in self.runs)
        return Chart(self.name, title.lower(), STEPS, steps, lines, may_be_log=True)


@dataclass(frozen=True)
class CampaignView:
    """`file` is the page's own."""

    campaign: CampaignResult
    file: Path

    @cached_property
    def jobs(self) -> list[Job]:
        """The worst first."""
        return sorted(self.campaign.jobs, key=lambda job: job.order)

    @cached_property
    def pages(self) -> dict[Path, Path]:
        """Where each job's own report goes, by its folder. They stay near a page that is apart."""
        folders = [job.folder for job in self.jobs if job.folder][:_MOST_PAGES]
        if self.file.parent == self.campaign.folder:
            return {each: each / "report.html" for each in folders}
        beside = self.file.with_name(f"{self.file.stem}-jobs")
        return {each: beside / f"{each.name}.html" for each in folders}

    def link(self, folder: Path) -> str:
        """To a job's report, or else its folder. It is relative, so the files can move together."""
        return quote(os.fsencode(os.path.relpath(self.pages.get(folder, folder), self.file.parent)))

    def explain_command(self, run: Result) -> str:
        return command(replace(run, folder=self.campaign.folder), "explain")

    def having(self, verdict: str) -> list[Job]:
        return [job for job in self.jobs if job.verdict == verdict]

    def headline(self) -> Headline:
        worst, total = self.jobs[0].verdict, counted(len(self.jobs), "job")
        rate = self.campaign.rate_verdict
        if rate and WORST_FIRST.index(rate.outcome) < WORST_FIRST.index(worst):
            if rate.outcome == "failed":
                limit = self.campaign.rate_below
                return Headline("bad", f"Not shown to be under {limit:g} failures an hour")
            if worst == "passed" and rate.doubt:
                return Headline("unsure", rate.doubt.headline)
        share = f"{len(self.having(worst)):,} of {total}"
        passed = f"{share} passed"
        if count := len(self.campaign.tolerated):
            who = "every search" if count == len(self.searches) else f"{count:,}"
            passed += f", but {who} found failures above the threshold"
        return {
            "failed": Headline("bad", f"{share} failed"),
            "error": Headline("unsure", f"No verdict: {share} ended in an error"),
            "unfinished": Headline("unsure", f"No verdict yet: {share} still to finish"),
            "passed": Headline("clear", passed),
        }[worst]

    @cached_property
    def searches(self) -> list[Job]:
        return [job for job in self.jobs if job.kind == "search"]

    @cached_property
    def estimates(self) -> list[Job]:
        """The worst first, and then the highest."""
        return sorted(
            (job for job in self.jobs if job.kind == "estimate"),
            key=lambda job: (WORST_FIRST.index(job.verdict), -getattr(job.estimate, "high", 1)),
        )

    def rate_rows(self) -> list[tuple[str, Interval | None, str, Bar | None]]:
        """The sum, the scenarios that it leaves out, and the others from the highest down."""
        if (rate := self.campaign.rate) is None:
            return []
        exposures = {job.scenario: job.encounters_per_hour for job in self.estimates}
        rows: list[tuple[str, Interval | None, str]] = []
        if rate.per_hour is not None:
            rows.append(("the sum", rate.per_hour, "not complete" * bool(rate.left_out)))
        rows += [(name, None, f"it {why}") for name, why in rate.left_out.items()]
        for name, each in sorted(rate.scenarios.items(), key=lambda item: -item[1].high):
            rows.append((name, each, f"{exposures[name]:g} encounters an hour"))
        return with_bars(rows)

    def figures(self) -> dict[str, str]:
        counts = {"jobs": len(self.jobs)} | {each: len(self.having(each)) for each in WORST_FIRST}
        counts = {name: each for name, each in counts.items() if each or name == "failed"}
        if self.searches:
            found = sum(bool(job.what_happened) for job in self.searches)
            counts["searches that found a failure"] = found
        ended = [job.steps for job in self.jobs if job.steps is not None]
        which = " of the jobs that ended" * (len(ended) < len(self.jobs))
        counts[f"simulator steps{which}"] = sum(ended)
        return {name: f"{count:,}" for name, count in counts.items()}

    @cached_property
    def solvers(self) -> list[str]:
        return list(dict.fromkeys(job.solver for job in self.campaign.jobs if job.kind == "search"))

    @cached_property
    def scenarios(self) -> list[ScenarioView]:
        """The worst few, and then the worst of each problem that is not among them."""
        jobs: dict[str, list[Job]] = {}
        for job in self.jobs:
            if job.folder is not None:
                jobs.setdefault(job.scenario, []).append(job)
        chosen: list[ScenarioView] = []
        for name, own in jobs.items():
            is_new = all(each.jobs[0].problem != own[0].problem for each in chosen)
            if len(chosen) < (_MOST_SCENARIOS if is_new else _WORST_SCENARIOS):
                chosen.append(ScenarioView(name, own))
        return chosen

    def error_groups(self) -> list[list[Job]]:
        """The jobs that ended in an error, by its traceback, or by its message if it has none."""
        groups: dict[str, list[Job]] = {}
        for job in self.having("error"):
            groups.setdefault(job.message.partition("\n")[2] or job.message, []).append(job)
        return list(groups.values())

    def progress(self) -> list[Chart]:
        return [chart for each in self.scenarios if (chart := each.progress(self.solvers))]
