"""Serve what already exists, MCP servers and REST APIs, as skills."""
