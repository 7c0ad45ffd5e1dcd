"""Metrics and audit rows."""
