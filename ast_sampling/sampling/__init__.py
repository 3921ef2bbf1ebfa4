"""The one route from a policy or proposed actions to scored paths."""
