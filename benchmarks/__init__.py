"""Measurements. `make bench` runs those of speed and memory."""
