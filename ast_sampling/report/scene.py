"""An episode seen from above, frame by frame, for templates/figures.html to draw."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints, Tree
from ..core.signals import Actor, Signals
from .traces import poses_of, signals_of

WIDTH = 1000  # of the picture, in its own units
_MOST_FRAMES, _MOST_ACTORS, _MOST_LABELS = 200, 16, 4
_MARGIN = 1.3  # in actors' lengths
_VIEW_IN_LENGTHS = 13  # a view any wider makes the actors too small, so it follows them instead


class Figure(NamedTuple):
    """An actor in the picture. `track` has x, y and degrees for each frame, or None if absent."""

    actor: Actor
    track: list[list[float] | None]
    is_ghost: bool
    is_labelled: bool


@dataclass(frozen=True)
class Scene:
    """In the picture's units, of which `scale` make a metre, and with y downwards.

    Attributes:
        steps: The step that each frame shows.
        camera: The track that shifts the world into view.
        lanes: The points of each one's centre line, and its width.
        grid: The side of a square on the ground, in metres.
        left_out: How many distant actors are not drawn.
        is_of_defaults: Whether the road and the actors' sizes may not be this episode's own.
    """

    height: float
    scale: float
    steps: Ints
    camera: list[list[float] | None]
    figures: list[Figure]
    lanes: list[tuple[list[list[float]], float]]
    grid: float
    left_out: int
    is_of_defaults: bool = False


def scene_of(signals: Signals, trace: Tree, undisturbed: Tree, length: int) -> Scene | None:
    """The first `length` steps of `trace`, with ghosts where `undisturbed` differs from it."""
    columns, calm = signals_of(trace, length), signals_of(undisturbed, length)
    steps = np.linspace(0, length - 1, min(length, _MOST_FRAMES)).round().astype(int)
    cast = [(actor, poses_of(actor, columns, length)[steps]) for actor in signals.actors]
    cast = [(actor, poses) for actor, poses in cast if not np.isnan(poses).all()]
    if not cast:
        return None
    ego, ego_poses = max(cast, key=lambda each: each[0].is_ego)
    focus = _without_gaps(ego_poses[:, :2])

    def final_gap(poses: Floats) -> float:
        return float(np.nan_to_num(np.hypot(*(poses[-1, :2] - focus[-1])), nan=np.inf))

    cast.sort(key=lambda each: (each[0] is not ego, final_gap(each[1])))
    shown = cast[:_MOST_ACTORS]
    gap = final_gap(shown[:2][-1][1])
    size, centres = _view(shown, focus, gap if gap < np.inf else 0.0)
    scale = WIDTH / size[0]

    def placed(points: Floats) -> Floats:
        # From a near origin, since map coordinates are too large for SVG's single precision.
        return ((points - centres[-1]) * [scale, -scale]).round(1)

    def track(poses: Floats) -> list[list[float] | None]:
        rows = np.column_stack([placed(poses[:, :2]), -np.degrees(poses[:, 2]).round(1)]) + 0.0
        return [None if np.isnan(row).any() else row.tolist() for row in rows]

    ghosts, figures = [], []
    for rank, (actor, poses) in enumerate(shown):
        figures.append(Figure(actor, track(poses), False, rank < _MOST_LABELS))
        ghost = track(poses_of(actor, calm, length)[steps])
        if any(ghost) and ghost != figures[-1].track:
            ghosts.append(Figure(actor, ghost, True, False))
    return Scene(
        height=round(size[1] * scale),
        scale=scale,
        steps=steps,
        camera=[[x, y, 0] for x, y in (0.0 - placed(centres)).tolist()],
        figures=ghosts + figures,
        lanes=[(placed(np.array(each.points)).tolist(), each.width) for each in signals.lanes],
        grid=5 * 10.0 ** np.floor(np.log10(size[0] / 25)),
        left_out=len(cast) - len(shown),
    )


def _view(cast: list[tuple[Actor, Floats]], focus: Floats, gap: float) -> tuple[Floats, Floats]:
    """The view's width and height, and its centre in each frame.

    It holds all that happens if it can. Otherwise it follows `focus`, and shows `gap` around it.
    """
    points = np.concatenate([poses[:, :2] for _, poses in cast])
    length = max(actor.length for actor, _ in cast[:2])
    margin = _MARGIN * length
    low, high = np.nanmin(points, axis=0) - margin, np.nanmax(points, axis=0) + margin
    widest = max(_VIEW_IN_LENGTHS * length, 2.4 * gap)
    width = min(max(high[0] - low[0], 2 * (high[1] - low[1])), widest)
    size = np.array([width, np.clip(high[1] - low[1], width / 4, width / 2)])
    slack = np.maximum(high - low - size, 0) / 2
    middle = (low + high) / 2
    return size, np.clip(focus, middle - slack, middle + slack)


def _without_gaps(points: Floats) -> Floats:
    frames, known = np.arange(len(points)), ~np.isnan(points[:, 0])
    return np.column_stack([np.interp(frames, frames[known], each) for each in points[known].T])
