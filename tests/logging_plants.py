"""One plant behind every route, logging in many ways. Workers import this, so it is light."""

from dataclasses import dataclass

import numpy as np

from ast_sampling import ASTSimulator, Gaussian, Problem, Signals

HORIZON = 5


@dataclass
class Plant:
    """A leaky integrator with a ripple, which may peak between two actions."""

    route: str = "episode"
    rows: int = 1
    declares_rows: bool = False
    form: str = "mapping"
    logs_start: bool = False
    stops_logging: bool = False
    gain: float = 1.0
    crash_at: float = np.inf
    index_type: type = int

    def log(self, actions):
        x, logged = 0.0, []
        for (push,) in actions:
            for row in range(self.rows):
                x = self.gain * x + push / self.rows
                logged.append(x + (row == 0) * abs(push) / 2)
        return np.reshape(logged, (-1, self.rows))

    def crash(self, log):
        hits = np.flatnonzero(log[:, -1] <= -self.crash_at)
        return int(hits[0]) if hits.size else -1


class Adapter(ASTSimulator):
    def __init__(self, plant):
        self.plant = plant

    def describe_signals(self):
        return Signals(0.5, rows_per_step=self.plant.rows if self.plant.declares_rows else 1)

    def play(self, actions, may_stop=True):
        plant = self.plant
        index = plant.crash(log := plant.log(actions))
        if plant.stops_logging and may_stop and index >= 0:
            log = log[: index + 1]
        return plant.index_type(index), np.r_[[0.0] * plant.logs_start, log.ravel()]

    def table(self, x):
        if self.plant.form == "records":
            return np.rec.fromarrays([-x, x], names="y,x")
        return [{"x": each} for each in x] if self.plant.form == "rows" else {"x": x}


class ByEpisodes(Adapter):
    def simulate(self, actions, s_0):
        index, x = self.play(actions)
        return index, self.table(x)


class ByPaths(Adapter):
    def batch_simulate_paths(self, paths, reward_function):
        for path in paths:
            index, x = self.play(path["actions"])
            path.update(failure_index=index, trace=self.table(x))


class ByBatches(Adapter):
    def simulate_batch(self, actions, s_0):
        indices, logs = zip(*(self.play(each, may_stop=False) for each in actions), strict=True)
        return np.array(indices), {"x": np.array(logs)}


class BySteps(Adapter):
    def reset(self, s_0):
        self._actions = []

    def closed_loop_step(self, action):
        self._actions.append(action.copy())
        self._log = self.plant.log(self._actions)

    def is_goal(self):
        is_crash = self.plant.crash(self._log) >= 0
        return str(is_crash) if self.plant.index_type is bool else is_crash

    def get_reward_info(self):
        return {"x": self._log[-1] if self.plant.rows > 1 else self._log[-1, 0]}


ROUTES = {"episode": ByEpisodes, "paths": ByPaths, "batch": ByBatches, "stepwise": BySteps}


def problem_of(plant, **rules):
    return Problem(ROUTES[plant.route](plant), Gaussian(1.0), HORIZON, **rules)
