"""Runs a study through a folder of job files. Stop it at any time, and run it again to go on.

Usage: python farm.py [EPISODES]
"""

import subprocess
import sys
from pathlib import Path

from ast_sampling import Study, ask, tell

HERE, STUDY = Path(__file__).parent, Path("runs/farm")
JOBS, ANSWERS = STUDY / "jobs", STUDY / "answers"


def run_the_jobs():
    """A real farm would submit them to its scheduler, and come back tomorrow."""
    command = [sys.executable, HERE / "machine.py", JOBS, ANSWERS]
    for machine in [subprocess.Popen(command) for _ in range(2)]:
        machine.wait()


def collect_the_answers():
    """Returns how many were accepted."""
    count = 0
    for file in ANSWERS.glob("*.json"):
        if not (told := tell(STUDY, file)):
            print(told)
        file.rename(file.with_suffix(".told" if told else ".refused"))
        count += len(told.accepted)
    return count


if __name__ == "__main__":
    if not STUDY.exists():
        episodes = sys.argv[1] if sys.argv[1:] else 160
        Study(HERE / "following.toml", out=STUDY, episodes=episodes, batch=16).close()
    collect_the_answers()
    while (asked := ask(STUDY, out=JOBS)).requests:
        run_the_jobs()
        if not collect_the_answers():
            sys.exit("No answer was accepted. Mend the machines, and run this again.")
    print(asked.result)
