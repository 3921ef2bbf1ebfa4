"""The vehicle under test: what its controller sees, how it moves, and how it is judged."""
