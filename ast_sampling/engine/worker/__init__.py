"""The half that runs in a worker: draw the actions, simulate, slice and score."""
