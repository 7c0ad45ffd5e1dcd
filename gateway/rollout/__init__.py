"""Canaries: the evidence on them, and the decisions that follow from it."""
