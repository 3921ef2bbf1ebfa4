"""What `explain` made of each job of a campaign."""

import textwrap
from dataclasses import dataclass
from typing import Any

from ..core.wording import counted
from ..results.explanation import ONE_EPISODE, Explanation
from .result import CampaignResult, Job

_MOST_MODES = 3  # that the text gives of one job


@dataclass(frozen=True)
class JobExplanation:
    """One job, as it is judged now.

    Attributes:
        explanation: None if the job kept no failure, or if it could not be explained.
        doubt: Why that is not the whole answer, as when the job is broken or unfinished. Or None.
        has_passed_before: Whether explaining met a failure that now fails the job.
    """

    job: Job
    explanation: Explanation | None = None
    doubt: str | None = None
    has_passed_before: bool = False

    def to_dict(self) -> dict[str, Any]:
        names = ("problem", "scenario", "solver", "seed", "kind", "verdict")
        return {name: getattr(self.job, name) for name in names} | {
            "folder": self.job.folder and str(self.job.folder),
            "explanation": self.explanation and self.explanation.to_dict(),
            "doubt": self.doubt,
            "has_passed_before": self.has_passed_before,
        }

    def __str__(self) -> str:
        lines = []
        if self.has_passed_before:
            lines.append(f"WARNING: this job had passed, and now fails. {self.job.message}")
        if self.doubt:
            lines.append(f"NOT {'fully ' * bool(self.explanation)}explained: {self.doubt}")
        if self.explanation:
            paragraphs = self.explanation.paragraphs()
            lines += paragraphs[:_MOST_MODES]
            if len(paragraphs) > _MOST_MODES:
                lines.append(f"Its report has {counted(len(paragraphs), 'mode')} in all.")
            lines += self.explanation.notes
        return f"{self.job.name} ({self.job.verdict})\n" + textwrap.indent("\n".join(lines), "  ")


@dataclass(frozen=True, repr=False)
class CampaignExplanation:
    """`jobs` are in the order of `campaign.jobs`. `str(explanation)` puts the worst first."""

    campaign: CampaignResult
    jobs: list[JobExplanation]

    @property
    def exit_status(self) -> int:
        """0, or 3 if any job has a doubt."""
        return 3 if any(each.doubt for each in self.jobs) else 0

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        about = {"name": self.campaign.name, "folder": str(self.campaign.folder)}
        return about | {"jobs": [each.to_dict() for each in self.jobs]}

    @property
    def summary(self) -> str:
        whole = sum(bool(each.explanation and not each.doubt) for each in self.jobs)
        doubted = sum(bool(each.doubt) for each in self.jobs)
        words = [f"Explained {whole:,} of {counted(len(self.jobs), 'job')}."]
        if calm := len(self.jobs) - whole - doubted:
            words.append(f"There is no failure to explain in {calm:,}.")
        if doubted:
            words.append(f"{doubted:,} could NOT be fully explained.")
        if turned := sum(each.has_passed_before for each in self.jobs):
            words.append(f"Explaining met a failure that fails {counted(turned, 'more job')}.")
        return " ".join(words)

    def __str__(self) -> str:
        told = [each for each in self.jobs if each.explanation or each.doubt]
        ending = [ONE_EPISODE] * any(each.explanation for each in told)
        ending += [self.summary, self.campaign.summary]
        paragraphs = map(str, sorted(told, key=lambda each: each.job.order))
        return "\n\n".join([*paragraphs, "\n".join(ending)])

    def __repr__(self) -> str:
        return f"<CampaignExplanation: {self.summary}>"
