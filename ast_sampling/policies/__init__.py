"""Policies: NumPy forward passes with explicit recurrent state."""
