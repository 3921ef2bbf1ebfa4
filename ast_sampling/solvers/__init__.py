"""Solvers, one a file. They propose episodes and learn from the results."""
