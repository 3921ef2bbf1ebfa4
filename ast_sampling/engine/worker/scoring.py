"""Slices simulated episodes at their failure index and rewrites their rewards."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

import numpy as np

from ...core.arrays import Array, Bools, Floats, Ints, Tree, concatenate_trees, map_tree, step_mask
from ...core.episodes import Episodes
from ...core.errors import InvalidResult
from ...core.faults import Fault, or_fault
from ...core.paths import Paths
from ...core.reader import read_distance
from ...core.reward import ASTReward, WeightedSum, guide_of, parts_of
from ...core.rows import EVERY_ROW, guarded
from ...core.severity import IMPACT_SPEED, impact_speeds
from ...core.signals import Signals, finer_signals, flat_signals
from ...core.simulated import Simulated
from ...core.simulator import override_depth
from ...core.space import Space
from ...policies.base import Inputs, observe
from ..blame import episode_error
from ..jobs import BatchSettings, Piece
from ..selection import rows_to_send

_NOT_FINITE = "a reward is NaN or infinite"


def score(
    space: Space,
    reward: ASTReward,
    inputs: Inputs,
    simulated: Simulated,
    first: int,
    settings: BatchSettings,
    signals: Signals | None = None,
) -> Piece:
    """The finished piece for episodes numbered from `first`."""
    surprises, norms = space.measure(inputs.initial_states, inputs.actions)
    info = _framework_info(space, inputs, simulated, surprises, settings.distance_scale)
    if not space.disturbance.has_density:
        info["log_likelihood"] = _reported_log_likelihoods(space, inputs, simulated)
    rewards = _rewards(reward, inputs.actions, simulated, info)

    mask = step_mask(simulated.lengths, space.horizon)
    surprise, log_likelihood, total, norm = _sums(
        mask, surprises, info["log_likelihood"], rewards, norms
    )
    if (is_odd := ~np.isfinite(surprise)).any():
        steps_are_finite = np.isfinite(inputs.actions).all(axis=2) | ~mask
        is_finite = steps_are_finite.all(axis=1) & np.isfinite(inputs.initial_states).all(axis=1)
        simulated.reject(is_odd & ~is_finite, "the law gave an input that is NaN or infinite")
    simulated.reject(~(total < np.inf), _NOT_FINITE)
    errored = np.zeros(len(simulated), bool)
    errored[list(simulated.faults)] = True
    measures = {
        "distances": simulated.distances,
        "surprises": surprise,
        "log_likelihoods": log_likelihood,
        "returns": total,
        "norms": norm,
    }
    failure_indices = np.where(errored, -1, simulated.failure_indices)
    episodes = Episodes(
        first + np.arange(len(simulated)),
        np.where(errored, 0, simulated.lengths),
        failure_indices,
        **{name: np.where(errored, np.nan, measure) for name, measure in measures.items()},
        ruled_out=simulated.ruled_out & ~errored,
        features=_features(reward, inputs.actions, simulated, info),
        impact_speeds=_impact_speeds(simulated, signals or Signals(), failure_indices),
        violated=_violated(simulated, failure_indices),
    )
    rows = rows_to_send(space, episodes, inputs, settings.keep)
    errors = {
        first + row: episode_error(fault, inputs.initial_states[row], inputs.actions[row])
        for row, fault in sorted(simulated.faults.items())
    }
    traces = map_tree(lambda signal: signal[rows], simulated.traces)
    sent, is_kept = inputs[rows], step_mask(episodes.lengths[rows], space.horizon)
    padded = {"actions": sent.actions, "rewards": rewards[rows], "env_infos": traces}
    steps = _sliced(padded | {"agent_infos": sent.agent_infos}, is_kept)
    if settings.keep is None:  # the best failures go to the archive, which has no use for these
        steps = {"observations": _observations(space, sent, steps["actions"], is_kept)} | steps
    paths = Paths(episodes[rows], sent.initial_states, steps, errors)
    history = _history_steps(inputs, simulated, episodes.lengths) if settings.sends_steps else None
    return Piece(episodes, paths, inputs.initial_states, history, simulated.rows)


def _sums(mask: Bools, *series: Floats) -> list[Floats]:
    """Of each of `series`, (n, horizon), over the kept steps."""
    kept = series if mask.all() else (np.where(mask, each, 0.0) for each in series)
    with np.errstate(invalid="ignore"):
        # Rows that are laid out alike are summed in one order, and so round alike.
        return [np.ascontiguousarray(each).sum(axis=1) for each in kept]


def _impact_speeds(simulated: Simulated, signals: Signals, failure_indices: Ints) -> Floats:
    traces, own = simulated.traces, simulated.infos.get(IMPACT_SPEED, ())
    if IMPACT_SPEED not in traces and np.shape(own) == (len(simulated),):  # told at the end
        shape = len(simulated), simulated.horizon
        traces = {IMPACT_SPEED: np.broadcast_to(np.asarray(own)[:, None], shape)}
    return impact_speeds(traces, signals, failure_indices)


def _violated(simulated: Simulated, failure_indices: Ints) -> Bools:
    flags = simulated.traces.get("violated")
    if not isinstance(flags, dict) or not flags:
        return np.empty((len(simulated), 0), bool)
    rows = np.arange(len(simulated))
    at_failure = [flags[name][rows, failure_indices] > 0 for name in sorted(flags)]
    return np.column_stack(at_failure) & (failure_indices >= 0)[:, None]


def _history_steps(inputs: Inputs, simulated: Simulated, lengths: Ints) -> list[Tree]:
    """Each episode's as it would be alone, since no other may change what is stored of it."""
    if simulated.is_uniform:
        padded = {"actions": inputs.actions, "trace": simulated.traces}
        return [_sliced(padded, step_mask(lengths, simulated.horizon))] if lengths.any() else []
    return [
        {
            "actions": inputs.actions[row, :length].copy(),
            "trace": concatenate_trees([simulated.trace_of(row)], [length]),
        }
        for row, length in enumerate(lengths.tolist())
        if length
    ]


def score_step(
    space: Space,
    reward: ASTReward,
    initial_state: Floats,
    actions: Floats,
    step_info: Mapping[str, Any],
    settings: BatchSettings,
) -> float:
    """The reward for the last of `actions`, in an episode that goes on.

    The parts that need the whole trace must wait for its end, and count as 0 here.
    """
    step = len(actions) - 1
    surprises = space.measure(initial_state[None], actions[None])[0]
    surprise = float(surprises[0, -1])
    log_likelihood = float(
        space.log_likelihoods(initial_state[None], actions[None], surprises)[0, -1]
    )
    if not space.disturbance.has_density:
        log_likelihood = step_info.get("log_probability", 0.0)
    distance = float(np.nan_to_num(read_distance(step_info.get("distance")), posinf=np.inf))
    info = dict(step_info) | {
        "is_goal": False,
        "is_terminal": False,
        "step": step,
        "horizon": space.horizon,
        "surprise": surprise,
        "log_likelihood": log_likelihood,
        "distance": distance,
        "scaled_distance": distance / settings.distance_scale,
    }
    total = sum(
        weight * _as_number(part.give_reward(actions[-1].copy(), info=dict(info)))
        for weight, part in parts_of(reward)
        if not part.needs_signals
    )
    if not total < np.inf:
        raise InvalidResult(_NOT_FINITE)
    return total


def _framework_info(
    space: Space, inputs: Inputs, simulated: Simulated, surprises: Floats, scale: float
) -> Tree:
    """The entries that the framework sets, each (n, horizon)."""
    steps = np.arange(space.horizon)
    distances = np.where(np.isnan(simulated.distances), 0.0, simulated.distances)[:, None]
    info = {
        "is_goal": steps == simulated.failure_indices[:, None],
        "is_terminal": steps == simulated.lengths[:, None] - 1,
        "step": steps,
        "horizon": np.array(space.horizon),
        "surprise": surprises,
        "log_likelihood": space.log_likelihoods(inputs.initial_states, inputs.actions, surprises),
        "distance": distances,
        "scaled_distance": distances / scale,
    }
    shape = surprises.shape
    return {
        name: _read_only(each) if each.shape == shape else np.broadcast_to(each, shape)
        for name, each in info.items()
    }


def _reported_log_likelihoods(space: Space, inputs: Inputs, simulated: Simulated) -> Floats:
    """(n, horizon), from a simulator that draws its own disturbances."""
    shape = inputs.actions.shape[:2]
    reported = simulated.traces.get("log_probability", ())
    if np.shape(reported) != shape:
        message = "with Seeds, the trace must hold 'log_probability', one number a step"
        simulated.reject(np.ones(len(simulated), bool), message)
        return np.zeros(shape)
    log_likelihoods = np.array(reported, float)
    log_likelihoods[:, :1] += space.initial.log_likelihood(inputs.initial_states[:, None])
    return log_likelihoods


def _rewards(reward: ASTReward, actions: Floats, simulated: Simulated, info: Tree) -> Floats:
    if isinstance(reward, WeightedSum):
        parts = [weight * _rewards(part, actions, simulated, info) for weight, part in reward.parts]
        return np.sum(parts, axis=0)
    if override_depth(reward, "give_rewards") <= override_depth(reward, "give_reward"):
        return _rewards_at_once(reward, actions, simulated, info)
    return _rewards_step_by_step(reward, actions, simulated, info)


def _features(reward: ASTReward, actions: Floats, simulated: Simulated, info: Tree) -> Floats:
    if (weighted := guide_of(reward)) is None or simulated.has_only_faults:
        return np.empty((len(actions), 0))
    guide = weighted[1]
    features = guide.features(_read_only(actions), _info_at_once(guide, simulated, info))
    if np.ndim(features) != 2 or len(features) != len(actions):
        raise InvalidResult(f"features must return one row an episode, not {np.shape(features)}")
    return np.asarray(features, np.float64)


def _info_at_once(reward: ASTReward, simulated: Simulated, info: Tree) -> Tree:
    def at_every_step(values: Array) -> Array:
        return np.broadcast_to(values[:, None], info["step"].shape + values.shape[1:])

    known = map_tree(at_every_step, simulated.final_info())
    stepwise = simulated.traces if reward.needs_step_info else {}
    own = {name: values for name, values in info.items() if name != "distance"}
    complaints = simulated.complaints(*range(len(simulated)))
    if reward.needs_signals:
        own["signals"] = guarded(flat_signals(simulated.traces, leading_axes=2), complaints)
        own[EVERY_ROW] = finer_signals(simulated.traces, leading_axes=2)
    hidden = simulated.infos.keys() | info.keys()
    return guarded(known | info | stepwise | own, _without(complaints, hidden))


def _without(complaints: Mapping[str, str], hidden: Collection[str]) -> dict[str, str]:
    """The info's own entries go before the trace's."""
    return {name: why for name, why in complaints.items() if name.partition(".")[0] not in hidden}


def _rewards_at_once(
    reward: ASTReward, actions: Floats, simulated: Simulated, info: Tree
) -> Floats:
    shape = actions.shape[:2]
    if simulated.has_only_faults:  # the simulator's info is missing
        return np.zeros(shape)
    rewards = reward.give_rewards(_read_only(actions), _info_at_once(reward, simulated, info))
    if np.shape(rewards) != shape:
        raise InvalidResult(f"give_rewards must return shape {shape}, not {np.shape(rewards)}")
    return np.asarray(rewards, np.float64)


def _rewards_step_by_step(
    reward: ASTReward, actions: Floats, simulated: Simulated, info: Tree
) -> Floats:
    rewards = np.zeros(actions.shape[:2])
    final = simulated.final_info()

    def give(row: int) -> None:
        record = simulated.records[row] if simulated.records else None
        known = map_tree(lambda values: values[row], final) | dict(record.info if record else {})
        complaints = _without(simulated.complaints(row), [*info, *(record.info if record else ())])
        columns = [values[row, : simulated.lengths[row]].tolist() for values in info.values()]
        for step, (action, *values) in enumerate(zip(actions[row].copy(), *columns, strict=False)):
            own = dict(zip(info, values, strict=True))
            if reward.needs_step_info and record and record.step_infos:
                known = dict(record.step_infos[step])
                own["distance"] = known.get("distance", own["distance"])
            given = guarded(known | own, complaints)
            rewards[row, step] = _as_number(reward.give_reward(action, info=given))

    for row in range(len(simulated)):
        if row not in simulated.faults and isinstance(fault := or_fault(partial(give, row)), Fault):
            simulated.faults[row] = fault
    return rewards


def _as_number(value: Any) -> float:
    if isinstance(value, float):
        return value
    array = np.asarray(value)
    if array.size != 1 or array.dtype.kind not in "biuf":
        raise InvalidResult(f"give_reward must return one number, not {value!r:.80}")
    return float(array.item())


def _read_only(array: Array) -> Array:
    view = array.view()
    view.flags.writeable = False
    return view


def _observations(space: Space, inputs: Inputs, actions: Floats, mask: Bools) -> Floats:
    """What the policy saw before each of `actions`, which are those of the kept steps."""
    rows, steps = np.divmod(np.flatnonzero(mask), space.horizon)
    previous = np.roll(actions, 1, axis=0)
    previous[steps == 0] = space.disturbance.mode
    observed = None if inputs.observed is None else inputs.observed[mask]
    return observe(space, steps, inputs.initial_states.take(rows, 0), previous, observed)


def _sliced(padded: Tree, mask: Bools) -> Tree:
    """(n, horizon, ...) as (kept steps, ...)."""
    places = np.flatnonzero(mask)  # several times faster to take than a mask
    return map_tree(
        lambda each: each.reshape(mask.size, *each.shape[2:]).take(places, axis=0), padded
    )
