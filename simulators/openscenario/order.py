"""The one place where the order of a file's elements changes what is played."""

from dataclasses import replace

from ast_sampling import warn_no_effect

from .document import Element


def without_late_orientations(element: Element) -> Element:
    """Drop, with a warning, each `<Orientation>` that follows an `<InRoutePosition>`.

    The standard allows either order, but esmini reads only an orientation that comes first. A
    failure that is found here must recur when the same file is played there.
    """
    kept, is_late = [], False
    for child in element.written:
        if is_late and child.tag == "Orientation":
            warn_no_effect(
                f"{child.where}: <Orientation>",
                "after <InRoutePosition>, as in esmini. Write it before that to turn the entity",
            )
        else:
            kept.append(without_late_orientations(child) if child.written else child)
        is_late = is_late or child.tag == "InRoutePosition"
    return replace(element, written=tuple(kept))
