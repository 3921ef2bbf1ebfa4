"""The one route of an episode. These modules are what `driver` and `worker` share."""
