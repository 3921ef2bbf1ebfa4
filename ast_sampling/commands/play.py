"""`ast-sampling play`."""

import csv
import math
from array import array
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from ..core.errors import InputError
from ..core.flags import Argument, Flag, takes
from ..core.options import Options, Positive
from ..core.plugins import load_plugin
from ..core.wording import counted
from ..report.files import output_file, whole_file
from ..results.folders import full_path
from .parameters import Location

_COLUMNS = ("time", "x", "y", "heading", "speed")
_LONGEST = 3600.0  # seconds, since a scenario need not ever end
_MOST_STEPS = 10_000_000


class _Options(Options):
    time_step: Annotated[Positive, Flag("S", "the seconds between two poses")] = 0.01
    seconds: Annotated[
        Positive | None, Flag("S", "stop then, if the scenario has not ended (default: an hour)")
    ] = None
    parameters: Annotated[
        dict[str, Any],
        Flag("NAME=VALUE", "set a parameter of the scenario; may be repeated", "parameter"),
    ] = {}  # noqa: RUF012, as pydantic copies it


@dataclass(frozen=True, repr=False, eq=False)
class Played:
    """How a scenario's entities moved.

    Attributes:
        poses: For each entity, a row of time, x, y, heading and speed for each step at which it
            was present. x and y are the centre of its bounding box.
        has_ended: Whether the scenario's own stop trigger ended it.
        parameters: The value of each of the scenario's parameters.
        out: The file that the poses were written to, if any.
    """

    scenario: Path
    poses: dict[str, np.ndarray]
    seconds: float
    time_step: float
    has_ended: bool
    parameters: dict[str, Any]
    out: Path | None
    exit_status = 0

    def to_dict(self) -> dict[str, Any]:
        return {
            "scenario": str(self.scenario),
            "seconds": self.seconds,
            "time_step": self.time_step,
            "has_ended": self.has_ended,
            "parameters": self.parameters,
            "last_poses": {
                name: dict(zip(_COLUMNS, rows[-1].tolist(), strict=True))
                for name, rows in self.poses.items()
            },
            "out": None if self.out is None else str(self.out),
        }

    def __str__(self) -> str:
        how = "ended after" if self.has_ended else "had not ended when it was stopped after"
        steps = counted(round(self.seconds / self.time_step), "step")
        lines = [f"{self.scenario.name} {how} {self.seconds:g} s, in {steps}."]
        for name, rows in self.poses.items():
            time, x, y, heading, speed = rows[-1]
            lines.append(
                f"  {name} at {time:g} s: x {x:z.2f} m, y {y:z.2f} m, heading {heading:.3f} rad, "
                f"speed {speed:z.2f} m/s"
            )
        lines.append(
            f"The poses are in {self.out}" if self.out else "--out FILE writes every pose."
        )
        return "\n".join(lines)

    __repr__ = __str__


@takes(_Options.model_fields)
def play(
    file: Annotated[Location, Argument("FILE.xosc", "an OpenSCENARIO file")],
    *,
    out: Annotated[Location | None, Flag("FILE", "the CSV file to write the poses to")] = None,
    **options: Any,
) -> Played:
    """Play a scenario as it is written: with no controller or disturbance, and through collisions.

        played = play("cut_in.xosc", parameters={"EgoSpeed_kph": 50}, out="poses.csv")
        time, x, y, heading, speed = played.poses["Ego"].T

    Args:
        file: An OpenSCENARIO file.
        parameters: Values for its parameters, by name.
        time_step, seconds: The step, and when to stop if the scenario has not ended.
        out: Gets the columns time, entity, x, y, heading and speed.
    """
    settings = _Options.read(options, "option")
    steps = (settings.seconds or _LONGEST) / settings.time_step
    if steps > _MOST_STEPS:
        raise InputError(
            f"that is more than {_MOST_STEPS:,} steps. Give fewer seconds, or a longer time_step"
        )
    scenario = load_plugin("format", "xosc").Scenario(full_path("file", file))
    player = scenario.start(settings.parameters, settings.time_step)
    target = None if out is None else output_file(out, Path(), "poses.csv")
    if target and target.exists() and any(map(target.samefile, scenario.files)):
        raise InputError(f"out: {target} is one of the scenario's own files. Choose another name")

    poses = _record(player, math.floor(steps + 1e-6))
    if target is not None:
        _write(poses, target)
    seconds = round(player.time, 9)
    return Played(
        scenario.path, poses, seconds, settings.time_step, player.is_over, player.values, target
    )


def _record(player: Any, steps: int) -> dict[str, np.ndarray]:
    rows = {name: array("d") for name in player.entities}
    for step in range(steps + 1):
        if step:
            player.step()
        time = round(player.time, 9)
        for name, entity in player.entities.items():
            if entity.is_present:
                heading = round(entity.heading, 9) % math.tau
                rows[name].extend((time, *entity.centre, heading, entity.speed))
        if player.is_over:
            break
    return {name: np.reshape(each, (-1, len(_COLUMNS))) for name, each in rows.items() if each}


def _write(poses: dict[str, np.ndarray], file: Path) -> None:
    names = [name for name, rows in poses.items() for _ in range(len(rows))]
    table = np.concatenate([np.empty((0, len(_COLUMNS))), *poses.values()])
    with whole_file(file) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(["time", "entity", *_COLUMNS[1:]])
        for row in np.argsort(table[:, 0], kind="stable"):
            time, *pose = table[row].tolist()
            writer.writerow([time, names[row], *(f"{each:z.4f}" for each in pose)])
