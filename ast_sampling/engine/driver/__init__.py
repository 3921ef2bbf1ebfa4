"""The half that runs in the user's process: what may start, on which worker, at what cost."""
