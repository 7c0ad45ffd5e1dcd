"""Finds the skills that fit a request."""
