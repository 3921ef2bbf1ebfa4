"""A campaign as JUnit XML, for a CI server, and as a CSV table."""

import csv
from collections import Counter
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from ..campaigns.result import CampaignResult, Job
from .text import spreadsheet_text, xml_text

# An unfinished job is no skip, which CI servers count as a pass.
_TAGS = {"failed": "failure", "error": "error", "unfinished": "error"}


def write_junit(campaign: CampaignResult, file: Path) -> None:
    """A test suite for each problem, and a test case for each job."""
    by_problem: dict[str, list[Job]] = {}
    for job in campaign.jobs:
        by_problem.setdefault(job.problem, []).append(job)
    root = _element("testsuites", name=campaign.name, **_totals(campaign.jobs))
    for problem, jobs in by_problem.items():
        root.append(suite := _element("testsuite", name=problem, **_totals(jobs)))
        suite.extend([_case(job) for job in jobs])
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(file, encoding="utf-8", xml_declaration=True)


def _totals(jobs: list[Job]) -> dict[str, Any]:
    tags = Counter(_TAGS.get(job.verdict) for job in jobs)
    seconds = f"{sum(job.seconds for job in jobs):.3f}"
    return {
        "tests": len(jobs),
        "failures": tags["failure"],
        "errors": tags["error"],
        "time": seconds,
    }


def _case(job: Job) -> ElementTree.Element:
    case = _element("testcase", classname=job.problem, name=job.name, time=f"{job.seconds:.3f}")
    if job.verdict in _TAGS:
        headline = job.message.partition("\n")[0]
        detail = _element(_TAGS[job.verdict], message=headline, type=job.verdict)
    else:
        detail = _element("system-out")
    detail.text = xml_text(job.message + (f"\nSaved in {job.folder}" if job.folder else ""))
    case.append(detail)
    return case


def _element(tag: str, /, **attributes: Any) -> ElementTree.Element:
    return ElementTree.Element(tag, {name: xml_text(each) for name, each in attributes.items()})


def write_table(campaign: CampaignResult, file: Path) -> None:
    rows = campaign.rows
    with file.open("w", newline="", encoding="utf-8", errors="backslashreplace") as stream:
        lines = [rows[0], *(row.values() for row in rows)]
        csv.writer(stream).writerows(map(spreadsheet_text, line) for line in lines)
