"""An MCP server's tools as skills."""

from skillway.skill_services.adapters.mcp.skills import mcp_skills

__all__ = ["mcp_skills"]
