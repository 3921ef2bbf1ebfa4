"""Where episodes run, and under which limits."""

from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from ...core.options import Count, Options, Positive, Whole
from ...core.validate import MAX_WORKERS
from .dispatcher import STARTUP_TIMEOUT


class PoolSettings(Options):
    workers: Annotated[Whole, Field(le=MAX_WORKERS)] = 1
    timeout: Positive | None = None
    startup_timeout: Positive = STARTUP_TIMEOUT
    recycle_after: Count | None = None
    cluster: Annotated[str, Field(min_length=1)] | None = None

    @classmethod
    def changed(cls, stored: Mapping[str, Any], changes: Mapping[str, Any]) -> Self:
        """A run's `stored` settings, with the user's `changes`."""
        kept = {name: value for name, value in stored.items() if name in cls.model_fields}
        if str(changes.get("workers")) == "0":  # for a debugger, which a time-out would cut short
            kept |= {"timeout": None, "cluster": None}
        return cls.read(kept | dict(changes), "option")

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
