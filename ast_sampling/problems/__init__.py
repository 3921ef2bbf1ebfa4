"""Finds a problem by its name or file, and tells whether it has changed."""
