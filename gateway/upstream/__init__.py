"""Which instance gets a call, and the connection to it."""
