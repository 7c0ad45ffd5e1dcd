"""Which version gets a call."""
