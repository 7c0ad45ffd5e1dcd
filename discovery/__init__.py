"""All code that talks to Consul."""
