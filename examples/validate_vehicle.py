"""Validate a vehicle: find its likeliest collision, mend it, and see whether the mend holds."""

import tempfile

from ast_sampling import check, load_problem, replay, search
from ast_simulators import Crosswalk

problem = load_problem("crosswalk-easy")
stronger_brakes = problem.replace(simulator=Crosswalk(braking=10.5))

if __name__ == "__main__":
    report = check(problem)
    assert report, report

    with tempfile.TemporaryDirectory() as folder:
        before = search(problem, budget=100_000, out=folder)
        print(f"Likeliest collision: surprise {before.best.surprise:.1f}")

        outcomes = replay(folder, problem=stronger_brakes).outcomes
        print(f"With stronger brakes, {outcomes.count('failed')} of {len(outcomes)} still collide")

        # A clean replay is no proof: a slightly larger disturbance may bring a failure back.
        after = search(stronger_brakes, episodes=100, start_from=folder)
        print(f"Back after {after.first_failure_step} steps: surprise {after.best.surprise:.1f}")
