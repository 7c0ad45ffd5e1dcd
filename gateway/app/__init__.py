"""Builds a gateway from its parts, and runs it."""
