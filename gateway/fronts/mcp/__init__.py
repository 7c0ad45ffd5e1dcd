"""The skills as MCP tools, at /mcp."""
