"""A page that sets a fitted law's draws beside its log."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ..fitting.diagnostics import Diagnosis
from ..fitting.overlays import ChannelCurves, Overlay
from .charts import Chart, Line
from .page import write_page


def write_fit_page(
    path: Path,
    *,
    title: str,
    facts: Mapping[str, str],
    candidates: Sequence[Mapping[str, str]],
    notes: Sequence[str],
    diagnosis: Diagnosis,
) -> Path:
    """Write one HTML file that needs no other.

    Args:
        facts: The law and the log, as heading -> text.
        candidates: The laws that were tried, a row each, as heading -> text.
        notes: What was left out or assumed.
    """
    channels = [
        (curves.name, _windows(curves), [_chart(overlay) for overlay in curves.overlays])
        for curves in diagnosis.curves
    ]
    return write_page(
        path,
        "fit.html",
        name=title,
        facts=facts,
        candidates=candidates,
        headings=list(dict.fromkeys(heading for row in candidates for heading in row)),
        notes=notes,
        diagnosis=diagnosis,
        channels=channels,
    )


def _windows(curves: ChannelCurves) -> list[Chart]:
    """Some of the log's and some of the law's, to one scale."""
    if len(curves.times) < 2:
        return []
    both = np.concatenate([curves.log_windows, curves.law_windows])
    return [
        Chart(
            title,
            curves.unit,
            curves.time_label,
            curves.times[-1],
            [
                Line(f"{style} example-{number}", curves.times, values, curves.is_discrete)
                for number, values in enumerate(windows)
            ],
            y_reach=(both.min(), both.max()),
        )
        for title, style, windows in (
            ("Windows of the log", "logged", curves.log_windows),
            ("Draws of the law", "drawn", curves.law_windows),
        )
    ]


def _chart(overlay: Overlay) -> Chart:
    x = overlay.x
    return Chart(
        overlay.title,
        "share" if overlay.is_share else "",
        overlay.x_label,
        float(x[-1]),
        [
            Line("logged", x, overlay.log, name="log"),
            Line("drawn dashed", x, overlay.law, name="law"),
        ],
        may_be_log=overlay.is_share,
        x_start=float(x[0]),
        y_reach=() if overlay.is_share else (0, 1),
    )
