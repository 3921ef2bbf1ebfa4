"""Changes to a failure that need neither a distance nor a smooth boundary."""

import numpy as np

from ...core.arrays import Floats, Ints
from .boundary import cross
from .shapes import retimed
from .turns import Trial, Turn, cheapest, size

_GROUPS = 6

Block = tuple[Ints, int]
"""Some steps of one channel."""


async def shrink(turn: Turn, trial: Trial, tolerance: float) -> Trial:
    """Scale the failure down for as long as it fails."""
    hit, _ = await cross(turn, trial, turn.origin, tolerance)
    return cheapest(trial, hit)


async def deepen(turn: Turn, trial: Trial) -> Trial:
    """A failure like this one with some margin, if there is one."""
    tried = await turn.run(np.outer([1.15, 1.04], turn.kept(trial)))
    return next((each for each in tried if each.failed), trial)


async def prune(turn: Turn, trial: Trial) -> Trial:
    """Drop the channels that the failure does not need."""

    async def without(groups: list[Ints]) -> list[Trial]:
        points = np.tile(point, (len(groups), 1))
        for row, channels in zip(points, groups, strict=True):
            turn.steps(row)[:, channels] = 0
        return await turn.run(points) if groups else []

    while len(used := np.flatnonzero(turn.energies(point := turn.kept(trial)))) > 1:
        groups = np.array_split(turn.rng.permutation(used), min(len(used), _GROUPS))
        singly = await without(groups)
        spare = [groups[i] for i in np.argsort([each.cost for each in singly]) if singly[i].failed]
        unions = [np.concatenate(spare[:count]) for count in range(2, len(spare) + 1)]
        together = await without(unions)
        before, trial = trial, cheapest(trial, *singly, *together)
        if trial is before or len(used) <= _GROUPS:
            break
    return trial


async def retime(turn: Turn, trial: Trial) -> Trial:
    """Give the failure much more time, which often lets it be gentler."""
    horizon, radius = turn.space.horizon, size(turn.kept(trial))
    lengths = sorted({horizon, (trial.length + horizon + 1) // 2} - {trial.length})
    points = [
        retimed(turn, trial.point, trial.length, new, stretch)
        for new in lengths
        for stretch in (True, False)
    ]
    if not points:
        return trial
    tried = await turn.run([0.98 * radius / max(size(point), 1e-9) * point for point in points])
    found = cheapest(*tried)
    return cheapest(trial, await shrink(turn, found, 0.01)) if found.failed else trial


async def trim(turn: Turn, trial: Trial, blocks: int, bits: int) -> Trial:
    """Scale each block of time in each channel down as far as it goes, to `bits` of precision.

    This suits a failure that needs something at every step, such as a sensor that stays blind.
    """
    point = whole = turn.kept(trial)
    if len(parts := _parts(turn, point, trial.length, blocks)) < 2:
        return trial

    def part(row: int) -> Floats:
        return _only(turn, whole, parts[row])

    def cut_of(row: int) -> Floats:
        return removable[row] * part(row)

    removable, needed = np.zeros(len(parts)), np.full(len(parts), 2.0)
    # A small cut first, since near an optimum most blocks allow none. Then all of it, then halves.
    for fixed_share in [2.0**-bits, 1.0, *[None] * (bits - 1)] if bits else [1.0]:
        rows = np.flatnonzero((removable < 1) & (needed - removable > 2.0**-bits))
        if not len(rows):
            break
        shares = (
            (removable + needed)[rows] / 2
            if fixed_share is None
            else np.full(len(rows), fixed_share)
        )
        failed = np.zeros(0, bool)
        for chunk in turn.chunks(
            point - share * part(row) for row, share in zip(rows.tolist(), shares, strict=True)
        ):
            tried = await turn.run(chunk)
            failed = np.append(failed, [each.failed for each in tried])
            trial = cheapest(trial, *tried)
        removable[rows[failed]], needed[rows[~failed]] = shares[failed], shares[~failed]

    # Each cut was tried alone. Take as many together as still fail, the largest first.
    savings = np.array([(cut_of(i) * (2 * part(i) - cut_of(i))).sum() for i in range(len(parts))])
    pending = [np.argsort(-savings)[: np.count_nonzero(removable)]] if removable.any() else []
    for _ in range(min(len(parts), 16)):
        if not pending:
            break
        group = pending.pop()
        (cut,) = await turn.run([point - sum(map(cut_of, group))])
        if cut.failed:
            point, trial = cut.point, cheapest(trial, cut)
        elif len(group) > 1:
            pending += np.array_split(group, 2)[::-1]
    return trial


def _parts(turn: Turn, point: Floats, steps: int, blocks: int) -> list[Block]:
    """The blocks of `point` that hold enough of it to matter, the smallest first."""
    parts: list[Block] = []
    for rows in np.array_split(np.arange(steps), min(blocks, steps)):
        values = turn.steps(point)[rows]
        channels = np.flatnonzero((values**2).sum(axis=0) > point @ point / (30 * blocks))
        parts += [(rows, channel) for channel in channels.tolist()]
    return sorted(parts, key=lambda block: size(_only(turn, point, block)))[-2 * blocks - 6 :]


def _only(turn: Turn, point: Floats, block: Block) -> Floats:
    """One block of `point`, as a point of its own."""
    part = np.zeros_like(point)
    turn.steps(part)[block] = turn.steps(point)[block]
    return part
