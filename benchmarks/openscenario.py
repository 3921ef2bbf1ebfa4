"""How fast a scenario runs on one core, with its sensor, controller and disturbances.

python benchmarks/openscenario.py ALKS_CUT_IN.xosc [--vary Ego_InitSpeed_Ve0_kph]

It exits with 1 below 10,000 steps a second, or at 5 ms or more to start an episode.
"""

import argparse
import statistics
import time

import numpy as np

from ast_simulators import OpenScenario

LEAST_STEPS_PER_SECOND = 10_000
MOST_START_SECONDS = 0.005


def measure(file: str, parameter: str, episodes: int) -> tuple[float, float]:
    """Steps a CPU second, starts included, and the median CPU seconds of a start."""
    simulator = OpenScenario(file, initial_state=[parameter])
    law, rng = simulator.disturbance(), np.random.default_rng(0)
    assert law is not None
    actions = law.from_normal(rng.standard_normal((episodes, simulator.horizon(), law.size)))
    default = float(simulator.scenario.parameters[parameter].default)
    states = default * rng.uniform(0.8, 1.0, (2, episodes, 1))  # each new, so that none is cached

    starts = []
    for state in states[0]:
        began = time.process_time()
        simulator.reset(state)
        starts.append(time.process_time() - began)

    began, steps = time.process_time(), 0
    for episode, state in zip(actions, states[1], strict=True):
        simulator.simulate(episode, state)
        steps += simulator.get_reward_info()["steps_run"]
    return steps / (time.process_time() - began), statistics.median(starts)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--vary", default="Ego_InitSpeed_Ve0_kph", help="a parameter to change")
    parser.add_argument("--episodes", type=int, default=100)
    options = parser.parse_args()
    speed, start = measure(options.file, options.vary, options.episodes)
    print(f"{speed:,.0f} steps a second; {1000 * start:.2f} ms to start with new parameters")
    return int(speed < LEAST_STEPS_PER_SECOND or start >= MOST_START_SECONDS)


if __name__ == "__main__":
    raise SystemExit(main())
