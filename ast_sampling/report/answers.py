"""The questions that a page answers, each in a line, and the commands that fill its gaps."""

import shlex
from typing import NamedTuple

from ..core.wording import counted, duration, listed
from ..results import boundary_summary
from ..results.comparison.difference import OTHER_RULES
from ..results.findings import caveats_of, headline_of
from ..results.ranges import combinations_of, draws_in_words, grid_in_words
from ..results.store import KINDS
from .evidence import Evidence
from .provenance import logged_channels

_CHANGES = {
    "new": ("bad", "Worse than the baseline: it fails in a new way."),
    "likelier": ("bad", "Worse than the baseline: a failure is likelier."),
    "unknown": ("unsure", "Unknown: errors, or too little testing, may hide a change."),
    "same": ("", "No worse than the baseline: no failure is new or likelier."),
    "better": ("clear", "Better than the baseline."),
}


class Answer(NamedTuple):
    """`tone` is a CSS class. It is "missing" if nothing on the page answers the question."""

    tone: str
    text: str


def answers_of(evidence: Evidence) -> dict[str, tuple[str, Answer]]:
    """Each section's id, with its question and the answer."""
    return {
        "model": ("What was tested", _tested(evidence)),
        "modes": ("How it fails", _how(evidence)),
        "where": ("Where it fails", _where(evidence)),
        "often": ("How often it fails", _often(evidence)),
        "sure": ("How sure this is", _sure(evidence)),
        "changed": ("What changed", _changed(evidence)),
    }


def _tested(evidence: Evidence) -> Answer:
    problem, time_step = evidence.run.problem, evidence.run.signals.time_step
    version = f", version {problem['version']}," if problem["version"] else ""
    runs = [
        f"{grid} with no disturbance"
        if (grid := combinations_of(run))
        else f"{KINDS[run.kind]} of {counted(run.episodes, 'episode')}"
        for run in evidence.runs
    ]
    length = duration(problem["horizon"], time_step)
    return Answer("", f"{problem['name']}{version} for up to {length}, by {listed(runs)}.")


def _how(evidence: Evidence) -> Answer:
    if modes := evidence.modes:
        if modes[0].explained:
            ways = f"It fails in {len(modes)} distinct ways. " * (len(modes) > 1)
            return Answer("bad", f"{ways}Simplified, in one episode: {modes[0].cause()}")
        return Answer("bad", f"{modes[0].incident} Its cause has not been worked out.")
    if evidence.lead == "boundary" and evidence.map and evidence.map.found.design.failed.any():
        return Answer("missing", "Not known: the map met failures, but keeps none to show.")
    if evidence.search:
        tone, text = headline_of(evidence.search)
        return Answer(tone, f"{text}.")
    return Answer("missing", "Not known: no failure was kept, and there is no search.")


def _where(evidence: Evidence) -> Answer:
    if view := evidence.map:
        tone, text = view.headline()
        if view.found.thresholds and not view.found.doubt:
            first = view.found.thresholds[0]
            text = f"{first}. {boundary_summary.support_of(first)}"
        return Answer(tone, text)
    if evidence.run.problem["initial_state"]["searched"]:
        return Answer("missing", "Not known: there is no map.")
    return Answer("missing", "Not known: only one initial state was tested.")


def _often(evidence: Evidence) -> Answer:
    if view := evidence.estimate:
        (tone, verdict), estimate = view.headline(), view.estimate
        is_judged = estimate.verdict or estimate.doubt
        return Answer(tone, f"{verdict}. " * bool(is_judged) + estimate.headline())
    if evidence.map:
        return Answer(*evidence.map.headline())
    if evidence.search and (
        lines := draws_in_words(evidence.search) + grid_in_words(evidence.search)
    ):
        return Answer("", " ".join(line.strip() for line in lines))
    return Answer("missing", "Not known: a search does not measure it, and there is no estimate.")


def doubts_of(evidence: Evidence) -> dict[str, list[str]]:
    """By the kind of run."""
    return {
        "search": caveats_of(evidence.search) if evidence.search else [],
        "boundary": evidence.map.found.warnings if evidence.map else [],
        "estimate": evidence.estimate.estimate.caveats() if evidence.estimate else [],
    }


def _sure(evidence: Evidence) -> Answer:
    words, doubts = [], sum(map(len, doubts_of(evidence).values()))
    if evidence.search and evidence.modes:
        words.append(f"{headline_of(evidence.search).text}.")
    if doubts:
        words.append(f"It comes with {counted(doubts, 'caveat')}.")
    if not (fits := logged_channels(evidence.run)):
        words.append("No log is on record for its laws.")
    elif any(logged.misses for _, logged in fits):
        return Answer("unsure", " ".join([*words, "The law does not fit its log."]))
    else:
        words.append("No check of the fitted law against its log found a miss.")
    return Answer("unsure" if doubts else "", " ".join(words))


def _changed(evidence: Evidence) -> Answer:
    if evidence.change is None:
        return Answer("missing", "Not known: there is no baseline to compare with.")
    tone, text = _CHANGES[evidence.change.change]
    if OTHER_RULES in evidence.change.notes:
        return Answer("bad" if tone == "bad" else "unsure", f"{text} {OTHER_RULES}")
    return Answer(tone, text)


def commands_for(evidence: Evidence, kind: str) -> list[str]:
    """They make a run of that kind, and this page with it. None can without a simulator."""
    run = evidence.run
    if run.problem["simulator"] is None:
        return []
    out = f"{run.folder}-{'map' if kind == 'boundary' else kind}"
    first = f"ast_sampling.{kind}(problem, out={out!r})"
    if (reference := run.problem["reference"]) is not None:
        verb = "run" if kind == "search" else kind
        first = shlex.join(["ast-sampling", verb, reference, "--out", out])
    return [first, report_command(evidence, out)]


def report_command(evidence: Evidence, *more: str, baseline: str | None = None) -> str:
    folders = [*(str(run.folder) for run in evidence.runs), *more]
    earlier = [baseline] if baseline else [str(run.folder) for run in evidence.baseline]
    if evidence.run.problem["reference"] is None:
        arguments = [*map(repr, folders), *[f"baseline={earlier!r}"] * bool(earlier)]
        return f"ast_sampling.write_report({', '.join(arguments)})"
    return shlex.join(
        ["ast-sampling", "report", *folders, *["--baseline"] * bool(earlier), *earlier]
    )
