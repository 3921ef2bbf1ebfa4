"""Small simulators and rewards that several test files use."""

import ctypes
import os
import time

import numpy as np

from ast_sampling import ASTReward, ASTSimulator, Gaussian, Problem


class Walk(ASTSimulator):
    """Whole episodes only."""

    def __init__(self, limit=10.0):
        self.limit = limit

    def simulate(self, actions, s_0):
        x = s_0[0] + np.cumsum(actions[:, 0])
        hits = np.flatnonzero(np.abs(x) >= self.limit)
        self._distance = max(0.0, self.limit - np.abs(x).max())
        return (int(hits[0]) if hits.size else -1), x

    def get_reward_info(self):
        return {"distance": self._distance}


class StepWalk(ASTSimulator):
    """Steps only."""

    def __init__(self, limit=10.0):
        self.limit = limit

    def reset(self, s_0):
        self._x = s_0[0]
        return [self._x]

    def closed_loop_step(self, action):
        self._x += action[0]
        return [self._x]

    def is_goal(self):
        return abs(self._x) >= self.limit

    def get_reward_info(self):
        return {"distance": self.limit - abs(self._x), "body": {"x": self._x}}


class BlindWalk(Walk):
    def get_reward_info(self):
        return {}


def misbehave(fault):
    if fault == "segfault":
        ctypes.string_at(0)
    elif fault == "hang":
        time.sleep(600)
    elif fault == "spin":  # holds the interpreter's lock, so no thread of the worker can act
        ctypes.PyDLL(None).sleep(600)
    elif fault == "exit":
        os._exit(7)
    elif fault == "sys.exit":
        raise SystemExit(7)
    elif fault == "raise":
        raise ZeroDivisionError("the wheel came off")


class FaultyWalk(Walk):
    """Which fault an episode has depends on its first action, so a test can predict it."""

    def __init__(self, faults, share=0.02, limit=10.0):
        super().__init__(limit)
        self.faults, self.share = faults, share

    def fault_for(self, first_action):
        slot = int(abs(first_action) * 1e4 % 1 / self.share)
        return self.faults[slot] if first_action and slot < len(self.faults) else None

    def simulate(self, actions, s_0):
        misbehave(fault := self.fault_for(actions[0, 0]))
        index, x = super().simulate(actions, s_0)
        if fault == "nan":
            self._distance = np.nan
        return {"index": len(actions)}.get(fault, index), x * (
            np.nan if fault == "nan trace" else 1
        )


class Recording(ASTReward):
    """Encodes the framework's flags in the reward."""

    def give_reward(self, action, info):
        return action[0] + 100 * info["is_goal"] + 1000 * info["is_terminal"]


def walk(simulator=None, horizon=30, **changes):
    arguments = {"disturbance": Gaussian(std=[1.0]), "initial_state": [0.0]} | changes
    return Problem(simulator or Walk(), horizon=horizon, **arguments)
