"""The words and symbols of formulas."""

import numpy as np

NAME = r"[^\W\d]\w*"
NUMBER = r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"

SPELLINGS = {
    short: word
    for word, shorts in {
        "always": "G",
        "eventually": "F",
        "historically": "H",
        "once": "O",
        "next": "X",
        "prev": "Y",
        "s_next": "sX",
        "s_prev": "sY",
        "until": "U",
        "unless": "W",
        "since": "S",
        "not": "!",
        "and": "& &&",
        "or": "| ||",
        "implies": "-> =>",
        "iff": "<->",
        "!=": "!== ≠",
        "<=": "≤",
        ">=": "≥",
    }.items()
    for short in shorts.split()
}
TRUTHS = {"true": 1.0, "false": 0.0}
ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "**": np.power}
FUNCTIONS: dict[str, np.ufunc] = {
    "abs": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "pow": np.power,
    "min": np.minimum,
    "max": np.maximum,
    "sin": np.sin,
    "cos": np.cos,
    "tan": np.tan,
    "atan2": np.arctan2,
    "hypot": np.hypot,
    "prev": np.positive,  # what it does to a constant
}
