"""The plants that are set aside. Whoever tunes a solver does not read this file."""

import numpy as np

from .plant import clip, lasting, plant, within


@plant(
    horizon=120,
    time_step=2.0,
    noise={"waves": 0.002, "current": 0.2, "compass": 0.02},
    autocorrelation=0.6,
    signals="cross_track heading rudder",
    margins=lambda s: [25 - s.cross_track, 32 + s.cross_track],
    gives="always(cross_track <= 25 and cross_track >= -32)",
)
def ship(actions, start, out):
    """Unstable on a straight course, with a slow and limited rudder, in coloured noise."""
    cross_track = heading = turn = rudder = 0.0
    for step, (waves, current, compass_error) in enumerate(actions):
        course = -np.arctan(cross_track / 250)
        command = clip(2 * (course - heading - compass_error) - 25 * turn, -0.45, 0.45)
        rudder += clip(command - rudder, -0.08, 0.08)
        turn += 2 * (0.08 * rudder + 0.2 * turn - 600 * turn**3 + 5 * waves) / 25
        turn = clip(turn, -0.08, 0.08)
        heading += 2 * turn
        cross_track += 2 * (6 * np.sin(heading) + current)
        out[step] = cross_track, heading, rudder


@plant(
    horizon=130,
    time_step=0.05,
    noise={"ground": 0.6, "wind": 0.2, "sensor": 0.03, "lift": 1.0, "daylight": 1.0},
    signals="floor_1 floor_2 floor_3 damper",
    margins=lambda s: [
        *within(s.floor_1, 7.0),
        *within(s.floor_2 - s.floor_1, 6.5),
        *within(s.floor_3 - s.floor_2, 5.5),
    ],
    gives="clipped distance",
    is_linear=True,
)
def tower(actions, start, out):
    """Linear, with three modes, idle channels, and a least of three drifts. In centimetres."""
    stiffness = np.array([220.0, 170.0, 90.0])
    place, speed, shear = np.zeros(4), np.zeros(4), np.zeros(4)  # from the ground up
    for step, (ground, wind, sensor_error, _lift, _daylight) in enumerate(actions):
        damper = -1.0 * (speed[3] + sensor_error)
        for _ in range(5):
            for floor in range(3):
                drift, rate = place[floor + 1] - place[floor], speed[floor + 1] - speed[floor]
                shear[floor] = stiffness[floor] * (drift + 0.003 * rate)
            for floor in range(3):
                roof = wind + damper if floor == 2 else 0.0
                speed[floor + 1] += 0.01 * (shear[floor + 1] - shear[floor] - ground + roof)
                place[floor + 1] += 0.01 * speed[floor + 1]
        out[step] = 100 * place[1], 100 * place[2], 100 * place[3], damper


@plant(
    horizon=72,
    time_step=300.0,
    noise={"uptake": 0.15, "sensor": 1.0},
    initial={"glucose": 0.4, "sensitivity": 0.08},
    signals="reading dose _glucose",
    margins=lambda s: [s._glucose - 3.5],
    gives="step distance",
)
def insulin_pump(actions, start, out):
    """Delayed insulin that cannot be taken back, and a pump that suspends. In mmol/l."""
    glucose = reading = 7 + start[0]
    depot = active = 1.0
    sensitivity, doses = np.exp(start[1]), np.ones(len(actions) + 3)
    for step, (uptake, sensor_error) in enumerate(actions):
        reading += 0.4 * (glucose + sensor_error - reading)
        doses[step + 3] = 0.0 if reading < 5 else clip(1 + 0.45 * (reading - 7), 0.0, 4.0)
        depot += 0.12 * (doses[step] - depot)
        active += 0.12 * (depot - active)
        glucose += 0.28 - 0.015 * glucose - 0.025 * sensitivity * active * glucose + uptake
        out[step] = reading, doses[step + 3], glucose


@plant(
    horizon=60,
    time_step=6.0,
    noise={"feed": 0.08, "inlet": 8.0, "thermocouple": 1.5},
    bound=2.0,
    signals="temperature _concentration jacket",
    margins=lambda s: [(365 - s.temperature) / 10],
    gives="distance",
)
def reactor(actions, start, out):
    """An exothermic stirred tank that runs away once its cooling saturates. Rates are a minute."""
    concentration, temperature, jacket = 0.73, 337.0, 303.0
    for step, (feed, inlet, thermocouple_error) in enumerate(actions):
        command = clip(303 - 3 * (temperature + thermocouple_error - 337), 294.0, 320.0)
        for _ in range(5):
            rate = 7.2e10 * np.exp(-8750 / min(temperature, 380.0)) * concentration
            concentration += 0.02 * (1 + feed - concentration - rate)
            heat = 350 + inlet - temperature + 209 * rate + 2.09 * (jacket - temperature)
            temperature += 0.02 * heat
            jacket += 0.02 * (command - jacket) / 0.1
        out[step] = temperature, concentration, jacket


@plant(
    horizon=70,
    time_step=1.0,
    noise={"traction": 0.28, "odometer": 15.0},
    signals="remaining speed advice",
    margins=lambda s: [s.remaining / 10],
    gives="distance",
)
def train_advisory(actions, start, out):
    """A driver is advised to coast, brake or brake hard for a signal, and takes 3 s to react."""
    remaining, speed, braking = 800.0, 20.0, 0.0
    advice = np.zeros(len(actions) + 3)
    for step, (traction, odometer_error) in enumerate(actions):
        needed = speed**2 / (2 * max(remaining + odometer_error - 70, 1.0))
        advice[step + 3] = 2.0 if needed > 0.6 else 1.0 if needed > 0.35 else 0.0
        braking += 0.5 * (0.42 * advice[step] - braking)
        speed = max(speed + traction - braking - 0.02, 0.0)
        remaining -= speed
        out[step] = remaining, speed, advice[step + 3]


@plant(
    horizon=110,
    time_step=0.1,
    noise={"gust": 0.05, "stick": 0.02},
    is_logistic=True,
    signals="attack pitch pitch_rate elevator",
    margins=lambda s: [lasting(12 - s.attack, 4)],
    gives="always(eventually[0, 0.3s](attack <= 12))",
)
def pitch_control(actions, start, out):
    """A late pilot and a rate-limited elevator, which oscillate together. Signals in degrees."""
    attack = pitch = pitch_rate = elevator = 0.0
    commands = np.zeros(len(actions) + 2)
    for step, (gust, stick) in enumerate(actions):
        commands[step + 2] = -0.55 * pitch + stick
        for _ in range(4):
            wanted = clip(commands[step] - 0.12 * pitch_rate, -0.35, 0.35)
            elevator += 0.025 * clip(15 * (wanted - elevator), -0.25, 0.25)
            pitch_rate += 0.025 * (7 * elevator - 3 * (attack + gust) - 1.1 * pitch_rate)
            attack += 0.025 * (pitch_rate - 0.9 * (attack + gust))
            pitch += 0.025 * pitch_rate
        out[step] = 3 + 57.3 * attack, 57.3 * pitch, 57.3 * pitch_rate, 57.3 * elevator
