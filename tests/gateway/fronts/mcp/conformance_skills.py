"""The tools that the MCP conformance suite asks for, as skills."""

import asyncio
import os
from urllib.request import urlopen

from skillway import Context, Contract, Skill, SkillError, skill

TEXT = {"type": "text", "text": "This is a simple text response for testing."}
IMAGE = {"type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png"}
AUDIO = {"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"}
RESOURCE = {
    "type": "resource",
    "resource": {"uri": "test://a", "mimeType": "text/plain", "text": "A"},
}
STRING = {"type": "string"}
MODERN_SCHEMA = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {
        "address": {
            "$anchor": "addressDef",
            "type": "object",
            "properties": {"street": STRING, "city": STRING},
        }
    },
    "properties": {
        "name": STRING,
        "address": {"$ref": "#/$defs/address"},
        "contactMethod": {"type": "string", "enum": ["phone", "email"]},
        "phone": STRING,
        "email": STRING,
    },
    "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
    "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
    "then": {"required": ["phone"]},
    "else": {"required": ["email"]},
    "additionalProperties": False,
}
MIRRORED = {"properties": {"region": STRING | {"x-mcp-header": "Region"}}}


def tool(name, *blocks, schema=None, **fields):
    def answer(arguments, context):
        if not blocks:
            raise SkillError("This tool intentionally returns an error for testing")
        return {"content": blocks}

    return Skill(
        Contract(name, "1.0.0", name, schema or {}, tags=["mcp:content"], **fields), answer
    )


@skill(name="test_trigger_tool_change", version="1.0.0")
def switch_a_skill() -> None:
    """Change the list of tools."""
    for action in ("disable", "enable"):
        urlopen(f"{os.environ['GATEWAY_URL']}/v1/skills/test_switched/{action}", b"{}").close()


@skill(name="test_tool_with_progress", version="1.0.0", effect="read")
async def report_progress(context: Context) -> str:
    """Report progress three times."""
    for done in (0, 50, 100):
        context.progress("Working", done, 100)
        await asyncio.sleep(0.05)
    return "Done."


skills = [
    tool("test_switched", TEXT),
    tool("test_simple_text", TEXT),
    tool("test_image_content", IMAGE),
    tool("test_audio_content", AUDIO),
    tool("test_embedded_resource", RESOURCE),
    tool("test_multiple_content_types", TEXT, IMAGE, RESOURCE),
    tool("test_error_handling"),
    tool("test_reconnection", TEXT),
    tool("json_schema_2020_12_tool", TEXT, schema=MODERN_SCHEMA),
    tool("test_mirrored_header", TEXT, schema=MIRRORED),
    tool("test_input_required_result_elicitation", TEXT, confirm=True),
    tool("test_input_required_result_tampered_state", TEXT, confirm=True),
    tool("test_input_required_result_request_state", {**TEXT, "text": "state-ok"}, confirm=True),
    tool("test_streaming_elicitation", TEXT, confirm=True),
    tool("test_logging_tool", TEXT),
]
