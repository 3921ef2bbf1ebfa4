"""A scenario file, read and checked once, and the player of one run of it."""

import math
import os
from collections.abc import Container, Mapping
from pathlib import Path
from typing import Any

from ast_sampling import InputError

from ..adapter import warn_once
from .catalogs import Catalogs
from .document import Element, Value, beside, read
from .order import without_late_orientations
from .parameters import BrokenConstraint, Parameter, Scope, declarations
from .roads import Network, load_network
from .storyboard import Storyboard
from .world import World


class Player:
    """One run of a scenario, at time 0 when it is made. `Scenario.start` makes it.

    Attributes:
        values: The parameters' values.
        world: What its actions and conditions see.
        entities: All that the scenario declares, by name, whether `is_present` or not.
        motions, begun: The actor and the line of each lasting action, and of those that started.
        is_over: Whether the stop trigger has fired. Further steps play on.
    """

    def __init__(self, root: Element, values: dict[str, Value], network: Network, time_step: float):
        self.values, self.network, self.time_step = values, network, time_step
        self.world = World(root, values, network)
        self._storyboard = Storyboard(root.child("Storyboard"), self.world)
        self.entities = self.world.entities
        self.motions, self.begun = self.world.motions, self.world.begun
        self.has_stop_trigger = self._storyboard.has_stop_trigger
        self._steps = 0
        self._storyboard.begin()
        self._storyboard.step(0.0)  # so that what is due at time 0 shows at time 0
        for private in root.child("Storyboard").child("Init").child().children("Private"):
            entity = self.world.entity(private)
            if not (entity.is_present or entity.is_deleted):
                private.refuse(f"gives {entity.name} no position. Add a <TeleportAction>")
        for entity in self.entities.values():
            if not entity.can_be_placed:
                warn_once(
                    f"{entity.element.where}: {entity.name}",
                    "since nothing gives it a position. Add a <TeleportAction> to <Init>",
                )
        self.is_over = self._storyboard.should_stop()

    @property
    def time(self) -> float:
        return self.world.time

    def step(self) -> None:
        self._storyboard.step(self.time_step)
        self._steps += 1
        self.world.time_before, self.world.time = self.time, self._steps * self.time_step
        self.is_over = self.is_over or self._storyboard.should_stop()


class Scenario:
    """An OpenSCENARIO file of version 1.0 to 1.3. What cannot be played is refused here.

    Attributes:
        root: The file as it is written.
        parameters: Those that the scenario declares, by name.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.root = without_late_orientations(read(Path(path).absolute(), "scenario"))
        self.path = self.root.file
        _check_outline(self.root)
        self._catalogs = Catalogs(self.root)
        self._networks: dict[Path, Network] = {}
        scope = Scope(self.root, {}, self._catalogs)
        self.parameters = {
            name: Parameter(name, each.text("parameterType"), scope.values[name], each)
            for name, each in declarations(self.root).items()
        }
        root = self.root.within(scope)
        world = World(root, scope.values, self._network(root))
        self.has_stop_trigger = Storyboard(root.child("Storyboard"), world).has_stop_trigger

    @property
    def files(self) -> list[Path]:
        """The scenario, and the catalogs and roads that have been read for it."""
        return list(dict.fromkeys([self.path, *self._catalogs.files, *self._networks]))

    def values(self, overrides: Mapping[str, Any] | None = None) -> dict[str, Value]:
        """Every parameter's value. It raises `BrokenConstraint` if one is not allowed."""
        return self._scope(overrides).values

    def allows(self, overrides: Mapping[str, Any], among: Container[str] | None = None) -> bool:
        """Whether these values keep the constraints of all the parameters, or of those `among`."""
        try:
            Scope(self.root, overrides, self._catalogs).check_constraints(among)
        except BrokenConstraint:
            return False
        return True

    def start(self, overrides: Mapping[str, Any] | None = None, time_step: float = 0.01) -> Player:
        """A new run, with these values in place of the parameters' declared ones."""
        if not 0 < time_step < math.inf:
            raise InputError(f"the time step must be a positive number, not {time_step}")
        scope = self._scope(overrides)
        root = self.root.within(scope)
        return Player(root, scope.values, self._network(root), time_step)

    def _scope(self, overrides: Mapping[str, Any] | None) -> Scope:
        scope = Scope(self.root, overrides or {}, self._catalogs)
        scope.check_constraints()
        return scope

    def _network(self, root: Element) -> Network:
        roads = root.child("RoadNetwork")
        # Signals move nobody by themselves, and conditions on them are refused.
        roads.only(children="LogicFile SceneGraphFile TrafficSignals UsedArea")
        if (logic := roads.find("LogicFile")) is None or not logic.text("filepath"):
            return Network()
        if (path := beside(logic, "filepath")) not in self._networks:
            if not path.is_file():
                logic.refuse(f"names the road {path}, which is missing")
            self._networks[path] = load_network(path)
        return self._networks[path]


def _check_outline(root: Element) -> None:
    if root.tag != "OpenSCENARIO":
        root.refuse("is not <OpenSCENARIO>, so this is no scenario")
    header = root.child("FileHeader")
    major, minor = header.integer("revMajor"), header.integer("revMinor")
    if major != 1 or not 0 <= minor <= 3:
        header.refuse(f"gives version {major}.{minor}. Versions 1.0 to 1.3 are supported")
    if catalog := root.find("Catalog"):
        catalog.refuse("makes this file a catalog. Give a scenario that uses it")
    if variation := root.find("ParameterValueDistribution"):
        named = variation.child("ScenarioFile").text("filepath")
        variation.refuse(f"makes this file a list of variations. Its scenario is {named}")
    root.only(
        children="FileHeader ParameterDeclarations VariableDeclarations MonitorDeclarations "
        "CatalogLocations RoadNetwork Entities Storyboard"
    )
