"""What two sides' draws, estimates and maps show: whether it fails more often than it did."""

import math
from collections.abc import Iterator
from dataclasses import astuple, dataclass, field

from ...analysis.draws import TAIL, Counts, Draws
from ...analysis.rises import Rise, chance_of_rise, paired_rise, rise_between, shared, unpaired_rise
from ...core.wording import counted
from ..estimate import Interval
from ..ranges import frequency, frequency_name
from .sides import Change, Side

# A rise is large if it triples the odds, and also passes this much of all episodes.
_LARGE_ODDS, _LARGE_STEP = 3, 0.07
_LARGE_IF_RARE = 10  # times an estimate, whose purpose is to see what draws cannot
_MOSTLY_SHARED = 0.75  # of the smaller side's draws. With fewer, pairing loses more than it gains


@dataclass(frozen=True)
class Trend:
    """`change` is "unknown" if it did not rise, but a large rise could have gone unseen.

    Attributes:
        test: The one that decided, or None if a side has no figure.
        lack: What it would take to know, if `change` is unknown.
        doubts: How a rise could be hidden, however many episodes there were.
    """

    change: Change
    before: Interval | None
    after: Interval | None
    test: Rise | None = None
    notes: list[str] = field(default_factory=list)
    lack: str = ""
    doubts: list[str] = field(default_factory=list)


def has_frequency(side: Side) -> bool:
    return bool(_streams(side) or side.estimates or side.maps)


def compare_frequencies(old: Side, new: Side, tolerance: float, level: float) -> Trend:
    """`level` is how often chance alone may raise an alarm."""
    among_valid = bool(old.maps or new.maps)  # which is all that a map knows of
    before, after = _figure(old, among_valid), _figure(new, among_valid)
    if before is None or after is None:
        return Trend("unknown", before, after, lack=_lack(before, after))

    has_draws = bool(_streams(old) and _streams(new))
    has_intervals = not has_draws or any(_is_more_than_draws(each) for each in (old, new))
    parts = _by_requirement(old, new)
    level /= has_draws + has_intervals + bool(parts)
    tests = [_of_draws(old, new, level)] if has_draws else []
    tests += [rise_between(astuple(before), astuple(after), level)] if has_intervals else []
    test = min(tests, key=lambda each: (not each.rose, each.most))

    name = frequency_name(new.runs[0].problem) + ", among valid episodes," * (
        among_valid and any(_ruled_out(side).ruled_out for side in (old, new))
    )
    notes = [f"The {name} was {_in_words(before)}, and is now {_in_words(after)}."]
    notes += _basis(test)
    change: Change = "same"
    if test.rose and _is_beyond(test.before, test.after, tolerance):
        change = "likelier"
        notes.append("That rise is beyond chance.")
    elif test.rose:
        notes.append("That rise is beyond chance, but within the tolerance.")
    elif test.fell and _is_beyond(test.after, test.before, tolerance):
        change = "better"
        notes.append("That fall is beyond chance.")
    elif test.p_value is not None and test.p_value <= TAIL:
        notes.append("Alone that would be a rise, but among this many tests it may be chance.")
    if change == "same":
        reach = _number(min(before.value + max(test.most, 0.0), 1.0))
        notes.append(f"A rise to {reach} could have gone unseen.")
        if test.most > _large_rise(old, new, before.value, test):
            is_gated = new.estimates and all(it.verdict == "passed" for it, _ in new.estimates)
            change = "same" if is_gated else "unknown"
            notes += ["It is under the new estimate's high_below."] * bool(is_gated)
    for requirement, (then, now) in parts.items():
        part = rise_between(astuple(then), astuple(now), level / len(parts))
        if part.rose and _is_beyond(part.before, part.after, tolerance):
            change = "likelier"
            notes.append(f"For {requirement} it rose from {_in_words(then)} to {_in_words(now)}.")
    if change != "likelier" and test.method == "intervals":
        assumptions = {each.estimate.assumption: None for each in new.estimates}
        notes += [f"The new upper bound assumes {each}." for each in assumptions if each]
    advice = ", or give the new estimate a high_below that it meets" * bool(new.estimates)
    lack = f"So large a rise may be unseen that it cannot pass. Run more episodes{advice}."
    return Trend(change, before, after, test, notes, lack, list(_hidden(old, new, level)))


def _streams(side: Side) -> dict[tuple[int, bool], Draws]:
    """Runs with one seed repeat each other's draws, so only the longest counts."""
    streams: dict[tuple[int, bool], Draws] = {}
    drawn = [(run, run.draws) for run in side.runs if run.draws and run.draws.counts.episodes]
    for run, draws in sorted(drawn, key=lambda each: each[1].counts.episodes):
        # That solver draws in the workers, from a stream of its own.
        streams[draws.seed, run.kind == "search" and run.settings["solver"] == "random"] = draws
    return streams


def _counts(side: Side) -> Counts:
    return sum((each.counts for each in _streams(side).values()), Counts())


def _is_more_than_draws(side: Side) -> bool:
    return bool(side.maps) or any(it.estimate.method != "monte-carlo" for it in side.estimates)


def _figure(side: Side, among_valid: bool) -> Interval | None:
    """The narrower of its draws' and its estimates' or maps'."""
    counts, figures = _counts(side), []
    # An estimate has weighed its own draws. They are narrower only when they are off by chance.
    is_weighed = _is_more_than_draws(side) and not any(run.draws for run in side.searches)
    if (episodes := counts.episodes - counts.ruled_out * among_valid) and not is_weighed:
        figures.append(Interval(*frequency(Counts(episodes, counts.failures, counts.errors))))
    given = [it.among_valid if among_valid else it.interval for it, _ in side.estimates]
    given += [Interval(it.share, it.low, it.high) for it in side.maps if not math.isnan(it.share)]
    if known := [each for each in given if each is not None]:
        figures.append(Interval.of_all(known))
    return min(figures, key=lambda each: each.high - each.low, default=None)


def _of_draws(old: Side, new: Side, level: float) -> Rise:
    then, now, counts = _streams(old), _streams(new), (_counts(old), _counts(new))
    pairs = [(then[key], now[key]) for key in then if key in now]
    if sum(shared(*each) for each in pairs) >= _MOSTLY_SHARED * min(it.episodes for it in counts):
        return paired_rise(pairs, level)
    return unpaired_rise(*counts, level)


def _by_requirement(old: Side, new: Side) -> dict[str, tuple[Interval, Interval]]:
    """A rare requirement's rise would be lost in a common one's frequency."""
    if not (old.estimates and new.estimates):
        return {}
    then, now = ([each.by_requirement for each, _ in side.estimates] for side in (old, new))
    parts = {
        name: (
            Interval.of_all([it[name] for it in then]),
            Interval.of_all([it[name] for it in now]),
        )
        for name in now[0]
        if all(name in each for each in then + now)
    }
    return parts if len(now[0]) > 1 else {}


def _is_beyond(lower: float, higher: float, tolerance: float) -> bool:
    """By the odds, since a share that is near 1 cannot rise by a fifth."""
    return higher * (1 - lower) > (1 + tolerance) * lower * (1 - higher)


def _large_rise(old: Side, new: Side, base: float, test: Rise) -> float:
    """The least that must be ruled out for the frequency to count as the same."""
    large = max(_LARGE_ODDS * base / (1 + (_LARGE_ODDS - 1) * base) - base, _LARGE_STEP)
    if old.estimates or new.estimates:
        large = min(large, (_LARGE_IF_RARE - 1) * base)
    if test.method != "intervals":  # ruled-out draws test nothing
        counts = _counts(new)
        large *= 1 - counts.ruled_out / counts.episodes
    return large


def _ruled_out(side: Side) -> Counts:
    """Among the draws. A map's random episodes are weighted, and skip what its rule excludes."""
    if not side.maps:
        return _counts(side)
    found = side.maps[0]
    if not len(drawn := found.design[found.design.weights > 0]):
        return Counts()
    valid = min(float((drawn.valid + drawn.weights * ~drawn.ruled_out).mean()), 1.0)
    valid = (valid if drawn.ruled_out.any() else 1.0) * (1 - found.excluded)
    return Counts(len(drawn), ruled_out=round(len(drawn) * (1 - max(valid, 0.0))))


def _hidden(old: Side, new: Side, level: float) -> Iterator[str]:
    """Failures may have turned into errors, or into episodes that are ruled out."""

    def rose(hits: str, then: Counts, now: Counts) -> bool:
        figures = getattr(then, hits), then.episodes, getattr(now, hits), now.episodes
        return bool(then.episodes) and chance_of_rise(*figures) <= level

    def shares(hits: str, then: Counts, now: Counts) -> str:
        before, after = (_number(getattr(it, hits) / it.episodes) for it in (then, now))
        return f"{after}, against {before} before. They may hide a rise."

    if rose("errors", *(counts := (_counts(old), _counts(new)))):
        yield f"More episodes end in an error: {shares('errors', *counts)}"
    if rose("ruled_out", *(counts := (_ruled_out(old), _ruled_out(new)))):
        yield f"More episodes are ruled out: {shares('ruled_out', *counts)}"
    elif any(it.ruled_out for it, _ in new.estimates) and not any(it.ruled_out for it in old.runs):
        # Those near a rare failure are too few to show among the draws.
        yield "Episodes are ruled out, and none was before. They may hide a rise."


def narrowed(old: Side, new: Side) -> Iterator[str]:
    """How the new problem could fail less often although nothing was mended."""
    then, now = old.runs[0].problem, new.runs[0].problem
    if now["horizon"] < then["horizon"]:
        yield f"The horizon fell from {then['horizon']} to {now['horizon']}, which may hide a rise."
    for name, formula in then.get("requirements", {}).items():
        if (present := now.get("requirements", {}).get(name)) != formula:
            fate = "is gone" if present is None else "has changed"
            yield f"The requirement {name!r} {fate}, which may hide a rise."
    if now.get("validity") not in (None, then.get("validity")):
        yield "The validity rule has changed, which may hide a rise."


def _lack(before: Interval | None, after: Interval | None) -> str:
    who = "The new side has no" if before else "The old side has no"
    return (
        f"{who if before or after else 'Neither side has'} unbiased draws, estimate or map, so "
        "nothing could show that it fails more often. Run estimate on both, or search ranges "
        "with 1,000 episodes."
    )


def _basis(test: Rise) -> list[str]:
    if test.method == "paired":
        return [
            f"Of {counted(test.pairs, 'shared draw')}, {test.worse:,} failed only now and "
            f"{test.better:,} only before (p = {test.p_value:.2g})."
        ]
    if test.method == "unpaired":
        return [f"The draws are not paired, which one seed would mend (p = {test.p_value:.2g})."]
    return []


def _number(share: float) -> str:
    return f"{float(f'{100 * share:.3g}'):g}%" if share >= 1e-3 or not share else f"{share:.3g}"


def _in_words(figure: Interval) -> str:
    if not figure.value:
        return f"at most {_number(figure.high)}"
    return f"{_number(figure.value)} ({_number(figure.low)} to {_number(figure.high)})"
