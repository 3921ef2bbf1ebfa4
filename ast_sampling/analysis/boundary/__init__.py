"""Maps where a problem fails, over the values of its initial state."""
