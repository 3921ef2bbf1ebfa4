"""Cruise control with emergency braking behind a lead car.

It starts at 25 m/s, 32 m behind a lead car of the same speed, and holds that gap when undisturbed.
The cruise control aims for 2 m plus 1.2 s and brakes by at most 3 m/s². Emergency braking asks for
9 m/s² while the time to collision is under 0.8 s. The brakes lag by 0.3 s, and friction limits both
cars. A step is 0.1 s.

Build the FMU in this folder:  pythonfmu build -f cruise_control.py --handle-state
"""

from xml.etree.ElementTree import Element

from pythonfmu import DefaultExperiment, Fmi2Causality, Fmi2Slave, Fmi2Variability, Real
from pythonfmu.variables import Boolean

LENGTH = 4.5  # of each car
# name: start value, unit
INPUTS = {"lead_acceleration": (0.0, "m/s2"), "radar_error": (0.0, "m")}
PARAMETERS = {"set_speed": (25.0, "m/s"), "headway": (1.2, "s"), "friction": (0.8, "1")}
OUTPUTS = {
    "gap": (32.0, "m"),
    "x": (0.0, "m"),
    "speed": (25.0, "m/s"),
    "acceleration": (0.0, "m/s2"),
    "lead_x": (36.5, "m"),
    "lead_speed": (25.0, "m/s"),
}


class CruiseControl(Fmi2Slave):
    default_experiment = DefaultExperiment(step_size=0.1)

    def __init__(self, **arguments):
        super().__init__(**arguments)
        for causality, variability, variables in [
            (Fmi2Causality.input, None, INPUTS),
            (Fmi2Causality.parameter, Fmi2Variability.fixed, PARAMETERS),
            (Fmi2Causality.output, None, OUTPUTS),
        ]:
            for name, (start, _) in variables.items():
                setattr(self, name, start)
                self.register_variable(Real(name, causality=causality, variability=variability))
        self.emergency = False
        flag = {"causality": Fmi2Causality.output, "variability": Fmi2Variability.discrete}
        self.register_variable(Boolean("emergency", **flag))

    def to_xml(self, *arguments):
        """Adds the units to the model description, which pythonfmu has no way to declare."""
        root, units = super().to_xml(*arguments), Element("UnitDefinitions")
        for name, (_, unit) in (INPUTS | PARAMETERS | OUTPUTS).items():
            root.find(f".//*[@name='{name}']/Real").set("unit", unit)
            if units.find(f"*[@name='{unit}']") is None:
                units.append(Element("Unit", name=unit))
        root.insert(1, units)
        return root

    def exit_initialization_mode(self):
        self.speed = self.lead_speed = self.set_speed
        self.gap = 2 + self.headway * self.speed
        self.lead_x = self.gap + LENGTH

    def do_step(self, current_time, step_size):
        seen, closing = self.gap + self.radar_error, self.speed - self.lead_speed
        cruise = 0.5 * (self.set_speed - self.speed)
        follow = 0.15 * (seen - 2 - self.headway * self.speed) - 0.4 * closing
        self.emergency = closing > 0 and seen < 0.8 * closing
        wanted = -9.0 if self.emergency else max(-3.0, min(cruise, follow, 2.0))

        grip = 9.81 * self.friction
        self.acceleration += (max(wanted, -grip) - self.acceleration) * min(1, step_size / 0.3)
        self.speed = max(0.0, self.speed + step_size * self.acceleration)
        self.lead_speed = max(0.0, self.lead_speed + step_size * max(self.lead_acceleration, -grip))
        self.x += step_size * self.speed
        self.lead_x += step_size * self.lead_speed
        self.gap = self.lead_x - self.x - LENGTH
        return True
