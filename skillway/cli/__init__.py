"""The commands, and the only place that wires parts together."""
