"""What two exact grids show: which combinations fail only now, and which only before."""

from ...core.wording import counted
from ..result import Result
from .sides import Change, Side


def has_only_grids(side: Side) -> bool:
    return bool(side.searches) and all(run.is_exact_grid for run in side.searches)


def compare_grids(old: Side, new: Side) -> tuple[Change, str] | None:
    """None unless both are the same grid, and each has stored all of its outcomes."""
    if not (has_only_grids(old) and has_only_grids(new)):
        return None
    then, now = old.searches[0], new.searches[0]
    before, after = _outcomes(then), _outcomes(now)
    laws = (run.problem["initial_state"] for run in (then, now))
    first, second = ((law["names"], law.get("levels")) for law in laws)
    if not before or first != second or before.keys() != after.keys():
        return None
    pairs = [(before[each], after[each]) for each in before]
    broken = sum(was != "failed" and now == "failed" for was, now in pairs)
    mended = sum(was == "failed" and now == "survived" for was, now in pairs)
    words = (
        f"Of the grid's {counted(len(pairs), 'combination')}, {broken:,} failed only now and "
        f"{mended:,} only before."
    )
    return "new" if broken else "better" if mended else "same", words


def _outcomes(run: Result) -> dict[tuple[float, ...], str]:
    if run.status != "finished" or run.history.left_out:
        return {}
    history = run.history[~run.history.is_replay]
    return dict(zip(map(tuple, history.initial_states.tolist()), history.outcomes, strict=True))
