"""An episode seen from above, frame by frame, for templates/figures.html to draw."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ..core.arrays import Floats, Ints, Tree
from ..core.severity import Contact
from ..core.signals import Actor, Signals
from .traces import poses_at, poses_of, signals_of

WIDTH = 1000  # of the picture, in its own units
_MOST_FRAMES, _MOST_ACTORS, _MOST_LABELS = 200, 16, 4
_MARGIN = 1.3  # in actors' lengths
_VIEW_IN_LENGTHS = 13  # a view any wider makes the actors too small, so it follows them instead
_CLOSE_UP_IN_LENGTHS = 5
_DEEPEST = 1.0  # metres. A deeper overlap would hide where they met


class Figure(NamedTuple):
    """An actor in the picture. `track` has x, y and degrees for each frame, or None if absent.

    `label` is 1 if its name stands below it, -1 if above, and 0 if it has none.
    """

    actor: Actor
    track: list[list[float] | None]
    role: Literal["ego", "hit", "other", "ghost"]
    label: int = 0


@dataclass(frozen=True)
class Scene:
    """In the picture's units, of which `scale` make a metre, and with y downwards.

    Attributes:
        steps: The step that each frame shows. The last may lie between two.
        camera: The track that shifts the world into view.
        lanes: The points of each one's centre line, and its width.
        grid: The side of a square on the ground, in `unit`.
        left_out: How many distant actors are not drawn.
        contact: Where the outlines meet in the last frame, if it is a collision.
        struck: That part of the ego, in words.
        is_ego_striking: Whether it runs into the other, more than the other into it.
        is_of_defaults: Whether the road and the actors' sizes may not be this episode's own.
    """

    height: float
    scale: float
    steps: Floats
    camera: list[list[float] | None]
    figures: list[Figure]
    lanes: list[tuple[list[list[float]], float]]
    grid: float
    unit: str
    left_out: int
    contact: list[float] | None
    struck: str
    is_ego_striking: bool
    is_of_defaults: bool = False


def frame_steps(length: int) -> Ints:
    return np.linspace(0, length - 1, min(length, _MOST_FRAMES)).round().astype(int)


def scene_of(
    signals: Signals,
    trace: Tree,
    undisturbed: Tree,
    until: float,
    contact: Contact | None = None,
    is_close_up: bool = False,
) -> Scene | None:
    """The first `until` steps of `trace`, with ghosts where `undisturbed` differs from it."""
    if contact:
        until = _moment_to_show(contact, until)
    length = max(math.ceil(until), 1)
    steps = frame_steps(length)

    def frames(actor: Actor, source: Tree, columns: dict[str, Floats]) -> Floats:
        poses = poses_of(actor, columns, length)[steps]
        return poses if until == length else np.vstack([poses[:-1], poses_at(actor, source, until)])

    columns, calm = signals_of(trace, length), signals_of(undisturbed, length)
    cast = [(actor, frames(actor, trace, columns)) for actor in signals.actors]
    cast = [(actor, poses) for actor, poses in cast if not np.isnan(poses).all()]
    if not cast:
        return None
    ego, ego_poses = max(cast, key=lambda each: each[0].is_ego)
    focus, hit = _without_gaps(ego_poses[:, :2]), contact and contact.other

    def final_gap(poses: Floats) -> float:
        return float(np.nan_to_num(np.hypot(*(poses[-1, :2] - focus[-1])), nan=np.inf))

    cast.sort(key=lambda each: (each[0] is not ego, each[0] is not hit, final_gap(each[1])))
    shown = cast[:_MOST_ACTORS]
    nearest, its_poses = shown[:2][-1]
    gap = final_gap(its_poses) if final_gap(its_poses) < np.inf else 0.0
    point = _meeting((ego, ego_poses[-1]), (hit, its_poses[-1])) if hit is nearest else None
    if is_close_up and point is not None:
        width = max(_CLOSE_UP_IN_LENGTHS * ego.length, 4.5 * nearest.length)
        size, centres = np.array([width, width / 2]), focus + point - focus[-1]
    else:
        size, centres = _view(shown, focus, gap)
    scale = WIDTH / size[0]

    def placed(points: Floats) -> Floats:
        # From a near origin, since map coordinates are too large for SVG's single precision.
        return ((points - centres[-1]) * [scale, -scale]).round(1)

    def track(poses: Floats) -> list[list[float] | None]:
        rows = np.column_stack([placed(poses[:, :2]), -np.degrees(poses[:, 2]).round(1)]) + 0.0
        return [None if np.isnan(row).any() else row.tolist() for row in rows]

    ghosts, figures = [], []
    own_side = 1 if its_poses[-1, 1] > focus[-1, 1] else -1  # so that neither name hides the other
    for rank, (actor, poses) in enumerate(shown):
        side = own_side if actor is ego else -own_side * (rank < _MOST_LABELS)
        if actor.is_ego:
            figures.append(Figure(actor, track(poses), "ego", side))
        else:
            figures.append(Figure(actor, track(poses), "hit" if actor is hit else "other", side))
        ghost = track(frames(actor, undisturbed, calm))
        if any(ghost) and ghost != figures[-1].track:
            ghosts.append(Figure(actor, ghost, "ghost"))
    return Scene(
        height=round(size[1] * scale),
        scale=scale,
        steps=np.append(steps[:-1], until - 1),
        camera=[[x, y, 0] for x, y in (0.0 - placed(centres)).tolist()],
        figures=ghosts + figures,
        lanes=[(placed(np.array(each.points)).tolist(), each.width) for each in signals.lanes],
        grid=5 * 10.0 ** np.floor(np.log10(size[0] / 25)),
        unit=signals.length_unit,
        left_out=len(cast) - len(shown),
        contact=None if point is None else (placed(point) + 0.0).tolist(),
        struck="" if point is None else _part_at(point, ego, ego_poses[-1]),
        is_ego_striking=bool(contact and contact.is_ego_striking),
    )


def _moment_to_show(contact: Contact, until: float) -> float:
    """`until`, unless by then they have parted, or one is deep inside the other."""
    if not contact.begins <= until <= contact.ends:
        until = (contact.begins + contact.ends) / 2
    return min(until, contact.begins + _DEEPEST / contact.closing) if contact.closing else until


def _meeting(one: tuple[Actor, Floats], other: tuple[Actor, Floats]) -> Floats:
    """The middle of the ground that two outlines share, or else where they are nearest."""
    lattice = np.linspace(-0.5, 0.5, 41)
    points, gaps = [], []
    for (actor, pose), (its, its_pose) in ((one, other), (other, one)):
        own = np.add.outer(lattice * actor.length, 1j * lattice * actor.width).ravel()
        points.append(own * np.exp(1j * pose[2]) + complex(*pose[:2]))
        seen = (points[-1] - complex(*its_pose[:2])) * np.exp(-1j * its_pose[2])
        beyond = abs(seen.real) - its.length / 2, abs(seen.imag) - its.width / 2
        gaps.append(np.hypot(*np.maximum(beyond, 0)))
    middle = np.array(points)[np.array(gaps) <= np.min(gaps) + 1e-9].mean()
    return np.array([middle.real, middle.imag])


def _part_at(point: Floats, actor: Actor, pose: Floats) -> str:
    """As in "front right"."""
    seen = complex(*(point - pose[:2])) * np.exp(-1j * pose[2])
    end = "front" if seen.real > 0 else "rear"
    side = "left" if seen.imag > 0 else "right"
    words = [end] * bool(abs(seen.real) > actor.length / 6)
    words += [side] * bool(abs(seen.imag) > actor.width / 6)
    return " ".join(words) or "middle"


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
