"""Verdicts as JUnit XML, for a CI server, and a campaign as a CSV table."""

import csv
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from ..campaigns.result import JUNIT, TABLE, CampaignResult
from ..results.verdict import Outcome
from .text import spreadsheet_text, xml_text

# An unfinished job is no skip, which CI servers count as a pass.
_TAGS = {"failed": "failure", "error": "error", "unfinished": "error"}


class Case(NamedTuple):
    """One test of the `suite`. After its first line, `message` may be long."""

    suite: str
    name: str
    verdict: Outcome
    message: str
    seconds: float = 0.0


def write_verdicts(campaign: CampaignResult) -> None:
    """The two files in its folder that others read."""
    write_junit(campaign, campaign.folder / JUNIT)
    write_table(campaign, campaign.folder / TABLE)


def write_junit(campaign: CampaignResult, file: Path) -> None:
    """A test suite for each problem, and a test case for each job and for the rate's rule."""
    cases = []
    for job in campaign.jobs:
        lines = [job.message, job.what_happened, f"Saved in {job.folder}" if job.folder else ""]
        message = "\n".join(filter(None, lines))
        cases.append(Case(job.problem, job.name, job.verdict, message, job.seconds))
    if verdict := campaign.rate_verdict:
        name = f"under {campaign.rate_below:g} failures an hour"
        cases.append(Case(campaign.name, name, verdict.outcome, verdict.reason))
    write_cases(campaign.name, cases, file)


def write_cases(name: str, cases: list[Case], file: Path) -> None:
    by_suite: dict[str, list[Case]] = {}
    for case in cases:
        by_suite.setdefault(case.suite, []).append(case)
    root = _element("testsuites", name=name, **_totals(cases))
    for title, own in by_suite.items():
        root.append(suite := _element("testsuite", name=title, **_totals(own)))
        suite.extend(map(_test_case, own))
    ElementTree.indent(root)
    ElementTree.ElementTree(root).write(file, encoding="utf-8", xml_declaration=True)


def _totals(cases: list[Case]) -> dict[str, Any]:
    tags = Counter(_TAGS.get(case.verdict) for case in cases)
    seconds = f"{sum(case.seconds for case in cases):.3f}"
    return {
        "tests": len(cases),
        "failures": tags["failure"],
        "errors": tags["error"],
        "time": seconds,
    }


def _test_case(case: Case) -> ElementTree.Element:
    test = _element("testcase", classname=case.suite, name=case.name, time=f"{case.seconds:.3f}")
    if case.verdict in _TAGS:
        headline = case.message.partition("\n")[0]
        detail = _element(_TAGS[case.verdict], message=headline, type=case.verdict)
    else:
        detail = _element("system-out")
    detail.text = xml_text(case.message)
    test.append(detail)
    return test


def _element(tag: str, /, **attributes: Any) -> ElementTree.Element:
    return ElementTree.Element(tag, {name: xml_text(each) for name, each in attributes.items()})


def write_table(campaign: CampaignResult, file: Path) -> None:
    rows = campaign.rows
    with file.open("w", newline="", encoding="utf-8", errors="backslashreplace") as stream:
        lines = [rows[0], *(row.values() for row in rows)]
        csv.writer(stream).writerows(map(spreadsheet_text, line) for line in lines)
