"""Two models of the ARCH-COMP falsification competition, from their equations and tables.

These are its instance 2: uniform inputs, each held for 5 s. They are not the Simulink models, so
published figures are near rivals, not exact ones. Each returns its fine trace, and the
requirements are formulas over it.
"""

import numpy as np
from numba import njit

from ast_sampling import ASTSimulator, Problem, Signals, Uniform

from .plant import clip

HOLD = 5.0
TICK = 0.01  # of the integration

# The engine's torque in ft lb: a row for each throttle, and a column for each speed.
THROTTLES = np.array([0.0, 20, 30, 40, 50, 60, 70, 80, 90, 100])
ENGINE_SPEEDS = np.arange(800.0, 4801, 400)
TORQUES = np.array(
    [
        [-40.0, -44, -49, -53, -57, -61, -65, -70, -74, -78, -82],
        [215, 117, 85, 66, 44, 29, 10, -2, -13, -22, -32],
        [245, 208, 178, 148, 122, 104, 85, 66, 48, 33, 18],
        [264, 260, 241, 219, 193, 167, 152, 133, 119, 96, 85],
        [264, 279, 282, 275, 260, 238, 223, 208, 189, 171, 152],
        [267, 290, 293, 297, 290, 275, 260, 256, 234, 212, 193],
        [267, 297, 305, 305, 305, 301, 293, 282, 267, 249, 226],
        [267, 301, 308, 312, 319, 323, 319, 316, 297, 279, 253],
        [267, 301, 312, 319, 327, 327, 327, 327, 312, 293, 267],
        [267, 301, 312, 319, 327, 334, 334, 334, 319, 305, 275],
    ]
)
# The torque converter: the ratio of its speeds, its K factor, and the ratio of its torques.
SPEED_RATIOS, K_FACTORS, TORQUE_RATIOS = np.array(
    [
        [0.0, 137.4652, 2.232],
        [0.1, 137.065, 2.075],
        [0.2, 135.8644, 1.975],
        [0.3, 135.6644, 1.846],
        [0.4, 137.5653, 1.72],
        [0.5, 140.3666, 1.564],
        [0.6, 145.2689, 1.409],
        [0.7, 152.8725, 1.254],
        [0.8, 162.9773, 1.096],
        [0.81, 164.2779, 1.08],
        [0.82, 166.1788, 1.061],
        [0.83, 167.9797, 1.043],
        [0.84, 170.0807, 1.028],
        [0.85, 172.782, 1.012],
        [0.86, 175.3832, 1.002],
        [0.87, 179.5852, 1.002],
        [0.88, 183.5871, 1.001],
        [0.89, 189.8901, 0.998],
        [0.9, 197.6938, 0.999],
        [0.92, 215.9024, 1.001],
        [0.94, 244.516, 1.002],
    ]
).T.copy()
# The speeds in mph at which to leave each gear: a row for each, and a column for each throttle.
UP_THROTTLES = np.array([0.0, 25, 35, 50, 90, 100])
UP_SPEEDS = np.array(
    [[10, 10, 15, 23, 40, 40], [30, 30, 30, 41, 70, 70], [50, 50, 50, 60, 100, 100], [1e6] * 6]
)
DOWN_THROTTLES = np.array([0.0, 5, 40, 50, 90, 100])
DOWN_SPEEDS = np.array(
    [[0.0] * 6, [5, 5, 5, 5, 30, 30], [20, 20, 25, 30, 50, 50], [35, 35, 40, 50, 80, 80]]
)
DRIVE_RATIOS = 3.23 * np.array([2.393, 1.45, 1.0, 0.677])  # each gear's, with the final drive
ENGINE_INERTIA, VEHICLE_INERTIA = 0.021991488, 12.094148
MPH_PER_RPM = 2 * np.pi * 60 / 5280  # of a wheel whose radius is a foot
KEEPING, CHASING, BRAKING = range(3)


@njit(cache=True)
def _lookup(x, xs, ys):
    """Linear between the entries, and beyond them."""
    right = clip(np.searchsorted(xs, x, side="right"), 1, len(xs) - 1)
    share = (x - xs[right - 1]) / (xs[right] - xs[right - 1])
    return ys[right - 1] + share * (ys[right] - ys[right - 1])


@njit(cache=True)
def _accelerations(rpm, speed, gear, torques, brake):
    speed_ratio = speed / MPH_PER_RPM * DRIVE_RATIOS[gear] / rpm
    taken = (rpm / _lookup(speed_ratio, SPEED_RATIOS, K_FACTORS)) ** 2
    given = taken * _lookup(speed_ratio, SPEED_RATIOS, TORQUE_RATIOS) * DRIVE_RATIOS[gear]
    resistance = np.sign(speed) * (40 + 0.02 * speed**2 + brake)
    return (
        (_lookup(rpm, ENGINE_SPEEDS, torques) - taken) / ENGINE_INERTIA,
        (given - resistance) / VEHICLE_INERTIA * MPH_PER_RPM,
    )


@njit(cache=True)
def transmission(actions, out):
    """A row every 0.04 s from time 0. A shift must be called for at three rows on end."""
    rpm, speed, gear, shift, called = 1000.0, 0.0, 0, 0, 0
    torques, rows = np.empty(len(ENGINE_SPEEDS)), len(out) // len(actions)
    for row in range(len(out)):
        throttle, brake = actions[min(row // rows, len(actions) - 1)]
        if row % rows == 0:
            for column in range(len(torques)):
                torques[column] = _lookup(throttle, THROTTLES, TORQUES[:, column])
        is_fast = speed > _lookup(throttle, UP_THROTTLES, UP_SPEEDS[gear])
        is_slow = speed < _lookup(throttle, DOWN_THROTTLES, DOWN_SPEEDS[gear])
        call = 1 if is_fast else -1 if is_slow else 0
        if shift == 0:
            shift, called = call, row
        elif call != shift:
            shift = 0
        elif row - called == 2:
            gear, shift = clip(gear + shift, 0, 3), 0
        out[row] = speed, rpm, gear + 1.0
        for _ in range(4):
            first = _accelerations(rpm, speed, gear, torques, brake)
            guess = clip(rpm + TICK * first[0], 600.0, 6000.0)
            second = _accelerations(guess, speed + TICK * first[1], gear, torques, brake)
            rpm = clip(rpm + TICK * (first[0] + second[0]) / 2, 600.0, 6000.0)
            speed += TICK * (first[1] + second[1]) / 2


@njit(cache=True)
def _next_mode(mode, gap):
    if mode == KEEPING:
        return CHASING if gap >= 15 else BRAKING if gap <= 5 else KEEPING
    if mode == CHASING:
        return KEEPING if gap <= 10 else CHASING
    return CHASING if gap >= 20 else BRAKING


@njit(cache=True)
def chasing_cars(actions, out):
    """The gaps between five cars, every 0.1 s from time 0. The signs are the competition's."""
    place, speed, modes = np.arange(0.0, 50, 10), np.zeros(5), np.full(5, KEEPING)
    rows = len(out) // len(actions)
    for row in range(len(out)):
        throttle, brake = actions[min(row // rows, len(actions) - 1)]
        for car in range(4):
            out[row, car] = place[car + 1] - place[car]
        for _ in range(10):
            for car in range(4, -1, -1):  # from the back, so that each sees the same instant
                push, drag, direction = -throttle, brake, 1
                if car:
                    mode = modes[car] = _next_mode(modes[car], place[car] - place[car - 1])
                    push, drag = 1.0 * (mode == CHASING), 1.0 * (mode == BRAKING)
                    direction = 1 if mode == KEEPING else -1
                gain = TICK * (push - drag * speed[car]) * (1 - drag * TICK / 2)
                place[car] += direction * TICK * (speed[car] + gain / 2)
                speed[car] += gain


class HeldInputs(ASTSimulator):
    def describe_signals(self):
        return Signals(time_step=HOLD, units=self.units, rows_per_step=self.rows)

    def simulate_batch(self, actions, s_0):
        out = np.empty((len(actions), actions.shape[1] * self.rows + 1, len(self.units)))
        for episode in zip(np.array(actions, order="C"), out, strict=True):
            self.model(*episode)
        trace = dict(zip(self.units, np.moveaxis(out, 2, 0), strict=True))
        return np.full(len(actions), -1), trace


class Transmission(HeldInputs):
    model, rows, high = staticmethod(transmission), 125, (100, 325)

    def __init__(self) -> None:
        self.units = {"speed": "mph", "rpm": "rpm", "gear": ""}


class ChasingCars(HeldInputs):
    model, rows, high = staticmethod(chasing_cars), 50, (1, 1)

    def __init__(self) -> None:
        self.units = {f"gap_{car}": "m" for car in range(1, 5)}


def _keeps_gear(gear: int) -> str:
    inside, soon = f"abs(gear - {gear}) < 0.5", "eventually[0.001, 0.1]"
    entered = f"not ({inside}) and {soon}({inside})"
    return f"always[0, 30](({entered}) implies {soon}(always[0, 2.5]({inside})))"


def _stays_slow(*limits: tuple[int, int]) -> str:
    slow = " and ".join(f"always[0, {seconds}](speed < {mph})" for seconds, mph in limits)
    return f"always[0, 30](rpm < 3000) implies ({slow})"


# Each one's horizon and formula. A gear entered at 30 s is judged to 32.6 s, in a seventh action.
REQUIREMENTS = {
    "AT1": (6, "always[0, 20](speed < 120)"),
    "AT2": (6, "always[0, 10](rpm < 4750)"),
    **{f"AT5{gear}": (7, _keeps_gear(gear)) for gear in range(1, 5)},
    "AT6a": (6, _stays_slow((4, 35))),
    "AT6b": (6, _stays_slow((8, 50))),
    "AT6c": (6, _stays_slow((20, 65))),
    "AT6abc": (6, _stays_slow((4, 35), (8, 50), (20, 65))),
    "CC1": (20, "always[0, 100](gap_4 <= 40)"),
    "CC2": (20, "always[0, 70](eventually[0, 30](gap_4 >= 15))"),
    "CC3": (20, "always[0, 80](always[0, 20](gap_1 <= 20) or eventually[0, 20](gap_4 >= 40))"),
    "CC4": (20, "always[0, 65](eventually[0, 30](always[0, 5](gap_4 >= 8)))"),
    "CC5": (
        20,
        "always[0, 72](eventually[0, 8]("
        "always[0, 5](gap_1 >= 9) implies always[5, 20](gap_4 >= 9)))",
    ),
    "CCx": (20, " and ".join(f"always[0, 50](gap_{car} > 7.5)" for car in range(1, 5))),
}


def problem(name: str) -> Problem:
    horizon, formula = REQUIREMENTS[name]
    simulator = Transmission() if name.startswith("AT") else ChasingCars()
    inputs = Uniform([0, 0], simulator.high, names=["throttle", "brake"])
    return Problem(simulator, inputs, horizon, requirements={name: formula}, name=name)
