"""What a campaign found, as read from its folder. docs/campaigns.md gives the layout."""

import json
import math
import os
from collections import Counter
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

from ..core.arrays import Tree
from ..core.errors import InputError
from ..core.wording import counted
from ..results.estimate import Estimate, judge_estimate, read_with_run
from ..results.folders import full_path, reading
from ..results.headline import remarks_on
from ..results.incident import what_happened
from ..results.ranges import is_inside_ranges
from ..results.result import read_result
from ..results.store import DATABASE, Store, strict
from ..results.verdict import WORST_FIRST, Outcome, Rule, Verdict, exit_status_of, judge
from .exposure import EXPOSURE
from .rate import Rate, summed_rate

FORMAT_VERSION = 2
MANIFEST = "campaign.json"
JOBS = "jobs"
TABLE = "results.csv"
JUNIT = "junit.xml"
_COUNTS = ("failures", "errors", "steps", "first_failure_step")
_FIGURES = ("probability", "low", "high", "plain_high")
_WIDEST_CELL, _MOST_TOLD = 40, 5
_SENTENCES = ("message", "what_happened")  # too long for the terminal's table
_NOT_STARTED = "It has not started."

Row: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Job:
    """One search or one estimate of a campaign.

    Attributes:
        scenario: The problem's name with the variant's. Jobs that differ only in solver and seed
            share it.
        variant: What the variant changes, by key, and its `name` if it has one.
        folder: Its run, or None if it has none.
        message: The reason for the verdict. After the first line there may be a traceback.
        doubt: Why it may have missed failures, such as errors, even if it found one. Or None.
        surprise: That of the likeliest kept failure, or of the verified one that fails the job.
        what_happened, impact_speed: Of that failure, or None if there is none.
        remarks: What a row must add to that failure: if it seldom recurs, or a likelier is known.
        failures, errors, steps, first_failure_step: As in `Result`, once the run has ended.
        is_inside_ranges: Whether that failure needs only ranges, so that its surprise says nothing.
        kind: "search" or "estimate".
        estimate: That of such a job, once it has ended.
    """

    problem: str
    scenario: str
    variant: dict[str, Any]
    solver: str
    seed: int
    folder: Path | None = None
    verdict: Outcome = "unfinished"
    message: str = _NOT_STARTED
    doubt: str | None = _NOT_STARTED
    surprise: float | None = None
    failures: int | None = None
    errors: int | None = None
    steps: int | None = None
    first_failure_step: int | None = None
    seconds: float = 0.0
    is_inside_ranges: bool = False
    kind: str = "search"
    estimate: Estimate | None = None
    encounters_per_hour: float | None = None
    what_happened: str | None = None
    impact_speed: float | None = None
    remarks: tuple[str, ...] = ()

    @property
    def how_unlikely(self) -> str:
        """Of its failure."""
        if self.surprise is None:
            return "under seeds, which have no surprise"
        return (
            "inside the ranges" if self.is_inside_ranges else f"with surprise {self.surprise:.4g}"
        )

    @property
    def order(self) -> tuple[int, float, float]:
        """Sorts the worst first: by verdict, by surprise, and inside ranges by impact speed."""
        surprise = math.inf if self.surprise is None else self.surprise
        return (
            WORST_FIRST.index(self.verdict),
            0.0 if self.is_inside_ranges else surprise,
            -(self.impact_speed or 0.0),
        )

    @property
    def name(self) -> str:
        return f"{self.scenario}, {self.solver}, seed {self.seed}"


@dataclass(frozen=True, repr=False)
class CampaignResult:
    """Every job's verdict. `str(result)` is the comparison table.

    Attributes:
        surprise_below: A job fails if it found a failure with less surprise than this. With None,
            any failure counts.
        high_below: An estimate fails unless its upper bound is under this.
        rate_below: The campaign fails unless the upper bound of its `rate` is under this.
        reused: How many jobs were done already when it was last run, and so did not run again.
    """

    name: str
    folder: Path
    surprise_below: float | None
    jobs: list[Job]
    high_below: float | None = None
    rate_below: float | None = None
    reused: int = field(default=0, compare=False)

    @property
    def exit_status(self) -> int:
        of_the_rate = [self.rate_verdict.outcome] if self.rate_verdict else []
        return exit_status_of([*(job.verdict for job in self.jobs), *of_the_rate])

    @cached_property
    def rate(self) -> Rate | None:
        """The failures an hour, if any scenario has an exposure or a rule asks for them."""
        jobs, estimates = self._of_kind("estimate"), dict[str, list[Estimate | None]]()
        if self.rate_below is None and all(job.encounters_per_hour is None for job in jobs):
            return None
        for job in jobs:
            estimates.setdefault(job.scenario, []).append(job.estimate)
        return summed_rate(estimates, {job.scenario: job.encounters_per_hour for job in jobs})

    @property
    def rate_verdict(self) -> Verdict | None:
        return self.rate.judged(self.rate_below) if self.rate and self.rate_below else None

    def _of_kind(self, kind: str) -> list[Job]:
        return [job for job in self.jobs if job.kind == kind]

    @property
    def rows(self) -> list[Row]:
        """The comparison table: a row for each job, all with the same keys."""
        keys = dict.fromkeys(key for job in self.jobs for key in job.variant)
        figures = _FIGURES if self._of_kind("estimate") else ()
        return [
            {"problem": job.problem}
            | {key: job.variant.get(key) for key in keys}
            | {name: getattr(job, name) for name in ("solver", "seed", "verdict", "surprise")}
            | {name: getattr(job.estimate, name, None) for name in figures}
            | {name: getattr(job, name) for name in _COUNTS}
            | {"message": job.message.partition("\n")[0], "what_happened": job.what_happened}
            for job in self.jobs
        ]

    @property
    def summary(self) -> str:
        """The verdict on the whole campaign, in one line."""
        counts = Counter(job.verdict for job in self.jobs)
        tally = ", ".join(f"{count:,} {verdict}" for verdict, count in sorted(counts.items()))
        rules = [str(Rule(surprise_below=self.surprise_below))] * bool(self._of_kind("search"))
        if self.high_below is not None:
            rules.append(f"each estimate's upper bound under {self.high_below:g}")
        if verdict := self.rate_verdict:
            outcome = verdict.outcome if verdict.outcome in ("passed", "failed") else "no verdict"
            rules.append(f"under {self.rate_below:g} failures an hour ({outcome})")
            tally += ", but the summed rate does not pass" * (outcome != "passed")
        elif self.high_below is None and self._of_kind("estimate"):
            rules.append("no limit on the estimates")
        return f"{counted(len(self.jobs), 'job')}: {tally}. The rule: {'; '.join(rules)}."

    @cached_property
    def tolerated(self) -> list[Job]:
        """The searches that passed although they found failures, the likeliest first."""
        jobs = [
            job for job in self._of_kind("search") if job.verdict == "passed" and job.what_happened
        ]
        return sorted(jobs, key=lambda job: job.order)

    @property
    def why_tolerated(self) -> str:
        count, total = len(self.tolerated), len(self._of_kind("search"))
        who = "Every search" if count == total else f"{count:,} of the {total:,} searches"
        limit = self.surprise_below or 0
        return f"{who} found failures, but passed: none has a surprise below {limit:g}."

    @property
    def findings(self) -> list[str]:
        """What the searches found, whether or not it fails them. A pass may hold failures too."""
        searches = sorted(self._of_kind("search"), key=lambda job: job.order)
        failed = [job for job in searches if job.verdict == "failed"]
        lines = [
            " ".join([f"FAILED: {job.name}, {job.how_unlikely}. {job.what_happened}", *job.remarks])
            for job in failed[:_MOST_TOLD]
        ]
        if len(failed) > _MOST_TOLD:
            lines.append(f"Those are the worst of {len(failed):,} searches that failed.")
        for job in self.tolerated[:1]:
            words = f"The likeliest of those kept is in {job.name}, {job.how_unlikely}."
            lines += [self.why_tolerated, " ".join([words, str(job.what_happened), *job.remarks])]
        return lines

    def __bool__(self) -> bool:
        return self.exit_status == 0

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        jobs = [
            row
            | {"folder": job.folder and str(job.folder)}
            | ({"estimate": job.estimate.to_dict()} if job.estimate else {})
            for row, job in zip(self.rows, self.jobs, strict=True)
        ]
        about: Tree = {"name": self.name, "folder": str(self.folder)}
        if self.reused:
            about["reused"] = self.reused
        about["findings"] = self.findings
        if self._of_kind("estimate"):
            about |= {"high_below": self.high_below, "rate_below": self.rate_below}
            about["rate"] = self.rate and asdict(self.rate)
            about["rate_verdict"] = self.rate_verdict and self.rate_verdict.outcome
        return strict(about | {"surprise_below": self.surprise_below, "jobs": jobs})

    def __str__(self) -> str:
        broken: dict[str, list[Job]] = {}
        for job in self.jobs:
            if job.verdict == "error":
                broken.setdefault(job.message, []).append(job)
        causes = [
            f"ERROR in {first.name}{f' and {len(others):,} more' if others else ''}: {message}"
            for message, (first, *others) in broken.items()
        ]
        warnings = [
            f"WARNING in {job.name}: {warning}"
            for job in self.jobs
            for warning in (job.estimate.warnings if job.estimate else ())
        ]
        rate = self.rate.sentences() if self.rate else []
        remarks = map("\n".join, (warnings, self.findings, rate))
        rows = [
            row | ({"surprise": "in ranges"} if job.is_inside_ranges else {})
            for row, job in zip(self.rows, self.jobs, strict=True)
        ]
        reuse = (
            f"Reused {self.reused:,} of {counted(len(self.jobs), 'job')} from an earlier run. "
            "To run all again, choose another folder.\n"
        )
        ending = f"{self.summary}\n{reuse * bool(self.reused)}Saved in {self.folder}"
        return "\n\n".join([_aligned(rows), *causes, *filter(None, remarks), ending])

    def __repr__(self) -> str:
        return f"<CampaignResult: {self.summary}>"


def _aligned(rows: list[Row]) -> str:
    keys = [key for key in rows[0] if key not in _SENTENCES]
    lines = [keys, *([_shown(key, row[key]) for key in keys] for row in rows)]
    widths = [min(max(map(len, column)), _WIDEST_CELL) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _shown(key: str, value: Any) -> str:
    if value is None:
        return "-"
    return (
        f"{value:.4g}"
        if key in ("surprise", *_FIGURES) and isinstance(value, float)
        else " ".join(str(value).split())
    )


def is_campaign(folder: str | os.PathLike[str]) -> bool:
    return (full_path("the folder", folder) / MANIFEST).is_file()


def open_campaign(folder: str | os.PathLike[str]) -> CampaignResult:
    """The campaign in `folder`, finished or not.

        print(open_campaign("runs/walks").rows)

    This runs no code from it, and needs no simulator.
    """
    folder = full_path("the campaign's folder", folder)
    manifest = read_manifest(folder)
    with reading(folder):
        threshold = manifest["surprise_below"]
        jobs = [_read_job(folder, entry, manifest) for entry in manifest["jobs"]]
        limits = manifest.get("high_below"), manifest.get("rate_below")
        reused = sum(entry.get("reused", False) for entry in manifest["jobs"])
        return CampaignResult(manifest["name"], folder, threshold, jobs, *limits, reused)


def read_manifest(folder: Path) -> Tree:
    if not is_campaign(folder):
        raise InputError(f"{folder} is not a campaign's folder: it has no {MANIFEST}")
    with reading(folder / MANIFEST):
        manifest: Tree = json.loads((folder / MANIFEST).read_bytes())
        if manifest["campaign_format"] > FORMAT_VERSION:
            raise InputError(f"{folder} was written by a newer ast-sampling; upgrade this one")
    return manifest


def job_of(entry: Tree) -> Job:
    """As the manifest has it, before its run is read."""
    job = Job(*(entry[name] for name in ("problem", "scenario", "variant", "solver", "seed")))
    return replace(job, kind=entry.get("kind", "search"), encounters_per_hour=entry.get(EXPOSURE))


def _read_job(campaign: Path, entry: Tree, manifest: Tree) -> Job:
    job, fault, run, estimate = job_of(entry), entry["fault"], None, None
    if entry["folder"] and (campaign / JOBS / entry["folder"] / DATABASE).exists():
        try:
            with Store.open(campaign / JOBS / entry["folder"]) as store:
                is_search = job.kind == "search"
                estimate, run = (None, read_result(store)) if is_search else read_with_run(store)
        except InputError as error:
            fault = str(error)
    if run is None:
        return replace(job, verdict="error", message=fault, doubt=fault) if fault else job
    if estimate is None:
        judged = judge(run, manifest["surprise_below"], manifest["max_errors"], fault)
    else:
        limit = manifest["high_below"]
        judged = judge_estimate(estimate, run, limit, manifest["max_errors"], fault)
        estimate = replace(
            estimate.judged(judged, limit), encounters_per_hour=job.encounters_per_hour
        )
    verdict, message, doubt, failure = judged
    # How far a broken run got depends on timing, and the table does not.
    has_ended = run.status != "unfinished"
    names = ("errors", "steps") if estimate else _COUNTS
    counts = {name: getattr(run, name) for name in names if has_ended}
    return replace(
        job,
        folder=run.folder,
        verdict=verdict,
        message=message,
        doubt=doubt.reason if doubt else None,
        surprise=failure.surprise if failure else None,
        is_inside_ranges=failure is not None and is_inside_ranges(failure, run.problem),
        what_happened=what_happened(failure, run) if failure else None,
        impact_speed=failure.impact_speed if failure else None,
        remarks=tuple(remarks_on(failure, run)) if failure else (),
        seconds=run.seconds,
        estimate=estimate if has_ended else None,
        **counts,
    )
