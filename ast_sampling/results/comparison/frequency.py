"""What two sides' draws, estimates and maps show: whether it fails more often than it did."""

from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass, field

from ...analysis.draws import TAIL, Counts
from ...analysis.rises import Rise, chance_of_rise, paired_rise, rise_between, shared, unpaired_rise
from ...core.wording import counted
from ..estimate import Interval
from ..ranges import frequency_name
from .figures import Figures, figures_of, total, ways_to_fail
from .sides import Change, Side

# A rise is large if it triples the odds, and also passes this much of all episodes.
_LARGE_ODDS, _LARGE_STEP = 3, 0.07
_LARGE_IF_RARE = 10  # times an estimate, whose purpose is to see what draws cannot
_UNSEEN = "could have gone unseen."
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
    return bool(side.streams or side.estimates or side.maps)


def compare_frequencies(old: Side, new: Side, tolerance: float, level: float) -> Trend:
    """`level` is how often chance alone may raise an alarm."""
    among_valid = bool(old.maps or new.maps)  # which is all that a map knows of
    then, now = figures_of(old, among_valid), figures_of(new, among_valid)
    before, after = then.interval, now.interval
    if before is None or after is None:
        return Trend("unknown", before, after, lack=_lack(before, after))

    ways = ways_to_fail(old, new)
    level /= 1 + bool(ways)
    test = _test(then, now, level)

    name = frequency_name(new.runs[0].problem) + ", among valid episodes," * (
        among_valid and any(_ruled_out(side).ruled_out for side in (old, new))
    )
    say = _wording(before, after)
    notes = [f"The {name} was {_in_words(before, say)}, and is now {_in_words(after, say)}."]
    notes += _basis(test)
    change: Change = "same"
    is_gated = bool(new.estimates) and all(it.verdict == "passed" for it, _ in new.estimates)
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
        reach = say(min(before.value + max(test.most, 0.0), 1.0))
        notes.append(f"A rise to {reach} {_UNSEEN}")
        if test.most > _large_rise(old, new, before.value, test):
            change = "same" if is_gated else "unknown"
            notes += ["It is under the new estimate's high_below."] * is_gated
    advice = ", or give the new estimate a high_below that it meets" * bool(new.estimates)
    lack = f"So large a rise may be unseen that it cannot pass. Run more episodes{advice}."
    for way in ways:
        figures = figures_of(old, among_valid, way), figures_of(new, among_valid, way)
        part, note = _of_one_way(way, *figures, tolerance, level / len(ways))
        if part == "likelier":
            change = part
            notes.append(note)
        elif part == "unknown" and change in ("same", "better") and new.has_failed and not is_gated:
            change, lack = part, note
    if change == "likelier":
        notes = [each for each in notes if not each.endswith(_UNSEEN)]
    if change != "likelier" and test.method == "intervals":
        assumptions = {each.estimate.assumption: None for each in new.estimates}
        notes += [f"The new upper bound assumes {each}." for each in assumptions if each]
    return Trend(change, before, after, test, notes, lack, list(_hidden(old, new, level)))


def _test(old: Figures, new: Figures, level: float) -> Rise:
    """By the draws and by the intervals, whichever shows more."""
    assert old.interval is not None
    assert new.interval is not None
    has_draws = bool(old.streams and new.streams)
    has_intervals = not has_draws or old.is_more_than_draws or new.is_more_than_draws
    level /= has_draws + has_intervals
    tests = [_of_draws(old, new, level)] if has_draws else []
    if has_intervals:
        tests.append(rise_between(astuple(old.interval), astuple(new.interval), level))
    return min(tests, key=lambda each: (not each.rose, each.most))


def _of_draws(old: Figures, new: Figures, level: float) -> Rise:
    then, now, counts = old.streams, new.streams, (total(old.streams), total(new.streams))
    pairs = [(then[key], now[key]) for key in then if key in now]
    if sum(shared(*each) for each in pairs) >= _MOSTLY_SHARED * min(it.episodes for it in counts):
        return paired_rise(pairs, level)
    return unpaired_rise(*counts, level)


def _of_one_way(
    way: str, old: Figures, new: Figures, tolerance: float, level: float
) -> tuple[Change, str]:
    before, after = old.interval, new.interval
    if before is None or after is None:
        return "unknown", (
            f"The {'new' if before else 'old'} side did not keep which requirements its episodes "
            "broke, so a rise in one could hide in another. Run it again."
        )
    test, say = _test(old, new, level), _wording(before, after)
    if test.rose and _is_beyond(test.before, test.after, tolerance):
        then, now = _in_words(before, say), _in_words(after, say)
        return "likelier", f"For {way} it rose from {then} to {now}."
    if not test.rose and test.most > _large_step(before.value):
        reach = say(min(before.value + test.most, 1.0))
        return "unknown", (
            f"For {way}, a rise from {say(before.value)} to {reach} may be unseen. "
            "Run more episodes."
        )
    return "same", ""


def _counts(side: Side) -> Counts:
    return sum((draws.counts for draws, _ in side.streams.values()), Counts())


def _is_beyond(lower: float, higher: float, tolerance: float) -> bool:
    """By the odds, since a share that is near 1 cannot rise by a fifth."""
    return higher * (1 - lower) > (1 + tolerance) * lower * (1 - higher)


def _large_step(base: float) -> float:
    return max(_LARGE_ODDS * base / (1 + (_LARGE_ODDS - 1) * base) - base, _LARGE_STEP)


def _large_rise(old: Side, new: Side, base: float, test: Rise) -> float:
    """The least that must be ruled out for the frequency to count as the same."""
    large = _large_step(base)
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
        before, after = (_percent(getattr(it, hits) / it.episodes) for it in (then, now))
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


def _percent(share: float) -> str:
    return f"{float(f'{100 * share:.3g}'):g}%"


def _wording(*figures: Interval) -> Callable[[float], str]:
    """One unit for all that are read together: percent, unless they are rare."""
    sizes = [each.value for each in figures if each.value] or [each.high for each in figures]
    return _percent if max(sizes) >= 1e-3 else "{:.3g}".format


def _in_words(figure: Interval, say: Callable[[float], str]) -> str:
    if not figure.value:
        return f"at most {say(figure.high)}"
    return f"{say(figure.value)} ({say(figure.low)} to {say(figure.high)})"
