"""The contracts that fill a mesh up to its size, and arguments with which to call them."""

import json
from typing import Any

from benchmarks.scale import CATALOGUE
from benchmarks.servers import wide_skills

SMALL, LARGE = 10, 1088
_TOPICS = ("weather", "population", "area", "history", "traffic")
_SAMPLES = {"string": "text", "integer": 1, "number": 1, "boolean": True, "array": []}

Document = dict[str, Any]


def contracts(size: int) -> list[Document]:
    """The benchmark's own skills count towards the small size, and come on top of the large."""
    if size == LARGE:
        return [json.loads(line) for line in CATALOGUE.read_text(encoding="utf-8").splitlines()]
    city = {"type": "string", "description": "The name of the city, such as Lisbon."}
    schema = {"type": "object", "properties": {"city": city}, "required": ["city"]}
    return [
        {
            "name": f"city_{topic}",
            "description": f"Look up a city's {topic}.",
            "input_schema": schema,
        }
        for topic in _TOPICS[: size - len(wide_skills.NAMES)]
    ]


def sample(schema: Document) -> Any:
    """A value that fits a plain schema."""
    if schema.get("enum"):
        return schema["enum"][0]
    if schema.get("type") == "object":
        fields = schema.get("properties", {})
        return {name: sample(fields.get(name, {})) for name in schema.get("required", ())}
    return _SAMPLES.get(str(schema.get("type")), "text")
