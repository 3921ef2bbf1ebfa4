"""The plants that solvers may be tuned on. Units are SI unless a plant says otherwise."""

import numpy as np

from .plant import clip, lasting, plant, within


@plant(
    horizon=80,
    time_step=0.1,
    noise={"side_wind": 0.5, "camera_offset": 0.2, "camera_heading": 0.01},
    signals="offset heading slip yaw_rate steering",
    margins=lambda s: within(s.offset, 0.6),
    gives="step distance",
    is_linear=True,
)
def lane_keeping(actions, start, out):
    """Linear: a single-track car at 25 m/s, steered from a camera."""
    offset = heading = slip = yaw_rate = steering = 0.0
    for step, (wind, offset_error, heading_error) in enumerate(actions):
        command = -0.012 * (offset + offset_error) - 0.3 * (heading + heading_error)
        for _ in range(5):
            front = 80e3 * (steering - (slip + 1.2 * yaw_rate) / 25)
            rear = -90e3 * (slip - 1.5 * yaw_rate) / 25
            slip += 0.02 * ((front + rear) / 1500 - 25 * yaw_rate + wind)
            yaw_rate += 0.02 * (1.2 * front - 1.5 * rear) / 2500
            heading += 0.02 * yaw_rate
            offset += 0.02 * (slip + 25 * heading)
            steering += 0.02 * (command - steering) / 0.15
        out[step] = offset, heading, slip, yaw_rate, steering


@plant(
    horizon=100,
    time_step=0.2,
    noise={"lead": 1.0, "radar_1": 1.0, "radar_2": 1.0, "radar_3": 1.0},
    signals="gap_1 gap_2 gap_3 speed_0 speed_1 speed_2 speed_3",
    margins=lambda s: [s.gap_1 - 2, s.gap_2 - 2, s.gap_3 - 2],
    gives="distance",
    is_linear=True,
)
def platoon(actions, start, out):
    """Linear, and a least of three gaps. The nearest gap at rest is not the one to attack."""
    wanted = np.array([7.0, 8.0, 8.5])
    gap, speed, acceleration = wanted.copy(), np.full(4, 20.0), np.zeros(3)
    for step, action in enumerate(actions):
        speed[0] += 0.2 * (action[0] - 0.2 * (speed[0] - 20))
        for car in range(3):
            opening = speed[car] - speed[car + 1]
            error = gap[car] + action[car + 1] - wanted[car] - 0.3 * (speed[car + 1] - 20)
            acceleration[car] += 0.2 * (0.4 * error + 0.6 * opening - acceleration[car]) / 0.5
            speed[car + 1] += 0.2 * acceleration[car]
            gap[car] += 0.2 * opening
        out[step, :3], out[step, 3:] = gap, speed


@plant(
    horizon=60,
    time_step=0.05,
    noise={"push": 2.0, "encoder": 0.04},
    signals="angle rate torque",
    margins=lambda s: within(s.angle, 0.8),
    gives="clipped distance",
)
def pendulum(actions, start, out):
    """Saturating: upright until gravity outgrows the motor."""
    angle = rate = 0.0
    for step, (push, encoder_error) in enumerate(actions):
        torque = clip(-25 * (angle + encoder_error) - 6 * rate, -3.0, 3.0)
        rate += 0.05 * (9.81 * np.sin(angle) - 0.1 * rate + torque + push)
        angle += 0.05 * rate
        out[step] = angle, rate, torque


@plant(
    horizon=80,
    time_step=0.1,
    noise={"lead": 2.0, "radar_range": 1.0, "radar_rate": 1.0},
    signals="gap speed lead_speed acceleration is_braking",
    margins=lambda s: [s.gap - 2],
    gives="step distance",
)
def emergency_braking(actions, start, out):
    """Switching: gentle cruise control, and full braking while a collision looks near."""
    gap, speed, lead_speed, acceleration, is_braking = 18.0, 20.0, 20.0, 0.0, False
    for step, (lead, range_error, rate_error) in enumerate(actions):
        seen_gap, closing = gap + range_error, speed - lead_speed + rate_error
        is_braking = closing > 0.5 if is_braking else seen_gap < 1.4 * closing
        cruise = clip(0.15 * (seen_gap - 0.9 * speed) - 0.45 * closing, -2.5, 1.5)
        acceleration += 0.1 * ((-7.0 if is_braking else cruise) - acceleration) / 0.4
        speed = max(speed + 0.1 * acceleration, 0.0)
        lead_speed = max(lead_speed + 0.1 * lead, 0.0)
        gap += 0.1 * (lead_speed - speed)
        out[step] = gap, speed, lead_speed, acceleration, 1.0 * is_braking


@plant(
    horizon=120,
    time_step=0.1,
    noise={"gust": 0.7, "steering": 0.014, "grade": 0.03, "rain": 1.0, "radio": 1.0, "lamp": 1.0},
    signals="hitch hitch_rate yaw_rate speed wiper",
    margins=lambda s: within(s.hitch, 0.35),
    gives="always(abs(hitch) <= 0.35)",
)
def trailer(actions, start, out):
    """Oscillating, with tyres that saturate, damping that falls with speed, and idle channels."""
    hitch = hitch_rate = yaw_rate = wiper = 0.0
    speed = 27.0
    for step, (gust, steering, grade, rain, _radio, _lamp) in enumerate(actions):
        for _ in range(4):
            tyres = 4.5 * np.tanh(hitch / 0.3)
            damping = 0.7 - 0.08 * (speed - 27)
            yaw_rate += 0.025 * (25 * steering + 1.2 * hitch - 4 * yaw_rate)
            hitch_rate += 0.025 * (gust - tyres - damping * hitch_rate - 3 * yaw_rate)
            hitch += 0.025 * hitch_rate
        speed += 0.1 * (0.5 * (27 - speed) - 9.81 * grade)
        wiper += 0.2 * (rain - wiper)
        out[step] = hitch, hitch_rate, yaw_rate, speed, wiper


@plant(
    horizon=100,
    time_step=0.1,
    noise={"camber": 0.02, "video_offset": 0.2},
    autocorrelation=0.8,
    signals="offset",
    margins=lambda s: within(s.offset, 1.2),
    gives="always(offset <= 1.2 and offset >= -1.2)",
)
def remote_driving(actions, start, out):
    """Delayed by half a second, rate-limited, in coloured noise, and with one signal."""
    offset = heading = steering = 0.0
    commands = np.zeros(len(actions) + 5)
    for step, (camber, video_error) in enumerate(actions):
        commands[step + 5] = -0.035 * (offset + video_error) - 0.5 * heading
        steering += clip(commands[step] - steering, -0.012, 0.012)
        heading += 0.1 * (8 * np.tan(steering) / 2.8 + camber)
        offset += 0.1 * 8 * np.sin(heading)
        out[step, 0] = offset


@plant(
    horizon=40,
    time_step=1.0,
    noise={"intruder": 0.5, "altimeter": 10.0, "own": 0.3},
    initial={"height": 20.0, "climb": 1.0},
    signals="height own_climb intruder_climb ahead advisory",
    margins=lambda s: [(s.height - 30, -s.height - 30, s.ahead - 250)],
    gives="step distance",
)
def collision_avoidance(actions, start, out):
    """Discrete advisories to climb or descend, which the pilot follows after four seconds."""
    height, intruder_climb, own_climb = 180 + start[0], start[1], 0.0
    advisory, age = 0.0, 0
    for step, (intruder, altimeter_error, own) in enumerate(actions):
        left = len(actions) - 1 - step
        miss = height + altimeter_error + left * (intruder_climb - own_climb)
        if advisory == 0 and left < 25 and abs(miss) < 90:
            advisory = -1.0 if miss > 0 else 1.0
        elif abs(advisory) == 1 and age > 8 and abs(miss) < 50:
            advisory *= 2
        age += advisory != 0
        wanted = 2.5 * advisory if age > 4 else 0.0
        own_climb += clip(0.5 * (wanted - own_climb), -1.0, 1.0) + own
        intruder_climb += intruder - 0.05 * intruder_climb
        height += intruder_climb - own_climb
        out[step] = height, own_climb, intruder_climb, 100.0 * left, advisory


@plant(
    horizon=75,
    time_step=1.0,
    noise={"load": 0.7, "thermometer": 0.7},
    signals="temperature _coolant fan",
    margins=lambda s: [lasting(43 - s.temperature, 6)],
    gives="always(temperature > 43 implies eventually[0, 5s](temperature <= 43))",
)
def battery_cooling(actions, start, out):
    """A relay with hysteresis, a hidden state, and a deadline to recover by. In degrees C."""
    temperature, coolant, fan = 38.0, 33.0, 0.0
    for step, (load, thermometer_error) in enumerate(actions):
        seen = temperature + thermometer_error
        fan = 1.0 if seen > 42 else 0.0 if seen < 39 else fan
        flow = 0.08 * (temperature - coolant)
        temperature += 0.45 * (1 + load) - flow
        coolant += 0.6 * flow - (0.025 + 0.03 * fan) * (coolant - 25)
        out[step] = temperature, coolant, fan


@plant(
    horizon=90,
    time_step=0.05,
    noise={"steering": 0.03, "bank": 0.02},
    bound=1.0,
    signals="roll roll_rate lateral speed _transfer",
    margins=lambda s: within(s._transfer, 1.0),
    gives="distance",
)
def rollover(actions, start, out):
    """Bounded inputs, and stability control. The margin mixes signals, and is not one of them."""
    roll = roll_rate = lateral = 0.0
    speed = 25.0
    for step, (steering, bank) in enumerate(actions):
        demand = 7 * np.tanh(speed**2 * steering / 4.5 / 7)
        lateral += 0.05 * (demand - lateral) / 0.25
        roll_rate += 0.05 * (0.6 * (lateral + 9.81 * bank) - 30 * roll - 2.2 * roll_rate)
        roll += 0.05 * roll_rate
        if abs(roll) > 0.06:
            speed -= 0.05 * 4
        out[step] = roll, roll_rate, lateral, speed, 7.5 * roll + 0.5 * roll_rate


@plant(
    horizon=100,
    time_step=0.1,
    noise={"draught": 0.7, "barometer": 0.25},
    is_logistic=True,
    signals="altitude climb thrust _integral",
    margins=lambda s: [s.altitude - 0.3, 3.6 - s.altitude],
    gives="step distance",
)
def drone(actions, start, out):
    """An integrator that winds up, logistic noise, and a ceiling that is nearer than the floor."""
    altitude, climb, thrust, integral = 2.2, 0.0, 0.0, 0.0
    for step, (draught, barometer_error) in enumerate(actions):
        error = 2.2 - altitude - barometer_error
        integral += 0.1 * error
        command = clip(3 * error + 1.2 * integral - 2.2 * climb, -5.0, 0.8)
        thrust += 0.1 * (command - thrust) / 0.25
        climb += 0.1 * (thrust + draught - 0.1 * climb * abs(climb))
        altitude += 0.1 * climb
        out[step] = altitude, climb, thrust, integral


@plant(
    horizon=60,
    time_step=0.5,
    noise={"demand": 0.05},
    signals="frequency _turbine battery",
    margins=lambda s: [s.frequency - 49.2],
    gives="clipped distance",
)
def power_grid(actions, start, out):
    """A dead band, a slow turbine, and a battery that runs flat. In hertz and shares of load."""
    error = valve = turbine = 0.0
    charge = 0.08
    for step, (demand,) in enumerate(actions):
        for _ in range(5):
            beyond = error - clip(error, -0.05, 0.05)
            battery = clip(-0.2 * beyond, -0.04, min(0.04, charge / 0.5))
            charge -= 0.1 * battery
            valve += 0.1 * (clip(-0.35 * beyond, -0.1, 0.1) - valve) / 0.5
            turbine += 0.1 * (valve - turbine) / 5
            error += 0.1 * 5 * (turbine + battery - demand - 0.02 * error)
        out[step] = 50 + error, turbine, battery


@plant(
    horizon=150,
    time_step=0.2,
    noise={"wind": 0.14, "drive": 0.14, "hoist": 0.1},
    initial={"swing": 0.005, "trolley": 0.05},
    signals="trolley swing",
    margins=lambda s: [1.5 - s.trolley - 10 * s.swing],
    gives="distance",
    is_linear=True,
)
def crane(actions, start, out):
    """Linear and lightly damped, with no rates in the trace, from a searched initial state."""
    swing, trolley, swing_rate, speed = start[0], start[1], 0.0, 0.0
    for step, (wind, drive, _hoist) in enumerate(actions):
        acceleration = -0.3 * trolley - 0.9 * speed + 1.0 * swing + drive
        speed += 0.2 * acceleration
        trolley += 0.2 * speed
        swing_rate += 0.2 * ((wind - acceleration - 9.81 * swing) / 10 - 0.02 * swing_rate)
        swing += 0.2 * swing_rate
        out[step] = trolley, swing
