"""A map in plain words. Whatever rests on the model alone says "by the model"."""

import math
import shlex
from collections.abc import Iterator

from ..analysis.boundary.design import DesignPurpose
from ..analysis.boundary.evidence import Recall, Share
from ..analysis.boundary.learning import opening_size
from ..analysis.boundary.thresholds import Threshold
from ..core.wording import counted
from .boundary_data import BoundaryData
from .summary import error_causes

_MOST_LISTED = 8
_FEWEST_FORESEEN, _ROUGH = 5, 0.8
_WIDE_GAP = 0.2
_FINEST = 0.001  # the least share that the model's sample can show


def percent(share: float, rounding: int = 0) -> str:
    """To two digits, and never 0% or 100% for what is not. 1 rounds up, and -1 down."""
    if not 0 < share < 1:
        return "unknown" if math.isnan(share) else f"{share:.0%}"
    places = max(
        1 - math.floor(math.log10(100 * share)), -math.floor(math.log10(100 - 100 * share))
    )
    if places > 6:
        return "nearly 0%" if share < 0.5 else "nearly 100%"
    scaled = 100 * share * 10**places
    whole = round(scaled) if not rounding else rounding * math.ceil(rounding * scaled - 1e-9)
    return f"{whole / 10**places:.{places}f}%"


def rough_percent(share: float) -> str:
    """For a model's figure, whose decimals mean nothing."""
    return "under 1%" if share < 0.005 else "over 99%" if share > 0.995 else f"{share:.0%}"


def summarise(found: BoundaryData) -> str:
    findings = importance_words(found), accuracy_words(found), coverage_words(found)
    sections = [
        [headline(found), *share_notes(found)],
        _requirements(found),
        _thresholds(found),
        [each for each in (*findings, cost_words(found)) if each],
        [f"WARNING: {each}" for each in warnings_of(found)],
        _next_steps(found),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections if lines)


def whole_of(found: BoundaryData) -> str:
    """What the share is of. A share of flat ranges is no probability."""
    valid = "valid " * bool(found.excluded or found.design.ruled_out.any())
    if found.is_flat and not found.run.problem["disturbance"]["names"]:
        return f"the {valid}ranges"
    return f"{valid}episodes {'across the ranges' if found.is_flat else 'under its laws'}"


def interval_words(found: BoundaryData | Share) -> str:
    return f"{percent(found.low, -1)} to {percent(found.high, 1)}"


def headline(found: BoundaryData) -> str:
    name, design, whole = found.run.problem["name"], found.design, whole_of(found)
    judged, interval = int(design.judged.sum()), f"(95% interval: {interval_words(found)})"
    if not judged:
        return f"No episode of {name} has had a verdict, so there is no map."
    if found.doubt:
        return f"No verdict: an episode of {name} does not repeat, so this map cannot be trusted."
    if not design.failed.any():
        return (
            f"No failure of {name} was found in {counted(judged, 'episode')}. It may still fail in "
            f"up to {percent(found.high, 1)} of {whole} (the upper end of a 95% interval)."
        )
    if not design.has_both:
        return (
            f"{name} failed in every episode that had a verdict: {judged:,} of {judged:,}. It "
            f"fails in at least {percent(found.low, -1)} of {whole} (the lower end of a 95% "
            "interval)."
        )
    if not 0 < found.share < 1:
        failures = f"{design.failed.sum():,} of {counted(judged, 'episode')}"
        failures += ", with the earlier run's" * (len(design) > found.episodes)
        extent = {0.0: "a small share", 1.0: "nearly all"}.get(found.share, "an unknown share")
        return f"{name} failed in {failures}, and fails in {extent} of {whole} {interval}."
    return f"{name} fails in {percent(found.share)} of {whole} {interval}."


def share_notes(found: BoundaryData) -> list[str]:
    notes, drawn = [], found.evidence.episodes
    if found.doubt:
        notes.append(
            f"{found.failures:,} of its {counted(found.episodes, 'episode')} failed, but each "
            "outcome may depend on the episodes before it, and so may all that follows."
        )
    elif found.design.judged.any():
        notes.append(
            f"The interval rests on {counted(drawn, 'episode')} drawn at random, and holds even "
            "if the model is wrong."
        )
        if found.design.has_both and found.model.fails.has_skill:
            mapped = found.mapped_share
            told = f"under {_FINEST:.1%}" if mapped < _FINEST else percent(mapped)
            notes[0] += f" By the model alone, the share is {told}."
    if found.excluded:
        notes.append(
            f"The validity rule excludes {percent(found.excluded)} of the initial states by their "
            "parameters alone. None of those was run."
        )
    if ruled_out := int(found.design.ruled_out.sum()):
        notes.append(
            f"Ruled out after running, and so neither failures nor safe: "
            f"{counted(ruled_out, 'episode')}. By the model, "
            f"{rough_percent(found.mapped_ruled_out)} of "
            f"{'the rest' if found.excluded else 'all episodes'} would be."
        )
    return notes


def requirement_words(found: BoundaryData) -> dict[str, str]:
    """For each requirement, how often it broke."""
    words = {}
    for name, count in found.failures_by_requirement.items():
        words[name], own = counted(count, "episode"), found.by_requirement[name]
        if not own.episodes or found.doubt:
            continue
        interval, whole = interval_words(own), whole_of(found)
        if 0 < own.share < 1:
            words[name] += f", and {percent(own.share)} of {whole} (95% interval: {interval})"
        else:
            words[name] += f", and {interval} of {whole} (95% interval)"
    return words


def lack_of_requirements(found: BoundaryData) -> str | None:
    unknown = int((found.own.failed & ~found.own.has_violated).sum())
    if not (unknown and found.run.problem.get("requirements")):
        return None
    return f"Which requirement broke was not kept for {counted(unknown, 'failure')}."


def _requirements(found: BoundaryData) -> list[str]:
    lines = [f"  {name}: {words}" for name, words in requirement_words(found).items()]
    told = ["What broke:", *lines] if lines and found.design.failed.any() else []
    return told + list(filter(None, [lack_of_requirements(found)]))


def support_of(threshold: Threshold) -> str:
    words = f"It held in {threshold.failures:,} of the {threshold.episodes:,} episodes run there."
    if threshold.covers is None:
        return words
    return (
        f"{words} By the model, {rough_percent(threshold.rate)} of that part fails, and it holds "
        f"{rough_percent(threshold.covers)} of all that fails."
    )


def lack_of_thresholds(found: BoundaryData) -> str | None:
    if found.thresholds or not any(found.importance.values()):
        return None
    return "No few thresholds describe where it fails, as far as these episodes show."


def _thresholds(found: BoundaryData) -> list[str]:
    lines = [line for it in found.thresholds for line in (f"{it}.", f"  {support_of(it)}")]
    return lines + list(filter(None, [lack_of_thresholds(found)]))


def importance_words(found: BoundaryData) -> str | None:
    if not found.design.has_both:
        return None
    if not any(found.importance.values()):
        return (
            "These episodes do not show which parameters matter: the model foresees their outcomes "
            "no better than one rate for all does."
        )
    ranked = sorted(found.importance.items(), key=lambda each: -each[1])
    count = len(ranked)
    if count > _MOST_LISTED + 1:
        count = sum(share >= 0.01 for _, share in ranked[:_MOST_LISTED])
    told = [f"{name} {rough_percent(share)}" for name, share in ranked[:count]]
    if rest := ranked[count:]:
        together = rough_percent(sum(share for _, share in rest))
        told.append(f"{counted(len(rest), 'other')} {together} together")
    if len(ranked) == 1:
        return f"Only {ranked[0][0]} varies, and by the model it matters."
    return f"Importance, by the model: {', '.join(told)}."


def accuracy_words(found: BoundaryData) -> str | None:
    accuracy = found.accuracy
    if not found.design.has_both:
        return None
    if not accuracy.episodes:
        return "Accuracy: not measured, since no random episode has run since there was a model."

    def foreseen(recall: Recall, outcome: str) -> str:
        return f"{recall.foreseen:,} of {counted(recall.episodes, outcome)}"

    words = (
        f"Accuracy, on {counted(accuracy.episodes, 'random episode')} that it had not yet learned "
        f"from: the model foresaw {foreseen(accuracy.failures, 'failure')} and "
        f"{foreseen(accuracy.survivals, 'survival')}."
    )
    if accuracy.balanced is None:
        return words
    return (
        f"{words} Weighted by how likely each is, its balanced accuracy is "
        f"{rough_percent(accuracy.balanced)}, where guessing gets 50%."
    )


def coverage_words(found: BoundaryData) -> str | None:
    if not found.design.judged.any():
        return None
    coverage = found.coverage
    name, widest = max(coverage.ranges.items(), key=lambda each: each[1].largest_gap)
    words = "Coverage: every value of each parameter has had an episode."
    if widest.largest_gap:
        gap = percent(widest.largest_gap, 1)
        words = f"Coverage: the widest stretch with no episode is {gap} of the values of {name}."
    if coverage.pairs is not None:
        words += (
            f" Of all pairs of two parameters' quarters or levels, {percent(coverage.pairs, -1)} "
            "have had one."
        )
    return words


def cost_words(found: BoundaryData) -> str:
    chosen = int((found.design.purposes == DesignPurpose.LEARNING).sum())
    words = (
        f"It ran {counted(found.episodes, 'episode')}, of which it chose {chosen:,} and drew "
        f"{found.episodes - chosen:,}. {found.failures:,} failed."
    )
    if repeats := found.run.repeated_episodes:
        words += f" Another {repeats:,} checked the simulator, or were run again."
    if not (earlier := found.earlier):
        return words
    if earlier["is_steered"]:
        return (
            f"{words} The run in {earlier['folder']} steered its disturbances, so its outcomes say "
            f"nothing of how often it fails. It gave {counted(earlier['taken'], 'initial state')} "
            "to run again."
        )
    return (
        f"{words} The model also learned from {earlier['taken']:,} of the "
        f"{counted(earlier['episodes'], 'episode')} of the run in {earlier['folder']}."
    )


def warnings_of(found: BoundaryData) -> list[str]:
    return [*_of_the_run(found), *(_of_the_map(found) if found.design.judged.any() else ())]


def _of_the_run(found: BoundaryData) -> Iterator[str]:
    run = found.run
    if found.doubt:
        yield found.doubt
    if run.status != "finished":
        waiting, more = run.episodes - found.episodes, ""
        if waiting > 0:
            more = (
                f" It leaves out {counted(waiting, 'later episode')}, of which "
                f"{run.failures - found.failures:,} failed."
            )
        if run.status == "unfinished":
            more += " Only at its end does it check that no state leaks between episodes."
        yield f"This map is unfinished, after {counted(found.episodes, 'episode')}.{more}"
    if not run.can_fail:
        yield "Nothing can fail: there is no requirement, and the simulator has no failure."
    if errors := max(run.errors, found.errors):
        causes = "".join(
            f" The commonest: {cause}" for cause, _ in error_causes(run.saved_errors).most_common(1)
        )
        yield (
            f"{errors:,} of {counted(max(run.episodes, errors), 'episode')} ended in an error, "
            "which may hide a failure. Errors count as survivals in the share and its lower bound, "
            "and as failures in its upper bound. Where they happen, the model only "
            f"guesses.{causes}"
        )


def _of_the_map(found: BoundaryData) -> Iterator[str]:
    design, accuracy = found.design, found.accuracy
    if len(design) <= opening_size(found.parameters):
        yield (
            f"{counted(len(design), 'episode')} cannot map "
            f"{counted(len(found.parameters.each), 'parameter')}. Give it more."
        )
    elif design.has_both and not accuracy.episodes:
        yield "The model is untested. That takes more episodes, or a smaller batch."
    elif design.has_both:
        for recall, outcome in ((accuracy.failures, "failure"), (accuracy.survivals, "survival")):
            if recall.episodes < _FEWEST_FORESEEN:
                yield (
                    f"The model was tested on {counted(recall.episodes, outcome)}, too few to show "
                    "that it foresees them."
                )
            elif recall.rate is not None and recall.rate < _ROUGH:
                yield (
                    f"The model foresaw {recall.rate:.0%} of the {outcome}s that it was "
                    "tested on, weighted by how likely each is. It needs more episodes, or else "
                    "chance decides much of the outcome."
                )
    if found.model.fails.has_skill and not found.low <= found.mapped_share <= found.high:
        yield "The model's own share lies outside the interval, so the map is wrong somewhere."
    for name, own in found.coverage.ranges.items():
        if own.untried:
            yield f"No episode with {name} at {' or '.join(own.untried):.200} has had a verdict."
    gaps = [name for name, own in found.coverage.ranges.items() if own.largest_gap > _WIDE_GAP]
    if gaps and len(design) > opening_size(found.parameters):
        yield f"A stretch of over a fifth of the values of {', '.join(gaps):.200} has no verdict."


def _next_steps(found: BoundaryData) -> list[str]:
    if found.folder is None:
        return []
    folder = shlex.quote(str(found.folder))
    lines = [f"Saved in {found.folder}", f"See the maps:      ast-sampling report {folder}"]
    if found.status != "finished":
        lines.append(f"Resume it:         ast-sampling resume {folder}")
    return lines
