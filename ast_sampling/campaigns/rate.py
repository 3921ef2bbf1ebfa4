"""A campaign's failures an hour: each scenario's probability times its exposure, summed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..core.wording import counted
from ..results.estimate import Estimate, Interval, judge_bound
from ..results.verdict import Doubt, Verdict

_MOST_NAMED = 5


@dataclass(frozen=True)
class Rate:
    """Failures an hour.

    Attributes:
        per_hour: Summed over `scenarios`, or None if there are none. Its ends are the sums of
            theirs, since scenarios with one seed share their random numbers and err together.
        plain_high: The upper bound that assumes nothing, beside the `assumption` of the other.
        left_out: Why each of the other scenarios is not in the sum.
        shares: The scenarios in the sum that have ranges.
    """

    per_hour: Interval | None
    plain_high: float
    assumption: str | None
    scenarios: dict[str, Interval]
    left_out: dict[str, str]
    shares: list[str]

    def judged(self, rate_below: float) -> Verdict:
        doubt = None
        if self.left_out:
            doubt = Doubt("error", "No verdict: the rate is not complete", self._omissions())
        return judge_bound(self.per_hour or Interval(0, 0, 0), rate_below, doubt, self.assumption)

    def sentences(self) -> list[str]:
        lines = []
        if self.per_hour is not None:
            over = counted(len(self.scenarios), "scenario")
            lines.append(f"Failures an hour, over {over}: {self.per_hour}.")
        if self.assumption:
            lines.append(
                f"The upper bound assumes {self.assumption}. "
                f"The one that assumes nothing is {self.plain_high:.3g}."
            )
        if self.shares:
            lines.append(f"It takes every value in a range as equally likely: {_few(self.shares)}.")
        return lines + [self._omissions()] * bool(self.left_out)

    def _omissions(self) -> str:
        reasons = [f"{name}, which {why}" for name, why in self.left_out.items()]
        return f"The rate leaves out {counted(len(reasons), 'scenario')}: {_few(reasons)}."


def _few(words: list[str]) -> str:
    more = [f"{len(words) - _MOST_NAMED:,} more"] * (len(words) > _MOST_NAMED)
    return "; ".join(words[:_MOST_NAMED] + more)


def summed_rate(
    estimates: Mapping[str, Sequence[Estimate | None]], exposures: Mapping[str, float | None]
) -> Rate:
    """Both are by scenario. One has an estimate for each seed, or None where its job gave none."""
    rates, left_out, plain_high, counted_in = {}, {}, 0.0, dict[str, list[Estimate]]()
    for name, given in estimates.items():
        sound = [each for each in given if each is not None and each.doubt is None]
        if (exposure := exposures[name]) is None:
            left_out[name] = "has no encounters_per_hour"
        elif exposure and len(sound) < len(given):
            left_out[name] = "has no estimate to rely on"
        else:
            figures = [each.interval for each in sound] if exposure else [Interval(0, 0, 0)]
            rates[name] = Interval.of_all(figures).times(exposure)
            plain_high += exposure * max((each.plain_high for each in sound), default=0)
            counted_in[name] = sound if exposure else []
    ends = ([getattr(each, end) for each in rates.values()] for end in ("value", "low", "high"))
    assumptions = (each.assumption for own in counted_in.values() for each in own)
    return Rate(
        Interval(*map(sum, ends)) if rates else None,
        plain_high,
        ", and ".join(dict.fromkeys(filter(None, assumptions))) or None,
        rates,
        left_out,
        [name for name, own in counted_in.items() if any(each.has_ranges for each in own)],
    )
