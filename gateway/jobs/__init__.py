"""Calls that nobody has to wait for, and workflows that survive a crash."""
