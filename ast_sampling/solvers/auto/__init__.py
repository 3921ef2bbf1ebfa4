"""The default solver. docs/methods.md explains how its parts work together."""
