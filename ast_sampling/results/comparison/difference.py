"""What became of each scenario, by its searches and its frequency together."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ...analysis.draws import TAIL
from ...analysis.rises import Method
from ...problems.changes import differences, has_other_rules
from ..estimate import Interval
from ..store import strict
from ..verdict import Outcome, exit_status_of
from .frequency import Trend, compare_frequencies, has_frequency, narrowed
from .likeliest import Searched, compare_searches
from .places import has_places, is_decided_by_parameters, new_place
from .regions import Region, has_moved, worse_regions
from .sides import Change, Side, refuse_other_measures

TOLERANCE = 0.2
_OUTCOMES: dict[Change, Outcome] = {"new": "failed", "likelier": "failed", "unknown": "error"}
_MANY_DRAWS = 8
_WORST_FIRST: tuple[Change, ...] = ("likelier", "new", "unknown", "better", "same")

OTHER_RULES = "What counts as a failure has changed, so this may say nothing of the system."


@dataclass(frozen=True)
class Difference:
    """What became of one scenario. The surprises are those of its searches' likeliest failures.

    Attributes:
        old_frequency, new_frequency: How often it fails, if that side can tell.
        test: How those were compared: by "paired" or "unpaired" draws, or by their "intervals".
        p_value: That of a rise, if draws decided.
        largest_rise: The upper end of a 95% interval for the new frequency less the old.
        regions: Where it got worse, between two maps.
    """

    scenario: str
    change: Change
    old_surprise: float | None
    new_surprise: float | None
    notes: list[str]
    old_frequency: Interval | None = None
    new_frequency: Interval | None = None
    test: Method | None = None
    p_value: float | None = None
    largest_rise: float | None = None
    regions: list[Region] = field(default_factory=list)


@dataclass(frozen=True)
class Comparison:
    """`str(comparison)` says it in plain words."""

    scenarios: list[Difference]

    @property
    def exit_status(self) -> int:
        return exit_status_of(_OUTCOMES.get(each.change, "passed") for each in self.scenarios)

    def __bool__(self) -> bool:
        return self.exit_status == 0

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        scenarios = [asdict(each) for each in self.scenarios]
        return strict({"worse": self.exit_status == 1, "scenarios": scenarios})

    def __str__(self) -> str:
        lines = []
        for each in self.scenarios:
            lines.append(f"{each.scenario}: {each.change}")
            lines += [f"  {note}" for note in each.notes]
        verdict = {
            0: "No worse: no failure is new or likelier.",
            1: "WORSE: a failure is new or likelier.",
            3: "UNKNOWN: errors, or too little testing, may hide a failure.",
        }[self.exit_status]
        return "\n".join([*lines, "", verdict])


def compare_scenarios(old: dict[str, Side], new: dict[str, Side], tolerance: float) -> Comparison:
    # The scenarios share one chance of a false alarm, or a large campaign would always raise one.
    tested = sum(has_frequency(old[name]) and has_frequency(new[name]) for name in old.keys() & new)
    level = TAIL / max(tested, 1)
    return Comparison(
        [
            _difference(name, old.get(name, Side()), new[name], tolerance, level)
            if name in new
            else _dropped(name, old[name])
            for name in new | old
        ]
    )


def _dropped(name: str, old: Side) -> Difference:
    before = replace(old, counts_flukes=False).likeliest
    note = "It is not in the new campaign, so nothing is known of it."
    return Difference(name, "dropped", before.surprise if before else None, None, [note])


def _difference(name: str, old: Side, new: Side, tolerance: float, level: float) -> Difference:
    changes, trend, regions = [], Trend("unknown", None, None), []
    if has_both := bool(old.runs and new.runs):
        then, now = old.runs[0], new.runs[0]
        refuse_other_measures(name, then, now)
        changes = differences(then.problem, now.problem, then.loaded, now.loaded)
        trend = compare_frequencies(old, new, tolerance, level)
    if has_searches := all(side.searches or not side.runs for side in (old, new)):
        searched = compare_searches(old, new, tolerance, changes)
    else:
        surprises = (replace(old, counts_flukes=False).likeliest, new.likeliest)
        searched = Searched("same", *surprises, [], is_blind=has_both)
    found, notes = [searched.change], list(searched.notes)

    doubts = [f"In the old, {each}" for each in old.doubts]
    doubts += [f"In the new, {each}" for each in new.doubts]
    # Where nothing has failed, the run's own verdict says how many errors are too many.
    doubts += trend.doubts if old.has_failed or new.has_failed else []
    # Where searches can show a change, draws only add to them. Estimates were asked for.
    if searched.is_blind or (old.estimates and new.estimates and new.has_failed):
        if searched.is_blind and (old.searches or new.searches):
            reason = (
                "Surprise cannot fall from there" if has_searches else "Surprise needs two searches"
            )
            notes.append(f"{reason}, so only the frequency can show a change.")
        found.append(trend.change)
        doubts += [trend.lack] * (trend.change == "unknown") + list(narrowed(old, new))
    else:
        found += [trend.change] * (trend.change != "unknown")
    notes += trend.notes

    # Plain sampling can miss a failure by chance. Searches and maps look for one.
    was_sought = bool(old.searches or old.maps or not old.runs)
    if new.has_failed and not old.has_failed and (was_sought or trend.change == "likelier"):
        notes += ["It fails, and nothing failed before."] * (searched.change != "new")
        found = ["new"]
    if old.maps and new.maps:
        regions = worse_regions(old.maps[0], new.maps[0])
        found += ["new"] * has_moved(old.maps[0], new.maps[0], regions, level / 10)
    if old.has_failed and new.has_failed and not {"new", "likelier"} & set(found):
        change, remarks = _by_place(old, new, trend, changes, level / 10)
        found += [change] * (change != "same")
        notes += remarks

    change = min(found + ["unknown"] * bool(doubts), key=_WORST_FIRST.index)
    regions = regions if change in ("new", "likelier") else []  # else they are the models' noise
    notes += [*map(str, regions), *doubts, *_warnings(old, new)]
    notes += [f"Changed: {line}" for line in changes]
    if has_both and has_other_rules(then.problem, now.problem):
        notes.insert(0, OTHER_RULES)
    before, after, test = searched.before, searched.after, trend.test
    return Difference(
        name,
        change,
        before.surprise if before else None,
        after.surprise if after else None,
        notes,
        trend.before,
        trend.after,
        test.method if test else None,
        test.p_value if test else None,
        test.most if test else None,
        regions,
    )


def _by_place(
    old: Side, new: Side, trend: Trend, changes: list[str], level: float
) -> tuple[Change, list[str]]:
    if place := new_place(old, new, level):
        if place.is_proven:
            return "new", [place.words]
        remark = "The old side ran too few episodes there to show that it was safe."
        # A map looks everywhere for regions, while draws meet a small one only by chance.
        if new.maps and changes:
            return "unknown", [place.words, f"{remark} Map the old system with more episodes."]
        return "same", [place.words, remark]
    test = trend.test
    if test and test.worse > test.pairs * test.after / 2 and test.worse >= _MANY_DRAWS:
        sides = old, new
        if all(map(is_decided_by_parameters, sides)) and not all(map(has_places, sides)):
            return "unknown", [
                "Most of the draws that fail did not before, and a side has not kept where they "
                "lay. Run it again, and keep a history of the solver random."
            ]
    return "same", []


def _warnings(old: Side, new: Side) -> dict[str, None]:
    return {
        f"The {age} estimate warns: {warning}": None
        for age, side in (("old", old), ("new", new))
        for estimate, _ in side.estimates
        for warning in estimate.warnings
    }
