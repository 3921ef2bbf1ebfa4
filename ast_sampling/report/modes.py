"""What the report shows of one mode of failure: its charts and its animation."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Array, Floats, Tree
from ..results.causes import standing
from ..results.channels import Channel
from ..results.explanation import Explanation, Mode, group_failures
from ..results.incident import Incident
from ..results.ranges import has_ranges, is_inside_ranges, ranges_of
from ..results.result import Result
from ..results.run_data import Failure, departures
from .charts import Chart, Line
from .scene import Scene, frame_steps, scene_of
from .surprise_scale import Unlikeliness, unlikeliness_of
from .traces import every_row_of, trace_length

_MOST_SIGNALS, _MOST_CHANNELS, _MOST_RANGES = 9, 6, 20
_FLAGS = ("violated", "ruled_out")  # the framework's own, which the text covers
_SCENARIO_FLAGS = ("avoidable", "reference_applies", "off_road", "impact_speed")  # likewise
_MARGINS = ("distance", "robustness")  # these say how near failing it is, so they come first
_AFTERMATH = 1.25  # the undisturbed episode is drawn a little beyond the failure
_SHORTEST_PLAY, _LONGEST_PLAY = 2, 20  # seconds


@dataclass(frozen=True)
class ModeView:
    """`failure` stands for the mode, and `members` counts its kept failures."""

    result: Result
    failure: Failure
    members: int
    explained: Mode | None = None

    @cached_property
    def incident(self) -> Incident:
        return Incident(self.failure, self.result)

    def unlikeliness(self) -> Unlikeliness:
        return unlikeliness_of(self.failure, self.result)

    @property
    def calm(self) -> str:
        """What to call the episode that the failure is set beside."""
        return "middle of the ranges" if has_ranges(self.result.problem) else "undisturbed"

    @cached_property
    def episodes(self) -> dict[str, Failure]:
        """The failures to draw, by style. The last is drawn on top."""
        mode = self.explained
        if mode is None or np.array_equal(mode.simplified.actions, self.failure.actions):
            return {"failure": self.failure}
        return {"simplified": mode.simplified, "failure": self.failure}

    @cached_property
    def steps(self) -> int:
        """How many steps the charts span."""
        longest = max(len(each.actions) for each in self.episodes.values())
        return min(math.ceil(_AFTERMATH * longest), self.result.problem["horizon"])

    @cached_property
    def signals(self) -> dict[str, list[Line]]:
        """Each signal's lines. Of too many, those that depart most from undisturbed come first."""
        traces = {"undisturbed": self.result.undisturbed_trace}
        traces |= {style: each.trace for style, each in self.episodes.items()}
        spans = {style: min(trace_length(trace), self.steps) for style, trace in traces.items()}
        columns = {style: every_row_of(trace, spans[style]) for style, trace in traces.items()}
        own, calm = columns["failure"], columns["undisturbed"]
        flags = _FLAGS + _SCENARIO_FLAGS * all(name in own for name in _SCENARIO_FLAGS)
        names = [name for name in own if name.partition(".")[0] not in flags]
        if len(names) > _MOST_SIGNALS:
            names.sort(key=lambda name: -_departure(own[name], calm.get(name)))
        names.sort(key=lambda name: name.partition(".")[0] not in _MARGINS)
        return {
            name: [
                self._line(style, _row_times(len(each[name]), spans[style]), each[name])
                for style, each in columns.items()
                if name in each
            ]
            for name in names
        }

    def signal_charts(self) -> list[Chart]:
        shown = list(self.signals.items())[:_MOST_SIGNALS]
        return [self._chart(name, self.result.signals.unit_of(name), each) for name, each in shown]

    @cached_property
    def disturbed(self) -> list[int]:
        """The channels that are disturbed at all, the most first."""
        actions = np.concatenate([each.actions for each in self.episodes.values()])
        return _disturbed(actions, self.result.problem["disturbance"])

    def disturbance_charts(self) -> list[Chart]:
        law = self.result.problem["disturbance"]
        charts = []
        for channel in self.disturbed[:_MOST_CHANNELS]:
            mode, spread = law["mode"][channel], law["scale"][channel]
            lines = [self._line("undisturbed", np.array([0, self.steps]), np.full(2, mode), True)]
            for style, each in self.episodes.items():
                held = np.append(each.actions[:, channel], each.actions[-1, channel])
                lines.append(self._line(style, np.arange(len(held)), held, True))
            band = mode - spread, mode + spread
            levels = Channel(law, channel).levels
            title, unit = law["names"][channel], law["units"][channel]
            chart = self._chart(title, unit, lines, None if levels else band)
            charts.append(replace(chart, levels={at: it for at, it in levels.items() if it}))
        return charts

    def cause(self) -> str:
        """In a sentence, or if it is not known, the channels that are disturbed most."""
        if self.explained is not None:
            return self.explained.sentence
        names = self.result.problem["disturbance"]["names"]
        most = [*(names[i] for i in self.disturbed[:3]), *list(self.initial_state())[:3]]
        return ", ".join(most) or "none"

    def standing(self) -> str:
        """Where a problem has ranges, what to say in place of a surprise. Otherwise empty."""
        return standing(self.failure, self.result)

    @property
    def is_inside_ranges(self) -> bool:
        return is_inside_ranges(self.failure, self.result.problem)

    def initial_state(self) -> dict[str, str]:
        """The searched values that differ most from the undisturbed ones, and those of ranges."""
        law, state = self.result.problem["initial_state"], self.failure.initial_state
        facts, ranges = {}, [each.column for each in ranges_of(law)][:_MOST_RANGES]
        others = [each for each in _disturbed(state[None], law) if each not in ranges]
        for column in others[:_MOST_CHANNELS] + ranges:
            channel = Channel(law, column)
            value, rest = (channel.value(each[column], 4) for each in (state, law["mode"]))
            facts[channel.name] = value if column in ranges else f"{value} (undisturbed: {rest})"
        return facts

    def scene(self, is_close_up: bool = False) -> Scene | None:
        incident, traces = self.incident, (self.failure.trace, self.result.undisturbed_trace)
        scene = scene_of(incident.signals, *traces, incident.steps, incident.contact, is_close_up)
        return scene and replace(scene, is_of_defaults=incident.own_signals is None)

    def frames(self, scene: Scene | None) -> dict[str, Any]:
        """For the script: each frame's label and time on the charts, and the time to play all."""
        length, has_clock = len(self.failure.actions), self.result.signals.time_step is not None
        steps = frame_steps(length) if scene is None else scene.steps
        # The charts have no value between two steps.
        times = self._time(np.ceil(steps) + 1)
        labels = [f"{time:g} s" if has_clock else f"step {time:g}" for time in times[:-1]]
        seconds = times[-1] if has_clock else len(times) / 10
        return {
            "labels": [*labels, self.incident.moment],
            "times": [float(f"{time:.6g}") for time in times],
            "seconds": float(np.clip(seconds, _SHORTEST_PLAY, _LONGEST_PLAY)),
            "calm": self.calm,
        }

    def _time(self, steps: Any) -> Any:
        return steps * (self.result.signals.time_step or 1)

    def _line(self, style: str, steps: Array, values: Floats, is_held: bool = False) -> Line:
        name = {"failure": "", "undisturbed": self.calm.split()[0]}.get(style, style)
        return Line(style, self._time(steps), values, is_held, name)

    def _chart(
        self, title: str, unit: str, lines: list[Line], band: tuple[float, float] | None = None
    ) -> Chart:
        label = "step" if self.result.signals.time_step is None else "time, s"
        failed = self._time(len(self.failure.actions))
        return Chart(title, unit, label, self._time(self.steps), lines, band, failed)


def modes_of(result: Result, explanation: Explanation | None) -> list[ModeView]:
    """The explanation's modes. Without any, the kept failures are grouped as they are.

    The first always shows the run's best failure, even if that is in no explained mode.
    """
    if explanation is not None and explanation.modes and (best := result.best):
        views = [ModeView(result, m.failure, len(m.members), m) for m in explanation.shown_modes]
        is_shown = best.episode in explanation.shown_modes[0].members
        return views if is_shown else [ModeView(result, best, 1), *views]
    groups = group_failures(result.best_failures, result.problem)
    return [ModeView(result, members[0], len(members)) for members in groups]


def _row_times(rows: int, steps: int) -> Floats:
    """In steps."""
    return (np.arange(rows) + 1) * steps / max(rows, 1)


def _disturbed(values: Floats, law: Tree) -> list[int]:
    sizes = (departures(values, law) ** 2).sum(axis=0)
    return np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()


def _departure(values: Floats, calm: Floats | None) -> float:
    """The widest gap between two signals as a share of their range, or 0 if there is no telling."""
    if calm is None:
        return 0.0
    both = np.concatenate([values, calm])
    with np.errstate(all="ignore"):
        gap = np.fmax.reduce(np.abs(values[: len(calm)] - calm[: len(values)]), initial=0)
        return float(np.nan_to_num(gap / np.ptp(both[~np.isnan(both)]))) if gap else 0.0
