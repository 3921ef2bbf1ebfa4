"""OpenDRIVE road networks, seen from above."""

from .network import Network
from .opendrive import load_network
from .road import OffRoad, Place, Road

__all__ = ["Network", "OffRoad", "Place", "Road", "load_network"]
