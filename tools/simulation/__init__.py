"""Runs the real call path through seeded histories, and checks its invariants."""
