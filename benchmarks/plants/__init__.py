"""Closed-loop plants with signals, whose likeliest failures are known without our solvers.

Tune a solver on `TUNING` only, and leave `held_out.py` unread, so that its figures say how the
solver does on a plant that it was not made for.

    search(PLANTS["platoon"].problem("rounded"), episodes=100).best.surprise / OPTIMA["platoon"]
"""

import json
from pathlib import Path

from . import held_out, tuning
from .plant import plants_in

TUNING, HELD_OUT = plants_in(tuning), plants_in(held_out)
PLANTS = TUNING | HELD_OUT
OPTIMA_FILE = Path(__file__).with_name("optima.json")
OPTIMA = json.loads(OPTIMA_FILE.read_text())
