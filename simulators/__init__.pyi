from .crosswalk import Crosswalk as Crosswalk
from .environment import GymnasiumSystem as GymnasiumSystem
from .fmu import FMU as FMU
from .highway import Highway as Highway
from .openscenario import OpenScenario as OpenScenario
from .program import Program as Program
from .sumo import Sumo as Sumo
from .walk import Walk1D as Walk1D
