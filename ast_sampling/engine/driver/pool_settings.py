"""Where episodes run, and under which limits."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from ...core.flags import AS_BEFORE, Flag
from ...core.options import Count, Options, Positive, Whole
from ...core.validate import MAX_WORKERS
from .dispatcher import STARTUP_TIMEOUT

Timeout = Annotated[
    Positive | None, Flag("SECONDS", "end an episode that takes longer, and count it as an error")
]
StartupTimeout = Annotated[
    Positive, Flag("SECONDS", "the time for importing and building the simulator")
]


class PoolSettings(Options):
    """Every command that simulates takes these. None of them changes a result."""

    workers: Annotated[
        Whole, Field(le=MAX_WORKERS), Flag("N", "the number of processes; 0 runs in this one")
    ] = 1
    timeout: Timeout = None
    startup_timeout: StartupTimeout = STARTUP_TIMEOUT
    recycle_after: Annotated[
        Count | None, Flag("N", "replace each worker after this many episodes")
    ] = None
    cluster: Annotated[
        Annotated[str, Field(min_length=1)] | None,
        Flag("ADDRESS", "run the workers on the Ray cluster at HOST:PORT, or `local` for none"),
    ] = None

    @classmethod
    def changed(cls, stored: Mapping[str, Any], changes: Mapping[str, Any]) -> Self:
        """A run's `stored` settings, with the user's `changes`."""
        kept = {name: value for name, value in stored.items() if name in cls.model_fields}
        if str(changes.get("workers")) == "0":  # for a debugger, which a time-out would cut short
            kept |= {"timeout": None, "cluster": None}
        given = {name: value for name, value in changes.items() if value is not AS_BEFORE}
        settings = cls.read(kept | given, "option")
        settings.warn_of_unused(given)
        return settings

    def without_effect(self) -> dict[str, str]:
        return {} if self.workers else {"startup_timeout": "without a worker process to end"}

    @field_validator("cluster")
    @classmethod
    def _read_cluster(cls, address: str | None) -> str | None:
        return None if address == "local" else address

    @model_validator(mode="after")
    def _check_pool(self) -> Self:
        if self.timeout is not None and self.workers == 0:
            raise ValueError("timeout needs a worker process to end; set workers to 1 or more")
        if self.cluster is not None and self.workers == 0:
            raise ValueError("a cluster runs workers; set workers to 1 or more")
        return self

    @property
    def import_timeout(self) -> float | None:
        """The time for a trial import of the problem. There is none without worker processes."""
        return self.startup_timeout if self.workers else None

    def pool_options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in PoolSettings.model_fields}
