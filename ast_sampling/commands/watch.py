"""`ast-sampling watch`."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from ..campaigns.result import is_campaign, open_campaign
from ..campaigns.status import campaign_status
from ..core.flags import Argument, Flag, takes
from ..core.options import Options
from ..results.boundary import open_boundary
from ..results.estimate import open_estimate
from ..results.folders import full_path, is_being_written
from ..results.result import open_run
from ..results.status import Status
from ..results.store import DATABASE
from ..runs.status import run_status
from .parameters import Location

_OPENERS: dict[str, Callable[[Path], Any]] = {
    "campaign": open_campaign,
    "estimate": open_estimate,
    "boundary": open_boundary,
}
_PAUSE_SECONDS = 0.5
_PAUSE_PER_LOOK = 20  # a run cannot save while it is read, so reading gets a 20th of the time


class _Options(Options):
    once: Annotated[bool, Flag(None, "say how far it has got, and do not follow it")] = False
    wait: Annotated[
        Annotated[float, Field(ge=0, allow_inf_nan=False)],
        Flag("SECONDS", "how long to wait for one that has not begun, or has not been resumed"),
    ] = 5

    def without_effect(self) -> dict[str, str]:
        return {"wait": "with once, which takes one look"} if self.once else {}


@takes(_Options.model_fields)
def watch(
    folder: Annotated[Location, Argument("DIR", "the folder of a run, a study or a campaign")],
    *,
    on_status: Callable[[Status], None] | None = None,
    **options: Any,
) -> Status:
    """Follow a run, a study or a campaign until it ends or stops. This runs no code from it.

        status = watch("runs/first", on_status=print)
        print(status.state, status.result)

    Args:
        folder: Where another process saves it.
        on_status: Called with each `Status` while it is under way, about once a second.
        once: Say how far it has got, and do not follow it.
        wait: The seconds to wait for one that has not begun, or has not been resumed.
    """
    settings, folder = _Options.read(options, "option"), full_path("the folder", folder)
    settings.warn_of_unused(options)
    patience = time.monotonic() + settings.wait * (not settings.once)
    while not (is_campaign(folder) or (folder / DATABASE).exists()) and time.monotonic() < patience:
        time.sleep(_PAUSE_SECONDS)
    while True:
        # The lock first: if it is free, then what is read afterwards is the writer's last word.
        has_writer, began = is_being_written(folder), time.monotonic()
        status = (campaign_status if is_campaign(folder) else run_status)(folder, has_writer)
        pause = max(_PAUSE_SECONDS, _PAUSE_PER_LOOK * (time.monotonic() - began))
        may_be_resumed = status.state == "stopped" and began < patience
        if settings.once or not (status.is_under_way or may_be_resumed):
            return replace(status, result=_OPENERS.get(status.kind, open_run)(folder))
        if status.is_under_way:
            patience = 0
            if on_status is not None:
                on_status(status)
        time.sleep(pause)
