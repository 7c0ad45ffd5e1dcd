"""Operators' changes to routes, and plain deploys."""
