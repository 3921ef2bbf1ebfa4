"""Numbers in words, and the words that several results must share."""

OWN_FAILURE = "the simulator's own failure"
"""What stands beside the requirements, for a failure that broke none."""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(steps: int, time_step: float | None) -> str:
    return counted(steps, "step") if time_step is None else f"{steps * time_step:.6g} s"


def listed(words: list[str], last_joint: str = " and ") -> str:
    return last_joint.join(filter(None, [", ".join(words[:-1]), words[-1]]))
