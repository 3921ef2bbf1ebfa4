"""Plug in your own simulator and reward: a car follows another, by a radar that drifts."""

import numpy as np

from ast_sampling import ASTReward, ASTSimulator, Gaussian, Problem, search

DT = 0.2


class Following(ASTSimulator):
    def reset(self, s_0):
        self._gap, self._speed = s_0
        self._lead_speed = self._speed
        return self._observation()

    def closed_loop_step(self, action):
        lead_acceleration, radar_error = action
        wanted = 0.2 * (self._gap + radar_error - self._speed) - 0.5 * self._closing_speed()
        self._speed = max(0.0, self._speed + DT * np.clip(wanted, -4, 2))
        self._lead_speed = max(0.0, self._lead_speed + DT * lead_acceleration)
        self._gap -= DT * self._closing_speed()
        return self._observation()

    def is_goal(self):
        return self._gap <= 0

    def get_reward_info(self):
        return {"distance": self._gap, "closing_speed": self._closing_speed()}

    def _closing_speed(self):
        return self._speed - self._lead_speed

    def _observation(self):
        return np.array([self._gap, self._speed, self._lead_speed])


class HardImpact(ASTReward):
    """Prefers likely collisions, and among those the fast ones."""

    def give_reward(self, action, info):
        if info["is_goal"]:
            return 2 * info["closing_speed"] - info["surprise"]
        if info["is_terminal"]:
            return -1000 * (1 + info["scaled_distance"])
        return -info["surprise"]


problem = Problem(
    Following,
    disturbance={
        "lead_acceleration": Gaussian(1.0, low=-8, high=3, autocorrelation=0.8, units="m/s²"),
        "radar_error": Gaussian(1.5, autocorrelation=0.95, units="m"),
    },
    horizon=40,
    initial_state={"gap": Gaussian(2.0, mean=20, low=10, units="m"), "speed": 20.0},
    reward=HardImpact(),
)

if __name__ == "__main__":
    print(search(problem, budget=40_000))
