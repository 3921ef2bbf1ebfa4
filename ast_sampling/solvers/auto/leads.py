"""The failures that `auto` may follow up, kept different from each other."""

from dataclasses import dataclass, field

from ...core.arrays import Tree
from .turns import Trial, Turn, size

_MOST_LEADS = 40
_MOST_VALUES = 2**23  # in a stage's leads, which every checkpoint holds
_WORTH_ANOTHER_LOOK = 0.1


@dataclass(eq=False)
class Lead:
    trial: Trial
    is_followed: bool = False
    idle: float = 0.0  # the episodes spent on it since it last improved
    setbacks: dict[str, float] = field(default_factory=dict)  # by way of improving

    def record(self) -> Tree:
        return vars(self) | {"trial": self.trial.record(), "setbacks": dict(self.setbacks)}

    @classmethod
    def of(cls, record: Tree) -> "Lead":
        record["trial"] = Trial(**record["trial"])
        return cls(**record)


def add_lead(turn: Turn, leads: list[Lead], new: Lead, likeness: float) -> None:
    """Add a lead, unless one points the same way: within `likeness`, a cosine."""
    point, cost = turn.kept(new.trial), new.trial.cost
    for lead in leads:
        other = turn.kept(lead.trial)
        if point @ other >= likeness * size(point) * size(other):
            if cost < lead.trial.cost - lead.is_followed * _WORTH_ANOTHER_LOOK * abs(cost):
                leads[leads.index(lead)] = new
            return
    leads.append(new)
    if len(leads) > min(_MOST_LEADS, _MOST_VALUES // turn.space.size):
        leads.remove(max(leads, key=lambda lead: lead.trial.cost))


def waiting(leads: list[Lead]) -> Lead | None:
    """The cheapest that has not been followed."""
    unfollowed = (lead for lead in leads if not lead.is_followed)
    return min(unfollowed, key=lambda lead: lead.trial.cost, default=None)
