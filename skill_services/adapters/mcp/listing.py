"""Reads an MCP server's list of tools, each as the server wrote it.

The SDK refuses a whole page if one tool on it is malformed. So before the SDK sees a page, each
entry is replaced by a well-formed one that carries the original. The originals are checked one by
one later.
"""

from typing import Any

from mcp import Client
from mcp.shared.exceptions import MCPError

from skillway.skill_services.adapters.mcp.http import uniform_errors
from skillway.skill_services.adapters.mcp.requests import is_servers_answer

# One tool of a listing. It may be any JSON value.
Entry = Any

_MOST_PAGES = 1000
_ORIGINAL = "skillway/original"


def protect_page(result: dict[str, Any]) -> None:
    """Wraps the entries in place if the result is a page of tools. Other results are untouched."""
    if "tools" not in result or not isinstance(entries := result["tools"] or [], list):
        return
    for entry in entries if "resultType" not in result else ():
        # Before protocol 2026-07-28, an empty `outputSchema` promises no structured content.
        if isinstance(entry, dict) and not entry.get("outputSchema"):
            entry.pop("outputSchema", None)
    result["tools"] = [_well_formed(entry) for entry in entries]


async def list_tools(client: Client) -> list[Entry]:
    """Lists all pages of tools.

    An empty cursor is valid, but many servers use it to mean that the list has ended. So it is
    followed, and the list ends there if the server refuses it or starts over.
    """
    entries: list[Entry] = []
    names: set[str] = set()
    followed: set[str | None] = set()
    cursor = None
    for _ in range(_MOST_PAGES):
        try:
            with uniform_errors():
                page = await client.list_tools(cursor=cursor)
        except MCPError as error:
            if cursor == "" and is_servers_answer(error):
                return entries
            raise
        new = [tool for tool in page.tools if tool.name not in names]
        entries += [(tool.meta or {})[_ORIGINAL] for tool in new]
        names.update(tool.name for tool in new)
        followed.add(cursor)
        repeats = page.next_cursor in followed or (cursor == "" and bool(page.tools))
        if page.next_cursor is None or (repeats and not new):
            return entries
        cursor = page.next_cursor
    raise ValueError(f"its list of tools goes on past {_MOST_PAGES} pages")


def name_of(entry: Entry) -> str:
    """The tool's name, or "" if it has none."""
    name = entry.get("name") if isinstance(entry, dict) else None
    return name if isinstance(name, str) else ""


def _well_formed(entry: Entry) -> dict[str, Any]:
    # The SDK needs the schema, to find the arguments that it must copy into headers.
    given = entry.get("inputSchema") if isinstance(entry, dict) else None
    schema = dict(given) if isinstance(given, dict) else {}
    properties = schema.get("properties")
    named = properties.items() if isinstance(properties, dict) else ()
    schema = {key: value for key, value in schema.items() if key not in ("$schema", "required")}
    schema |= {"type": "object", "properties": {n: p for n, p in named if isinstance(p, dict)}}
    return {"name": name_of(entry), "inputSchema": schema, "_meta": {_ORIGINAL: entry}}
