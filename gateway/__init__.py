"""The gateway: it routes calls to healthy instances of the right version."""
