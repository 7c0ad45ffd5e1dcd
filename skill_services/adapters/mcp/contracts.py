"""The contract of one MCP tool, and what counts as a change to it. No I/O."""

import re
from dataclasses import dataclass
from typing import Any

import mcp_types as types
from pydantic import ValidationError

from skillway.contracts import json_text, mcp_form
from skillway.contracts.contract import Contract, riskier
from skillway.contracts.errors import ContractError
from skillway.contracts.subschemas import subschemas
from skillway.skill_services.adapters.effects import EffectOverrides
from skillway.skill_services.adapters.mcp.drafts import readable
from skillway.skill_services.adapters.mcp.listing import Entry, name_of
from skillway.skill_services.adapters.names import skill_name

_USED = ("name", "title", "description", "annotations", "execution", "outputSchema")
_WORDING = ("description", "title", "examples", "example", "$comment")
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d|\d\d:\d\d")


@dataclass(frozen=True, slots=True)
class ToolOptions:
    """The operator's options, which apply to all of a server's tools."""

    version: str
    prefix: str
    timeout: float
    effects: EffectOverrides


def contract_of(entry: Entry, options: ToolOptions) -> Contract:
    tool = _parsed(entry)
    if tool.execution and tool.execution.task_support == "required":
        raise ContractError("it runs only as an MCP task.")
    annotations = plain(tool.annotations) if tool.annotations else {}
    title = annotations["title"] = tool.title or annotations.get("title")
    name, hinted = skill_name(options.prefix, tool.name), mcp_form.effect_of(annotations)
    effect = options.effects.effect_of(name, tool.name) or hinted
    if riskier(effect, than=hinted):
        # The operator has overruled the hints, so do not tell /mcp clients that the tool is safe.
        annotations.pop("destructiveHint", None)
    description, output = tool.description or "", tool.output_schema
    return Contract(
        name=name,
        version=options.version,
        description=description if description.strip() else title or tool.name,
        input_schema=_input_schema(tool.input_schema),
        output_schema=mcp_form.result_schema(output and readable(output)),
        effect=effect,
        timeout=options.timeout,
        tags=tuple(mcp_form.tags_of(annotations)),
    )


def changes(old: Contract, new: Contract) -> list[str]:
    """The contract's fields that differ in more than descriptions and titles.

    Servers put the time of day, or a list of what they hold, into descriptions. Neither changes
    what a call may send or gets back.
    """
    if old == new:
        return []
    before, after = _without_wording(old), _without_wording(new)
    return [
        key for key in before if json_text.canonical(before[key]) != json_text.canonical(after[key])
    ]


def plain(model: Any) -> dict[str, Any]:
    return dict(model.model_dump(mode="json", by_alias=True, exclude_none=True))


def _parsed(entry: Entry) -> types.Tool:
    if not name_of(entry):
        raise ContractError("it has no name.")
    # PHP writes [] for an empty object.
    fields = {key: entry[key] for key in _USED if entry.get(key, []) != []}
    fields["inputSchema"] = entry.get("inputSchema") or {}
    try:
        return types.Tool.model_validate(fields, by_name=False)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise ContractError(f"its {place} is wrong: {first['msg']}.") from None


def _input_schema(given: dict[str, Any]) -> dict[str, Any]:
    schema = readable(given)
    kind = schema.get("type", ["object"])
    if isinstance(kind, list) and "object" in kind:
        schema = schema | {"type": "object"}
    if schema.keys() <= {"type", "$schema", "title", "description"}:
        # In MCP such a schema accepts any arguments, but in a contract it would accept none.
        return schema | {"additionalProperties": True}
    return schema


def _without_wording(contract: Contract) -> dict[str, Any]:
    fields: dict[str, Any] = json_text.loads(json_text.dumps(contract.to_dict(defaults=True)))
    del fields["description"], fields["version"]
    fields["tags"] = [tag for tag in contract.tags if not tag.startswith(mcp_form.TITLE_TAG)]
    for schema in (fields["input_schema"], fields["output_schema"] or {}):
        parts: list[Any] = subschemas(schema)
        for part in parts:
            _drop_wording(part)
    return fields


def _drop_wording(part: dict[str, Any]) -> None:
    for key in _WORDING:
        part.pop(key, None)
    if isinstance(part.get("default"), str) and _MOMENT.match(part["default"]):
        part["default"] = "a date or time"
    # A server that builds these from a set lists them in another order in each process.
    for key in ("required", "enum", "type"):
        if isinstance(part.get(key), list):
            part[key].sort(key=json_text.canonical)
