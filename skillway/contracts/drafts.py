"""Translates keywords of older drafts of JSON Schema to draft 2020-12."""

from typing import Any


def upgrade_keywords(node: dict[str, Any]) -> None:
    """Translates one schema in place, but not its subschemas."""
    upgrade_bounds(node)
    further = node.pop("additionalItems", None)
    if isinstance(node.get("items"), list):
        if leading := node.pop("items"):
            node["prefixItems"] = leading
        if further is not None:
            node["items"] = further
    if isinstance(dependencies := node.pop("dependencies", None), dict):
        for name, needs in dependencies.items():
            if not isinstance(needs, bool):
                keyword = "dependentSchemas" if isinstance(needs, dict) else "dependentRequired"
                node.setdefault(keyword, {})[name] = [needs] if isinstance(needs, str) else needs
    if not isinstance(node.get("examples", []), list):
        node["examples"] = [node["examples"]]


def upgrade_bounds(node: dict[str, Any]) -> None:
    """In draft 4 and OpenAPI 3.0, `exclusiveMinimum` is a flag on `minimum`, not a number."""
    for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(flag), bool) and node.pop(flag) and bound in node:
            node[flag] = node.pop(bound)
