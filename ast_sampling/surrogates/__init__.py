"""Models learned from episodes. A model only proposes; the simulator decides."""
