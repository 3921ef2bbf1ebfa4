"""A study's requests and their answers, as its store holds them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...core.arrays import Floats, Tree
from ...core.errors import InputError
from ...core.faults import Fault
from ...core.rows import Rows
from ...core.simulated import Flaw, Record
from ...results.folders import reading
from ...results.store import Store, record_of, strict

_OPEN, _ANSWERED = "requests", "answers"
_ID = re.compile(r"(\d{1,18})(\.0)?")  # it may have been in a file's name, or an array of floats


@dataclass(frozen=True, eq=False)
class Request:
    """One episode to run.

    Attributes:
        id: Names it in `Study.tell`.
        initial_state, actions: What `simulate` would get: (state,) and (horizon, channels).
        fresh: Whether it verifies an earlier episode, and so should run in a simulator that has
            been restarted.
    """

    id: int
    initial_state: Floats
    actions: Floats = field(repr=False)
    fresh: bool = False

    def to_dict(self) -> dict[str, Any]:
        return strict(record_of(self))


def open_requests(store: Store) -> list[Request]:
    with reading(store.folder):
        return [Request(**record) for record in store.read(_OPEN)[0].values()]


def count_answers(store: Store) -> int:
    """Since the study began."""
    return _plan(store)["issued"] - len(open_requests(store))


def open_request(store: Store, id: Any) -> Request:
    if not (digits := _ID.fullmatch(str(id))):
        raise InputError(f"there is no request {id!r:.80} in this study")
    if (record := store.read_one(_OPEN, number := int(digits[1]))) is None:
        raise _not_open(store, number)
    with reading(store.folder):
        return Request(**record)


def save_answer(store: Store, request: Request, outcome: Record | Fault) -> None:
    """Of several processes that answer one request at once, all but one are refused."""
    answer = {"request": record_of(request), "is_error": isinstance(outcome, Fault)}
    if not store.move(_OPEN, _ANSWERED, request.id, answer | {"outcome": record_of(outcome)}):
        raise _not_open(store, request.id)


def _not_open(store: Store, number: int) -> InputError:
    if number < _plan(store)["issued"]:
        return InputError(f"request {number} has been answered already. The first answer stands")
    return InputError(f"there is no request {number} in this study")


def _plan(store: Store) -> Tree:
    return store.read_one("run", "requests") or {"issued": 0, "episodes": [], "ahead": []}


class RequestBook:
    """The requests since the last checkpoint, as of one moment. It is for the run's one writer.

    Attributes:
        outcomes: Of those that are answered, by id.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        unanswered, answered = store.read(_OPEN, _ANSWERED)
        with reading(store.folder):
            records = [*unanswered.values(), *(each["request"] for each in answered.values())]
            self._requests = {record["id"]: Request(**record) for record in records}
            self.outcomes = {number: _outcome(each) for number, each in answered.items()}
            plan = _plan(store)
            self._issued: int = plan["issued"]
            self._episodes: dict[int, int] = dict(plan["episodes"])  # each one's request
            self._ahead: list[int] = plan["ahead"]  # issued before the search came to them

    @property
    def has_open_requests(self) -> bool:
        return len(self.outcomes) < len(self._requests)

    def request_for(self, episode: int, wanted: Request) -> Request | None:
        """The one that was issued for this episode, or else the first like it from ahead."""
        if episode not in self._episodes:
            alike = (number for number in self._ahead if is_alike(self._requests[number], wanted))
            if (number := next(alike, None)) is None:
                return None
            self._ahead.remove(number)
            self._episodes[episode] = number
            self._save()
        return self._requests[self._episodes[episode]]

    def unissued(self, expected: Sequence[Request], since: int) -> list[Request]:
        """Those of `expected` that have no request for an episode from `since` on, or ahead."""
        later = [number for episode, number in self._episodes.items() if episode >= since]
        return without(expected, [self._requests[number] for number in later + self._ahead])

    def issue(self, wanted: Mapping[int, Request], ahead: Sequence[Request]) -> None:
        """Open a round. `wanted` is by episode. The ids that they have so far do not count."""
        new = {
            number: record_of(request) | {"id": number}
            for number, request in enumerate([*wanted.values(), *ahead], self._issued)
        }
        self._episodes |= zip(wanted, new, strict=False)
        self._ahead += list(new)[len(wanted) :]
        self._issued += len(new)
        self._save(**{_OPEN: new})

    def forget_before(self, episode: int) -> None:
        """A checkpoint covers those, so their answers will not be read again."""
        covered = [self._episodes.pop(each) for each in list(self._episodes) if each < episode]
        self._save(**{_ANSWERED: dict.fromkeys(covered)})

    def _save(self, **tables: Mapping[Any, Any]) -> None:
        episodes = list(self._episodes.items())
        plan = {"issued": self._issued, "episodes": episodes, "ahead": self._ahead}
        self._store.write({"run": {"requests": plan}, **tables})


def is_alike(one: Request, other: Request) -> bool:
    return (
        one.fresh == other.fresh
        and one.initial_state.tobytes() == other.initial_state.tobytes()
        and one.actions.tobytes() == other.actions.tobytes()
    )


def without(requests: Sequence[Request], others: Sequence[Request]) -> list[Request]:
    """Each of `others` takes away one that is like it."""
    left = list(requests)
    for other in others:
        if alike := next((each for each in left if is_alike(each, other)), None):
            left.remove(alike)
    return left


def _outcome(answer: Tree) -> Record | Fault:
    fields = answer["outcome"]
    if answer["is_error"]:
        return Fault(**fields)
    rows = {name: Rows(*each) for name, each in fields["rows"].items()}
    return Record(**fields | {"flaw": fields["flaw"] and Flaw(*fields["flaw"]), "rows": rows})
