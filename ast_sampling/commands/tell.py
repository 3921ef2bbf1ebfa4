"""`ast-sampling tell`."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from ..core.arrays import as_plain_array
from ..core.choices import one_of
from ..core.errors import InputError
from ..core.flags import Argument
from ..core.wording import counted
from ..results.folders import full_path
from ..runs.studies.answer_files import read_answers
from ..runs.studies.answers import refusal
from .parameters import Location, OtherProblem, StudyFolder
from .study import Study, open_study

_TOLD = ("failure_index", "distance", "trace", "info", "error")
_INPUTS = ("initial_state", "actions")


@dataclass(frozen=True, repr=False)
class Told:
    """The ids of the answers that were accepted, and why each of the others was refused."""

    accepted: list[int]
    refused: list[str]

    @property
    def exit_status(self) -> int:
        return 2 if self.refused else 0

    def __bool__(self) -> bool:
        return not self.refused

    def to_dict(self) -> dict[str, Any]:
        error = {"error": self.refused[0]} if self.refused else {}
        return {"accepted": self.accepted, "refused": self.refused} | error

    def __str__(self) -> str:
        refusals = [f"error: {each}" for each in self.refused]
        return "\n".join([*refusals, f"Accepted {counted(len(self.accepted), 'answer')}."])

    __repr__ = __str__


def tell(
    folder: StudyFolder,
    file: Annotated[Location, Argument("FILE", "one or more answers, as JSON")],
    *,
    problem: OtherProblem = None,
) -> Told:
    """Give the study in `folder` the answers in `file`. Each is accepted or refused on its own.

        assert tell("runs/rig", "answers/17.json")

    Args:
        problem: As for `open_study`.
    """
    answers, told = read_answers(full_path("the answer file", file)), Told([], [])
    with open_study(folder, problem=problem) as study:
        for answer in answers:
            try:
                told.accepted.append(_tell(study, answer))
            except InputError as error:
                told.refused.append(str(error))
    return told


def _tell(study: Study, answer: Any) -> int:
    if not isinstance(answer, dict) or "id" not in answer:
        raise InputError(f"an answer must be an object with an id, not {answer!r:.80}")
    request = study.request(answer["id"])
    try:
        for key in answer:
            one_of("key", key, ("id", *_TOLD, *_INPUTS, "fresh"))
    except InputError as error:
        raise refusal(request, str(error).rstrip(".")) from None
    for name in _INPUTS:
        if name in answer and not _is_close(answer[name], getattr(request, name)):
            raise refusal(request, f"it has other {name} than the request. Is it another study's?")
    study.tell(request.id, **{name: answer.get(name) for name in _TOLD})
    return request.id


def _is_close(echoed: Any, asked: np.ndarray) -> bool:
    """Up to the digits that a program prints by default."""
    values = as_plain_array(echoed)
    if values is None or values.dtype.kind == "U" or values.size != asked.size:
        return False
    return bool(np.allclose(values.reshape(asked.shape), asked, rtol=1e-4, atol=1e-4))
