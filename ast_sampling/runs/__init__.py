"""Searches from start to end: settings, problem files, the loop and the run store."""
