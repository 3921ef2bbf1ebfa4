"""One machine of a job farm. It runs job files, and needs nothing of ast-sampling.

Usage: python machine.py JOBS ANSWERS
"""

import json
import sys
from pathlib import Path

TIME_STEP = 0.5


def simulate(initial_state, actions):
    """A cruise control that follows a lead car."""
    (gap,), closing_speed = initial_state, 0.0
    trace = {"gap": [], "closing_speed": []}
    for (lead_acceleration,) in actions:
        acceleration = max(-3.0, min(2.0, 0.2 * (gap - 12) - 0.7 * closing_speed))
        closing_speed += (acceleration - lead_acceleration) * TIME_STEP
        gap -= closing_speed * TIME_STEP
        trace["gap"].append(gap)
        trace["closing_speed"].append(closing_speed)
    return trace


def work(jobs, answers):
    answers.mkdir(exist_ok=True)
    for file in jobs.glob("*.json"):
        try:
            taken = file.rename(file.with_suffix(".taken"))
        except FileNotFoundError:  # another machine was faster
            continue
        job = json.loads(taken.read_text())
        try:
            # The study finds the failure itself, from the requirement and the trace.
            answer = {"failure_index": -1, "trace": simulate(job["initial_state"], job["actions"])}
        except Exception as error:
            answer = {"error": repr(error)}
        taken.write_text(json.dumps({"id": job["id"]} | answer))
        taken.rename(answers / file.name)  # so that no one reads half an answer


if __name__ == "__main__":
    work(*map(Path, sys.argv[1:]))
