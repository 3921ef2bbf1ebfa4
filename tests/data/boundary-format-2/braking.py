from ast_sampling import ASTSimulator, Categorical, Problem, Uniform


class Skid(ASTSimulator):
    def simulate(self, actions, s_0):
        speed, _, grip, *_ = s_0
        self._distance = max((52 - speed) / 50, grip - 0.6)
        return 0 if self._distance < 0 else -1, None

    def get_reward_info(self):
        return {"distance": self._distance}


def is_valid(initial_state, actions, signals):
    return initial_state[4] < 40 + initial_state[0]


problem = Problem(
    Skid(),
    None,
    horizon=2,
    initial_state={
        "speed": Uniform(20, 70, units="km/h"),
        "mass": 1500,
        "grip": Uniform(0.2, 1),
        "vehicle": Categorical(["car", "truck", "bike"]),
        "sun": Uniform(0, 90),
    },
    validity=is_valid,
)
