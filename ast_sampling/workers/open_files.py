"""Makes room for the files that the driver holds open for its workers."""

import contextlib
import math

import psutil

from ..core.errors import InputError

# Two sockets, three shared files, and the memory map of one of them.
_FILES_A_WORKER = 6
# For the store, for starting a worker and for the user's own code.
_FEWEST_SPARE, _AMPLE_SPARE = 24, 256


def allow_open_files(workers: int) -> None:
    """Raise this process's limit as far as that many more workers need, or refuse them."""
    import resource  # which Windows lacks

    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    soft, hard = (math.inf if each == resource.RLIM_INFINITY else each for each in limits)
    in_use = psutil.Process().num_fds()
    held = in_use + _FILES_A_WORKER * workers
    if soft < (wanted := int(min(held + _AMPLE_SPARE, hard))):
        with contextlib.suppress(ValueError, OSError):  # macOS has a lower limit than it states
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, limits[1]))
            soft = wanted
    if soft < (needed := held + _FEWEST_SPARE):
        most = max(0, (soft - in_use - _FEWEST_SPARE) // _FILES_A_WORKER)
        raise InputError(
            f"workers={workers} needs {needed:,} open files, and the system allows {soft:,}. "
            f"Use at most workers={most}, or raise the hard limit that `ulimit -Hn` shows"
        )
