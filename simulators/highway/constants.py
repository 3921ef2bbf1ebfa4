"""Keeps what an environment sets on highway-env's classes from reaching any other simulator.

`intersection-v0` retunes `IDMVehicle` at each reset, for the whole process.
"""

import contextlib
import logging
import sys
from collections.abc import Iterator, Mapping
from typing import Any

logger = logging.getLogger(__name__)

Constants = dict[tuple[type, str], Any]
_AT_INTERSECTIONS = {"DISTANCE_WANTED": 7, "COMFORT_ACC_MAX": 6, "COMFORT_ACC_MIN": -3}


def warn_if_retuned(driver: type) -> None:
    """For a script that has used such an environment itself."""
    if all(getattr(driver, name) == value for name, value in _AT_INTERSECTIONS.items()):
        logger.warning(
            "an intersection of highway-env has set %s on IDMVehicle for the whole process, so "
            "Highway's cars drive so too. Make that environment in another process",
            _AT_INTERSECTIONS,
        )


@contextlib.contextmanager
def own_constants(own: Constants) -> Iterator[None]:
    """Gives the vehicle classes the constants in `own` for a while, and keeps changes there."""
    outside = _constants()
    _set(own)
    try:
        yield
    finally:
        if outside:
            now = _constants().items()
            own |= {key: value for key, value in now if outside.get(key) is not value}
            _set({key: outside[key] for key in own.keys() & outside})
            for kind, name in own.keys() - outside:
                delattr(kind, name)


def _constants() -> Constants:
    """There are none if highway-env is not in use."""
    vehicles = sys.modules.get("highway_env.vehicle.kinematics")
    kinds = [vehicles.Vehicle] if vehicles else []
    for kind in kinds:
        kinds += kind.__subclasses__()
    return {
        (kind, name): each for kind in kinds for name, each in vars(kind).items() if name.isupper()
    }


def _set(constants: Mapping[tuple[type, str], Any]) -> None:
    for (kind, name), value in constants.items():
        setattr(kind, name, value)
