"""A budgeted, stored, resumable piece of work."""
