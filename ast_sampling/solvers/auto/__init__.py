"""The default solver. docs/solvers.md explains how its parts work together."""
