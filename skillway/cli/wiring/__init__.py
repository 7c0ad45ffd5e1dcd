"""Builds a gateway from its parts."""
