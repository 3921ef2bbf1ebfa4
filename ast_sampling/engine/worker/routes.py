"""The ways to replay given actions through a simulator. All give equal results.

A simulator always gets copies, so what is stored and scored is what it was handed.
"""

import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...core.arrays import Floats, Ints
from ...core.errors import InputError, InvalidResult
from ...core.reader import Record, read_info, read_record
from ...core.reward import ASTReward
from ...core.simulator import ROUTES, ASTSimulator, routes_of
from ...core.stepwise import StepwiseEpisode
from ...policies.base import Inputs
from ...workers.pool import Fault
from ..blame import Watch
from .simulated import Simulated

_MOST_SNAPSHOTS = 256


class Snapshots:
    """One worker's recent snapshots, by the inputs that led to them.

    They save time and nothing else: an episode has the same result and the same cost in steps
    whether or not a worker happens to hold its prefix.
    """

    def __init__(self) -> None:
        self._saved: OrderedDict[bytes, tuple[Any, StepwiseEpisode]] = OrderedDict()

    def play(
        self, simulator: ASTSimulator, initial_state: Floats, actions: Floats, branch_step: int
    ) -> Record:
        """Run an episode whose first `branch_step` actions are likely to be used again."""

        def key(steps: int) -> bytes:
            return initial_state.tobytes() + actions[:steps].tobytes()

        if known := next((n for n in range(branch_step, 0, -1) if key(n) in self._saved), 0):
            self._saved.move_to_end(key(known))
            state, prefix = self._saved[key(known)]
            simulator.restore_state(state)
            episode = prefix.branch()
        else:
            episode = StepwiseEpisode(simulator, initial_state, len(actions))
        while len(episode) < branch_step and not episode.done:
            episode.step(actions[len(episode)])
        if known < branch_step and not episode.done:
            self._saved[key(branch_step)] = simulator.clone_state(), episode.branch()
            if len(self._saved) > _MOST_SNAPSHOTS:
                self._saved.popitem(last=False)
        return episode.play(actions)


# A worker reports back after this long, so that a failure reaches the disk without delay.
REPORT_SECONDS = 1.0


def choose_route(simulator: ASTSimulator, reward: ASTReward, wanted: str | None) -> str:
    """The route to take: `wanted` if that is given and possible, or else the fastest."""
    routes, need = routes_of(simulator), f"the {wanted} route needs"
    if reward.needs_step_info:
        need = f"{type(reward).__name__} needs the simulator's info at every step, and so"
        if wanted not in (None, "stepwise"):
            raise InputError(f"{need} the stepwise route, not {wanted!r}")
        wanted = "stepwise"
    if wanted is None:
        return routes[0]
    if wanted == "episode" and wanted not in routes and "stepwise" in routes:
        return "stepwise"  # which is what the derived `simulate` does
    if wanted not in routes:
        methods = ", ".join(ROUTES[wanted])
        raise InputError(f"{need} {type(simulator).__name__} to define {methods}")
    return wanted


@dataclass(frozen=True)
class Replayer:
    simulator: ASTSimulator
    reward: ASTReward
    watch: Watch

    def run(self, route: str, inputs: Inputs) -> Simulated:
        """Simulate `inputs`. It may stop early, after an error or a long while."""
        count, horizon = inputs.actions.shape[:2]
        if route in ("episode", "stepwise"):
            simulate = self._whole if route == "episode" else self._stepwise
            return Simulated.of_records(until_report(self._each(simulate, inputs)), horizon)
        self.watch.all(inputs)
        initial_states, actions = inputs.initial_states.copy(), inputs.actions.copy()
        if route == "batch":
            result = self.simulator.simulate_batch(actions, initial_states)
            return Simulated.of_arrays(result, count, horizon)
        paths = [{"initial_state": initial_states[i], "actions": actions[i]} for i in range(count)]
        returned = self.simulator.batch_simulate_paths(paths, self.reward)
        paths = paths if returned is None else list(returned)
        if len(paths) != count:
            raise InvalidResult(f"batch_simulate_paths gave {len(paths)} paths for {count}")
        outcomes = [or_fault(partial(_read_path, path, horizon)) for path in paths]
        return Simulated.of_records(outcomes, horizon)

    def branch(self, inputs: Inputs, branch_steps: Ints, snapshots: Snapshots) -> Simulated:
        """As the stepwise route, but from a snapshot wherever there is one."""
        episodes = self._each(
            partial(snapshots.play, self.simulator), inputs, branch_steps.tolist()
        )
        return Simulated.of_records(until_report(episodes), inputs.actions.shape[1])

    def _each(
        self, simulate: Callable[..., Record], inputs: Inputs, *more: Iterable[Any]
    ) -> Iterator[list[Record | Fault]]:
        episodes = zip(inputs.initial_states, inputs.actions, *more, strict=True)
        for row, arguments in enumerate(episodes):
            self.watch.one(row, *arguments[:2])
            yield [or_fault(partial(simulate, *arguments))]

    def _whole(self, initial_state: Floats, actions: Floats) -> Record:
        result: Any = self.simulator.simulate(actions.copy(), initial_state.copy())
        if not isinstance(result, tuple | list) or len(result) != 2:
            raise InvalidResult(f"simulate must return (failure index, trace), not {result!r:.80}")
        return read_record(result[0], result[1], self.simulator.get_reward_info(), len(actions))

    def _stepwise(self, initial_state: Floats, actions: Floats) -> Record:
        return StepwiseEpisode(self.simulator, initial_state, len(actions)).play(actions)


def _read_path(path: Mapping[str, Any], horizon: int) -> Record:
    if "failure_index" not in path:
        raise InvalidResult("batch_simulate_paths must set each path's 'failure_index'")
    info = read_info(path.get("info"))
    if "distance" in path:
        info["distance"] = path["distance"]
    return read_record(path["failure_index"], path.get("trace"), info, horizon)


def or_fault(call: Callable[[], Any]) -> Any:
    """What user code returns, or the `Fault` that it raises."""
    try:
        return call()
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # sys.exit and cancelled tasks too
        return Fault.of(error)


def until_report(groups: Iterable[list[Record | Fault]]) -> list[Record | Fault]:
    """Run groups of episodes until it is time to report, or an error has spoilt the simulator."""
    outcomes: list[Record | Fault] = []
    deadline = time.monotonic() + REPORT_SECONDS
    for group in groups:
        outcomes += group
        if any(isinstance(outcome, Fault) for outcome in group) or time.monotonic() > deadline:
            break
    return outcomes
