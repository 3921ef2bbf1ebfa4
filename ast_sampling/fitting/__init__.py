"""Laws learned from logs."""
