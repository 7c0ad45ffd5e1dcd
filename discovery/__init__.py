"""All that knows Consul."""
