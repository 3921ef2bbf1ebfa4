"""Quick runs that fail on the example cut-in, for the tests of its export."""

import numpy as np
from scenario_files import copy_example, edit

from ast_sampling import Categorical, Gaussian, Uniform, search
from ast_simulators import OpenScenario

_RANGES = {"Ahead_m": Uniform(20, 22), "Model": Categorical(["car", "van"], [1e-6, 1 - 1e-6])}


def edited(folder, groups=""):
    """A copy of the example, with more maneuver groups."""
    file = copy_example(folder) / "cut_in.xosc"
    edit(file, "</ManeuverGroup>", "</ManeuverGroup>" + groups)
    return file


def event(actor, action, condition, delay=0):
    return (
        '<ManeuverGroup name="More" maximumExecutionCount="1">'
        f'<Actors selectTriggeringEntities="false"><EntityRef entityRef="{actor}"/></Actors>'
        f'<Maneuver name="More"><Event name="More" priority="parallel"><Action name="More">{action}'
        f'</Action><StartTrigger><ConditionGroup><Condition name="When" delay="{delay}" '
        f'conditionEdge="none"><ByValueCondition>{condition}</ByValueCondition></Condition>'
        "</ConditionGroup></StartTrigger></Event></Maneuver></ManeuverGroup>"
    )


def found(file, initial_state=_RANGES, dropout=0.97, **changes):
    """The sensor loses most of its range, so the default controller brakes, but too late."""
    channels = {
        "Other_speed": Gaussian(1.0),
        "Other_lateral": Gaussian(0.2),
        "sensor_dropout": dropout,
    }
    problem = OpenScenario(file).problem(initial_state, disturbance=channels, horizon=160)
    out = file.parent.parent / "run" if file.parent.name == "cut_in" else "run"
    return search(
        problem.replace(**changes), solver="random", episodes=4, keep=1, workers=0, out=out
    )


def recurrence(file, steps=300, **options):
    """The failure index and the trace, with a controller in the loop and nothing disturbed."""
    return OpenScenario(file, channels=[], **options).simulate(np.zeros((steps, 0)), np.zeros(0))
