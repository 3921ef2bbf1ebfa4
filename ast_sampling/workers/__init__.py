"""Pools of long-lived workers that each hold some state."""
