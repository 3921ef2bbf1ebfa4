"""Problems whose failing regions are known."""

import numpy as np

from ast_sampling import ASTSimulator, Categorical, Problem, Uniform


class Region(ASTSimulator):
    """Fails where `margin` of the state's values, plus all the actions, is negative."""

    def __init__(self, margin, has_distance=True):
        self.margin, self.has_distance = margin, has_distance

    def simulate(self, actions, s_0):
        self._distance = self.margin(*s_0) + actions.sum()
        # At the last step, since it depends on every action.
        index = len(actions) - 1 if self._distance < 0 else -1
        return index, {"first": np.full(len(actions), s_0[0])}

    def get_reward_info(self):
        return {"distance": self._distance} if self.has_distance else {}


class Latching(ASTSimulator):
    """Once it has come close, it brakes early in every later episode."""

    def __init__(self, has_distance=True):
        self.has_distance, self._is_primed = has_distance, False

    def simulate(self, actions, s_0):
        self._distance = 0.7 - s_0[0] + self._is_primed
        self._is_primed |= self._distance < 0
        return 0 if self._distance < 0 else -1, None

    def get_reward_info(self):
        return {"distance": self._distance} if self.has_distance else {}


def noisy_margin(x, y):
    return 0.5 - x + np.random.normal(0, 0.01)


def in_a_cube(margin, size=3, disturbance=None, has_distance=True, **options):
    ranges = {f"p{place}": Uniform(0, 1) for place in range(size)}
    return Problem(Region(margin, has_distance), disturbance, 1, ranges, **options)


def skid(speed, mass, grip, vehicle, sun):
    return np.maximum((52 - speed) / 50, grip - 0.6)


SKID_SHARE = 18 / 50 * 0.4 / 0.8
braking = Problem(
    Region(skid),
    None,
    horizon=2,
    initial_state={
        "speed": Uniform(20, 70, units="km/h"),
        "mass": 1500,
        "grip": Uniform(0.2, 1),
        "vehicle": Categorical(["car", "=truck()", "<b>bike"]),
        "sun": Uniform(0, 90),
    },
    name="braking",
)


def states_of(problem, count=4000):
    normals = np.random.default_rng(99).standard_normal((count, problem.space.initial_size))
    return problem.space.initial_states(normals)


def overlap(found, problem):
    """The intersection over the union, of the mapped failing region and the true one."""
    states = states_of(problem)
    fails, mapped = problem.simulator.margin(*states.T) < 0, found.predict(states) > 0.5
    return (fails & mapped).sum() / (fails | mapped).sum()
