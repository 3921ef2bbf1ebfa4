"""The laws that disturbances and initial states are drawn from."""
