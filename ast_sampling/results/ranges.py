"""What a run says of ranges, in plain words: a share is no probability, and 0 is no surprise."""

from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal

from ..analysis.draws import Counts
from ..analysis.intervals import FailingInterval
from ..core.arrays import Tree
from ..core.ranges import NO_SURPRISE
from ..core.severity import impact_speed_unit
from ..core.wording import counted, listed
from .channels import Channel
from .run_data import Coverage, Failure, RunData

_MOST_SPANS = 3  # that a sentence spells out
_DIGITS = range(4, 16)
_MOST_SPELT = 10**12
_UNJUDGED = {
    "error": "episodes end in an error, so that is not known to be safe",
    "ruled out": "episodes are ruled out, so that is not known to be safe",
    "another failure": "it fails too, but not by the same requirements",
}


def ranges_of(law: Tree) -> list[Channel]:
    """The channels of one of a run's laws that are ranges."""
    return [Channel(law, column) for column, each in enumerate(law.get("is_flat", ())) if each]


def has_ranges(problem: Tree) -> bool:
    return bool(ranges_of(problem["initial_state"]) or ranges_of(problem["disturbance"]))


def is_inside_ranges(failure: Failure, problem: Tree) -> bool:
    """Whether the ranges alone give it, so that it has no surprise to speak of."""
    return has_ranges(problem) and failure.surprise is not None and failure.surprise < NO_SURPRISE


def severity_in_words(failure: Failure, run: RunData) -> str:
    """Empty if nothing tells how bad it is."""
    if failure.has_left_road and not failure.impact_speed:
        return "a departure from the road"
    # A simulator's own signal is 0 where a requirement breaks with no contact.
    if failure.impact_speed is not None and (failure.impact_speed or not failure.violated):
        return f"impact speed {failure.impact_speed:.3g} {impact_speed_unit(run.signals)}"
    return f"distance {failure.distance:.3g}" if (failure.distance or 0) < 0 else ""


def frequency(counts: Counts) -> tuple[float, float, float]:
    """The failing share of draws, and its 95% interval. An error counts against its upper end."""
    low, high = counts.bounds(counts.failures)[0], counts.bounds(counts.failures + counts.errors)[1]
    return counts.failures / counts.episodes, low, high


def frequency_name(problem: Tree) -> str:
    if not has_ranges(problem):
        return "probability of failure"
    if _has_uneven_parameter(problem["initial_state"]):
        return "failing share under the parameters' laws"
    return "failing share of the ranges"


def _has_uneven_parameter(law: Tree) -> bool:
    """Whether one varies and is no range, so that draws do not fill its values evenly."""
    flags = law.get("is_flat", [False] * len(law["names"]))
    return law.get("searched", False) and any(
        not (is_flat or _is_fixed(law["law"], name))
        for name, is_flat in zip(law["names"], flags, strict=True)
    )


def _is_fixed(record: object, name: str) -> bool:
    """`record` describes a law, or each of several by name."""
    return isinstance(record, dict) and (
        record.get("type") == "constant"
        or any(
            _is_fixed(each, name[len(key) + 1 :])
            for key, each in record.items()
            if f"{name}.".startswith(f"{key}.")
        )
    )


def frequency_in_words(counts: Counts) -> str:
    share, low, high = (f"{float(f'{100 * each:.3g}'):g}%" for each in frequency(counts))
    return f"{share} (95% interval {low} to {high})"


def draws_to_dict(run: RunData) -> Tree | None:
    if run.draws is None:
        return None
    figures = dict(zip(("share", "low", "high"), frequency(run.draws.counts), strict=True))
    return vars(run.draws.counts) | figures | {"of_ranges": has_ranges(run.problem)}


def draws_in_words(run: RunData) -> list[str]:
    """Nothing without ranges, where a probability is for `estimate` to give."""
    if run.draws is None or not has_ranges(run.problem):
        return []
    counts = run.draws.counts
    lines = [
        f"Of {counted(counts.episodes, 'unbiased draw')}, {counts.failures:,} failed. The "
        f"{frequency_name(run.problem)} is {frequency_in_words(counts)}."
    ]
    if counts.errors:
        lines.append(f"  The upper end counts the {counted(counts.errors, 'error')} as failing.")
    if counts.ruled_out:
        valid = Counts(counts.episodes - counts.ruled_out, counts.failures, counts.errors)
        among = f" Of the others it is {frequency_in_words(valid)}." if valid.episodes else ""
        lines.append(f"  That counts the {counts.ruled_out:,} that were ruled out as safe.{among}")
    return lines


def _has_failure_inside(run: RunData) -> bool:
    return any(is_inside_ranges(each, run.problem) for each in run.best_failures)


def untried_in_words(run: RunData) -> str:
    """What a pass must own up to: a matrix that was not run in full, or ends that were not run."""
    if (done := run.coverage) is None or _has_failure_inside(run):
        return ""
    if done.is_finite and done.corners_tried < done.corners:
        return (
            f"NOT every combination of the parameters is known to have been tried: "
            f"{done.corners_tried:,} of {_many(done.corners)} were run in turn, and the rest only "
            f"if the solver met them. {_remedy(run)}"
        )
    if not done.is_finite and done.corners_tried < 2:
        return f"The ends of the ranges were NOT run in turn. {_remedy(run)}"
    return ""


def _remedy(run: RunData) -> str:
    if run.settings["solver"] == "random":
        return "Another solver than random runs them."
    return "A larger budget runs them."


def _many(count: int) -> str:
    return f"{count:,}" if count <= _MOST_SPELT else f"over {_MOST_SPELT:,}"


def coverage_in_words(run: RunData) -> list[str]:
    """How well the ranges were tried with no disturbance, unless that found a failure."""
    if (done := run.coverage) is None or _has_failure_inside(run):
        return []
    if untried := untried_in_words(run):
        return [untried]
    calm = " with no disturbance" * bool(run.problem["disturbance"]["names"])
    if done.is_finite:
        return [f"All {done.corners:,} combinations of the parameters were tried{calm}."]
    ends = (
        f"Both ends of each range were tried{calm}, and {done.corners_tried:,} of the "
        f"{_many(done.corners)} corners."
    )
    return [ends, _unseen(done)] if calm else [ends]  # or the draws tell what could be unseen


def combinations_of(run: RunData) -> str | None:
    """What an exact grid has run. None for any other run."""
    if not run.is_exact_grid:
        return None
    count = counted(run.episodes - run.replays, "combination")
    return f"the grid's {count}" if run.status == "finished" else f"the first {count}"


def grid_in_words(run: RunData) -> list[str]:
    if (part := combinations_of(run)) is None:
        return []
    words = [f"Of {part}, each run once with no disturbance, {run.failures:,} failed."]
    if unjudged := run.errors + run.ruled_out:
        words.append(f"Errors or the validity rule left {counted(unjudged, 'episode')} unjudged.")
    return words


def _unseen(done: Coverage) -> str:
    """An error counts as a failure that was not seen."""
    if not (valid := done.random_points - done.random_ruled_out):
        return "No valid random point was tried without one, so any share could fail unseen."
    high = Counts(valid).bounds(valid - done.random_survivors)[1]
    whole = "valid part of the ranges" if done.random_ruled_out else "ranges"
    return (
        f"After {counted(valid, 'random point')} with no disturbance, a failure in up to "
        f"{100 * high:.3g}% of the {whole} could have gone unseen (the top of a 95% interval)."
    )


def unjudged_in_words(interval: FailingInterval) -> list[str]:
    """Where it does not fail in this way, and yet was not seen to be safe."""
    words = []
    for why, stretches in interval.unjudged.items():
        phrases = [
            each if isinstance(each, str) else _span(interval, *each)
            for each in stretches[:_MOST_SPANS]
        ]
        if len(stretches) > _MOST_SPANS:
            phrases.append(f"one of {len(stretches) - _MOST_SPANS} more")
        words.append(f"Where {interval.parameter} is {listed(phrases, ' or ')}, {_UNJUDGED[why]}.")
    return words


def interval_in_words(interval: FailingInterval) -> str:
    """As in "from 51.8 km/h up". It never reaches beyond the values that failed."""
    if interval.categories:
        return listed(interval.categories, " or ")
    spans = [[interval.low, interval.high], *interval.others]
    phrases = [_span(interval, *each) for each in sorted(spans[:_MOST_SPANS])]
    if len(spans) > _MOST_SPANS:
        phrases.append(f"in {len(spans) - _MOST_SPANS} more stretches")
    return ", or ".join(phrases)  # "up to 2 or 4" would take in 3


def _span(interval: FailingInterval, low: float, high: float) -> str:
    unit = f" {interval.unit}".rstrip()
    if low == high:
        return f"{low:.12g}{unit}"
    # Inwards, and with enough digits to lose little of the stretch.
    for digits in _DIGITS:
        first, last = rounded(low, digits, ROUND_CEILING), rounded(high, digits, ROUND_FLOOR)
        if last - first >= 0.95 * (high - low):
            break
    is_lowest, is_highest = low == interval.tested_low, high == interval.tested_high
    if interval.is_range and is_lowest != is_highest:
        return f"up to {last:.15g}{unit}" if is_lowest else f"from {first:.15g}{unit} up"
    if interval.is_range or not (is_lowest or is_highest):
        return f"from {first:.15g} to {last:.15g}{unit}"
    if is_lowest and is_highest:
        return f"from {first:.15g} to {last:.15g}{unit}, which is all that was tested"
    if is_highest:
        return f"from {first:.15g}{unit} up, as far as the {last:.15g} that was tested"
    return f"up to {last:.15g}{unit}, from as low as the {first:.15g} that was tested"


def rounded(value: float, digits: int, way: str) -> float:
    exact = Decimal(f"{value:.13g}")
    return float(exact.quantize(Decimal(1).scaleb(exact.adjusted() + 1 - digits), way))
