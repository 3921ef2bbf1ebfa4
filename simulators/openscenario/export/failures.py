"""A run's failures, each as its own scenario with the parameters and the motion that were found."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from lxml import etree
from lxml.builder import E

from ast_sampling import Failure, InputError, Result, Signals

from ...external import TrackedFile
from .. import recording
from ..document import Element, Value, as_text, beside
from ..ego.channels import DROPOUT, PERCEPTION, with_recorded
from ..ego.script import rehearse
from ..player import Player
from ..simulator import OpenScenario
from .motion import AFTERMATH, Stored, replayed
from .pruning import Pruning, paired
from .story import at, replaying, story

logger = logging.getLogger(__name__)

_TYPES = {bool: "boolean", float: "double", str: "string"}
_NEVER = 1e9  # s
_HOW_TO_PLAY = f"""
  A failure that ast-sampling found. The other entities follow their recorded paths, and no longer
  react to the ego. While {recording.REPLAY_EGO} is true the ego follows its own, and the scenario
  stops at the failure. Set it to false to put a controller in the loop.
"""
_PERCEPTION = (
    "OpenSCENARIO has no place for errors of perception ({}), so they are kept in parameters that "
    "only ast-sampling reads. In another player the controller sees the truth, and may not fail. "
    f"To learn whether it does, set {recording.USE_ERRORS} to false and run the file"
)


class Failures:
    """Makes the files of one run's failures. It runs the scenario, and none of the user's code.

    Attributes:
        attachments: The roads and catalogs that they need, by their paths from a scenario's folder.
        sources: The files that it has read, which must not be written over.
    """

    def __init__(self, result: Result, file: Path) -> None:
        self._result, self._settings = result, result.problem["simulator"]
        places = file, Path(file.name).absolute()  # the run may come from another machine
        same = (each for each in places if str(TrackedFile(each)) == self._settings["file"])
        if (found := next(same, None)) is None:
            raise InputError(
                f"the run's scenario, {file}, {'has changed' if file.exists() else 'is missing'}. "
                "Restore it, or export from a folder that holds it as it was"
            )
        self._file, self._has_warned = found, False
        self._labels = {x.name: str(x.x).removesuffix("_x") for x in result.signals.actors}
        self._ego = next(each.name for each in result.signals.actors if each.is_ego)
        self.attachments: dict[Path, bytes] = {}
        self.sources = {found}

    @staticmethod
    def can_write(result: Result) -> bool:
        """Not for a simulator of the user's own, which may do anything with the file."""
        return result.problem["simulator"].get("class") == OpenScenario.__name__

    def of(self, failure: Failure) -> bytes:
        simulator, overrides = self._simulator(failure)
        scenario, time_step, ego = simulator.scenario, self._time_step, self._ego
        player = scenario.start(overrides, time_step)
        self._check_unchanged(scenario.files)
        self.sources.update(scenario.files)
        # `Scenario` has refused any XML entity.
        parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_blank_text=True)
        root = etree.fromstring(scenario.path.read_bytes(), parser)
        for node in root.iter(etree.Element):
            node.tag = etree.QName(node).localname
        meant = scenario.root.within(player.entities[ego].element.scope)
        self._attach(root, meant, scenario.files)

        names, steps = self._result.problem["disturbance"]["names"], len(failure.actions)
        channels = dict(zip(self._settings["channels"] or names, failure.actions.T, strict=True))
        stored = Stored(ego, self._labels, failure.trace, channels, steps)
        waits = rehearse(scenario.start(overrides, time_step), ego).activates
        _rewrite_storyboard(root, meant, player, stored, waits)

        errors = _errors_of_perception(stored, player)
        added = {recording.REPLAY_EGO: True, **recording.error_parameters(errors, time_step)}
        _declare(root, {name: player.values[name] for name in overrides}, added)
        header = root.find("FileHeader")
        was = header.get("description", "")
        header.set("description", f"Failure in episode {failure.episode} of: {was}")
        header.addprevious(etree.Comment(_HOW_TO_PLAY))
        if errors:
            header.addprevious(etree.Comment(f" {_PERCEPTION.format(', '.join(errors))}. "))
            if not self._has_warned:
                logger.warning("%s", _PERCEPTION.format(", ".join(errors)))
            self._has_warned = True
        etree.indent(root)
        return etree.tostring(root.getroottree(), encoding="utf-8", xml_declaration=True) + b"\n"

    def signals_of(self, failure: Failure) -> Signals:
        """With the road and the vehicles that this failure's parameters choose."""
        _, overrides = self._simulator(failure)
        own = OpenScenario(
            self._file, ego=self._ego, parameters=overrides, time_step=self._time_step
        )
        self._check_unchanged(own.scenario.files)
        return own.describe_signals()

    def _check_unchanged(self, files: Sequence[Path]) -> None:
        # A run lists each of its files as "2 (name)", with its digest.
        listed = [(x.partition("(")[2][:-1], it) for x, it in self._result.problem["files"].items()]
        for file in files:
            known = [f"{name} ({digest})" for name, digest in listed if name == file.name]
            if known and str(TrackedFile(file)) not in known:
                raise InputError(f"{file} has changed since the run. Restore it, or run it again")

    @property
    def _time_step(self) -> float:
        return float(self._settings["time_step"])

    def _simulator(self, failure: Failure) -> tuple[OpenScenario, dict[str, Any]]:
        """With the values that the run's own simulator gave the scenario's parameters."""
        law, fixed, numbers = self._result.problem["initial_state"], {}, {}
        for column, name in enumerate(self._settings["initial_state"] or law["names"]):
            number = float(failure.initial_state[column])
            if (text := dict(law["levels"][column] if "levels" in law else ()).get(number)) is None:
                numbers[name] = number
            else:
                fixed[name] = text
        simulator = OpenScenario(
            self._file,
            ego=self._ego,
            parameters=(self._settings["parameters"] or {}) | fixed,
            initial_state=list(numbers),
            time_step=self._time_step,
        )
        return simulator, simulator.overrides(np.array(list(numbers.values())))

    def _attach(self, root: Any, meant: Element, read: Sequence[Path]) -> None:
        """Point the scenario at copies of its road and catalogs."""
        for network in paired(root, meant, "RoadNetwork"):
            for node, element in paired(*network, "LogicFile", "SceneGraphFile"):
                if (file := beside(element, "filepath")).is_file():
                    node.set("filepath", (self._copied("road", [file]) / file.name).as_posix())
        for locations in paired(root, meant, "CatalogLocations"):
            for node, element in paired(*locations):
                folder = beside(element.child("Directory"), "path").resolve()
                files = [each for each in read[1:] if each.parent.resolve() == folder]
                if catalogs := [each for each in files if each.suffix.lower() == ".xosc"]:
                    node.find("Directory").set(
                        "path", self._copied("catalogs", catalogs).as_posix()
                    )
                else:
                    locations[0].remove(node)

    def _copied(self, kind: str, files: Sequence[Path]) -> Path:
        """Their folder, which is named by content so that no other export's files are replaced."""
        contents = {each.name: each.read_bytes() for each in sorted(files)}
        digest = hashlib.sha256()
        for name, content in contents.items():
            digest.update(name.encode(errors="replace") + content)
        folder = Path(kind, digest.hexdigest()[:8])
        self.attachments |= {folder / name: content for name, content in contents.items()}
        return folder


def _rewrite_storyboard(
    root: Any, meant: Element, player: Player, stored: Stored, waits: bool
) -> None:
    ((node, storyboard),) = paired(root, meant, "Storyboard")
    pruning = Pruning(node, storyboard, stored.ego)
    motion = replayed(player, stored, waits, [element for _, element in pruning.orphans])
    for condition, element in pruning.orphans:
        condition.getparent().replace(condition, at(motion.came_true.get(element, _NEVER)))
    # A controller of another player's would take a recorded entity off its path.
    for entities in paired(root, meant, "Entities"):
        for entity, element in paired(*entities):
            if element.text("name") != stored.ego:
                etree.strip_elements(entity, "ObjectController")
    initial = storyboard.child("Init").child()
    for private, element in paired(node.find("Init/Actions"), initial, "Private"):
        if element.text("entityRef") != stored.ego:
            for action in private.xpath("*[ControllerAction or ActivateControllerAction]"):
                private.remove(action)
            if private.find("PrivateAction") is None:
                private.getparent().remove(private)
    rows = {
        name: own
        for name, own in motion.rows.items()
        if name in (stored.ego, *pruning.actors) or np.ptp(own[:, 1:4], axis=0).max() > 0
    }
    placed = {each.text("entityRef") for each in initial.children("Private")}
    for action in (each for each in initial.walk() if each.tag == "EntityAction"):
        is_added = action.child().tag == "AddEntityAction"
        (placed.add if is_added else placed.discard)(action.text("entityRef"))
    for trigger in node.findall("StopTrigger"):
        node.remove(trigger)
    end = stored.steps * player.time_step
    node.append(story(rows, stored.ego, placed, meant.child("FileHeader").integer("revMinor")))
    stops = E.ConditionGroup(at(end), replaying(True)), E.ConditionGroup(at(end + AFTERMATH))
    node.append(E.StopTrigger(*stops))


def _errors_of_perception(stored: Stored, player: Player) -> dict[str, np.ndarray]:
    """Those that are not all zero. The scenario may be an export, with some of its own."""
    names = [*PERCEPTION, DROPOUT]
    earlier = recording.recorded_errors(player.values, player.time_step)
    own = np.column_stack([stored.channels.get(name, np.zeros(stored.steps)) for name in names])
    both = np.array([with_recorded(row, earlier, step) for step, row in enumerate(own.tolist())])
    return {name: series for name, series in zip(names, both.T, strict=True) if series.any()}


def _declare(root: Any, found: Mapping[str, Value], added: Mapping[str, Value]) -> None:
    if (declarations := root.find("ParameterDeclarations")) is None:
        root.find("FileHeader").addnext(declarations := E.ParameterDeclarations())
    for each in declarations.findall("ParameterDeclaration"):
        if recording.is_recording(name := each.get("name").removeprefix("$")):
            declarations.remove(each)
        elif name in found:
            each.set("value", as_text(found[name]))
    for name, value in added.items():
        kind = _TYPES[type(value)]
        declarations.append(
            E.ParameterDeclaration(name=name, parameterType=kind, value=as_text(value))
        )
