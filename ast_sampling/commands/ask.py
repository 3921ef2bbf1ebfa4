"""`ast-sampling ask`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from ..core.flags import Flag
from ..core.wording import counted
from ..report.files import output_folder, whole_file
from ..results.result import Result, open_run
from ..runs.studies.requests import Request
from .parameters import Location, OtherProblem, StudyFolder
from .study import open_study


@dataclass(frozen=True, repr=False)
class Asked:
    """A study's open requests, and its result as of the round's start.

    Attributes:
        jobs: The folder that the requests were written to, if any.
    """

    requests: list[Request]
    result: Result
    jobs: Path | None

    @property
    def exit_status(self) -> int:
        return self.result.exit_status

    def to_dict(self) -> dict[str, Any]:
        return self.result.to_dict() | {"requests": [each.to_dict() for each in self.requests]}

    def __str__(self) -> str:
        if not self.requests:
            return f"The study has ended.\n\n{self.result}"
        ids = ", ".join(str(request.id) for request in self.requests)
        where = f"are in {self.jobs}" if self.jobs else "come with --json, or --out DIR"
        return f"{counted(len(self.requests), 'open request')}: {ids}.\nThe inputs {where}"

    __repr__ = __str__


def ask(
    folder: StudyFolder,
    *,
    out: Annotated[
        Location | None, Flag("DIR", "write each open request to ID.json in this folder")
    ] = None,
    problem: OtherProblem = None,
) -> Asked:
    """The episodes that the study in `folder` waits for. There are none once it has ended.

        ask("runs/rig", out="jobs")

    Args:
        out: A folder for job files, one a request.
        problem: As for `open_study`.
    """
    jobs = None if out is None else output_folder(out, Path(), "")
    with open_study(folder, problem=problem) as study:
        requests = study.ask()
    for request in requests if jobs else ():
        with whole_file(Path(jobs or "", f"{request.id}.json")) as draft:
            draft.write_text(json.dumps(request.to_dict()) + "\n")
    return Asked(requests, open_run(folder), jobs)
