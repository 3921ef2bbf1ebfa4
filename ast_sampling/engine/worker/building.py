"""Makes a worker's simulator from what the problem gives: a copy of it, or a call to it."""

import atexit
import copy
import inspect
import random
from types import FunctionType
from typing import Any

import numpy as np

from ...core.errors import InputError
from ...core.simulator import ASTSimulator, defines
from ...inventory.fingerprint import Fingerprints
from ...inventory.origins import is_users_module, tracked_modules


def build_simulator(given: Any, must_copy: bool) -> ASTSimulator:
    if not isinstance(given, ASTSimulator):
        return given()
    try:
        return copy.deepcopy(given)
    except Exception:
        # Only in-process, since it would not have reached a worker process either.
        if must_copy:
            raise InputError(
                "the simulator cannot be copied; give Problem a function that builds it"
            ) from None
        atexit.unregister(given.close)
        atexit.register(given.close)  # and no sooner, since its owner may use it again
        return given


def is_the_only_one(simulator: ASTSimulator, given: Any) -> bool:
    """Whether building it again would give the same object, as `lambda: simulator` does."""
    if isinstance(given, FunctionType):
        nonlocals, variables, *_ = inspect.getclosurevars(given)
        return any(each is simulator for each in (*nonlocals.values(), *variables.values()))
    return simulator is given


def may_close_for_good(simulator: ASTSimulator) -> bool:
    """Whether `close` may end something that its module started, and another would need."""
    return defines(simulator, "close") and not simulator.starts_on_use


def reseed(simulator: ASTSimulator, seed: list[int], with_modules: bool) -> None:
    """Seed the random generators that it holds, and perhaps the global ones and the user's."""
    met, shared = Fingerprints(), [np.random.mtrand._rand, random._inst]
    met(vars(simulator))
    if with_modules:
        script = [
            each.__globals__ for each in vars(type(simulator)).values() if inspect.isfunction(each)
        ]
        users = [
            vars(module) for name, module in tracked_modules().items() if is_users_module(name)
        ]
        met([*shared, *(each for variables in script + users for each in variables.values())])
    for number, generator in enumerate(met.generators):
        bits = np.random.SeedSequence([*seed, number])
        if isinstance(generator, np.random.Generator):
            generator.bit_generator.state = type(generator.bit_generator)(bits).state
        elif with_modules or generator not in shared:
            generator.seed(int(bits.generate_state(1)[0]))
