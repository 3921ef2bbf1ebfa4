"""The one warning for an option that is accepted, and does nothing in this combination."""

import logging

from .context import WorkerContext, current

logger = logging.getLogger(__name__)


def warn_no_effect(option: str, reason: str) -> None:
    """Log "`option` has no effect `reason`".

        warn_no_effect("gain", "without a controller")

    Python and the command line both print it.
    """
    if current.get(WorkerContext()).index == 0:  # every worker builds the same simulator
        logger.warning("%s has no effect %s", option, reason)
