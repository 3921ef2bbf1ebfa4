"""What the checks of a simulator, a law and a solver report."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from ..core.faults import Fault, or_fault


@dataclass(frozen=True)
class Defect:
    check: str
    message: str
    remedy: str


@dataclass(frozen=True)
class CheckReport:
    """True when there are no defects. `str(report)` says it all in plain words."""

    defects: list[Defect]
    notes: list[str]
    steps_per_second: float = 0.0
    budget: int = 0

    def __bool__(self) -> bool:
        return not self.defects

    @property
    def exit_status(self) -> int:
        return 1 if self.defects else 0

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"passed": bool(self)}

    def __repr__(self) -> str:
        lines = [
            f"FAILED {each.check}: {each.message}\n  To mend it: {each.remedy}"
            for each in self.defects
        ]
        lines += [f"Note: {note}" for note in self.notes]
        if speed := self.steps_per_second:
            lines.append(
                f"Speed: {speed:,.{0 if speed > 10 else 2}f} steps a second. A budget of "
                f"{self.budget:,} steps takes one worker about {_duration(self.budget / speed)}."
            )
        return "\n".join([*lines, "The check failed." if self.defects else "All checks passed."])


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.1f} {unit}"
    return f"{seconds:.2g} seconds" if seconds < 10 else f"{seconds:.0f} seconds"


def defects_of(checks: Mapping[str, tuple[Callable[[], str | None], str]]) -> list[Defect]:
    """Each check has a test, which complains or raises if it fails, and a remedy."""
    defects = []
    for name, (test, remedy) in checks.items():
        if isinstance(complaint := or_fault(test), Fault):
            complaint = f"{complaint.message}\n{complaint.traceback}".rstrip()
        if complaint:
            defects.append(Defect(name, complaint, remedy))
    return defects
