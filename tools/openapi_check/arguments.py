"""Makes up arguments that fit a contract.

hypothesis-jsonschema would do this, but it cannot follow recursive references.
"""

import base64
import math
import re
import string
from contextlib import suppress
from re import _parser

from skillway.contracts.schemas import closed, resolve

FORMATS = {
    "date": "2024-02-29",
    "date-time": "2024-02-29T12:30:00Z",
    "time": "12:30:00Z",
    "duration": "P1D",
    "email": "ann@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
    "uri": "https://example.com/a?b=c",
    "uri-reference": "https://example.com/a?b=c",
    "uuid": "123e4567-e89b-42d3-a456-426614174000",
    "byte": "aGk/Pg==",
}
FILE = base64.b64encode(b"\x89PNG\r\n\x1a\n\x00\xff").decode()
# This text needs escaping everywhere, yet is allowed in a path, a header and a delimited list.
TEXT = "a&b=c+d%"
TRIES = 40


def arguments_for(contract, chance, depth):
    """Arguments with every optional field down to `depth`, or None if no attempt is valid."""
    schema = closed(contract.input_schema)
    for _ in range(TRIES):
        try:
            arguments = _Maker(schema, chance).value([schema], depth)
        except (RecursionError, _NoValue):
            continue
        if contract.input_validator.is_valid(arguments):
            return arguments
    return None


class _NoValue(Exception):
    """The chosen branches contradict each other."""


class _Maker:
    def __init__(self, root, chance):
        self.root, self.chance = root, chance

    def parts(self, schemas):
        """All that a value must fit, with one branch of each union chosen."""
        for schema in schemas:
            if isinstance(schema, dict):
                yield schema
                inner = [resolve(schema["$ref"], self.root)] if "$ref" in schema else []
                for branches in filter(None, (schema.get("oneOf"), schema.get("anyOf"))):
                    real = [each for each in branches if each != {"type": "null"}]
                    inner.append(self.chance.choice(real or branches))
                yield from self.parts([*inner, *schema.get("allOf", ())])

    def value(self, schemas, depth):
        for _ in range(TRIES):
            with suppress(_NoValue):
                return self.attempt(list(self.parts(schemas)), depth)
        raise _NoValue

    def attempt(self, parts, depth):
        keywords = {keyword: value for part in reversed(parts) for keyword, value in part.items()}
        kinds = (
            [keywords["type"]]
            if isinstance(keywords.get("type"), str)
            else keywords.get("type", [])
        )
        lists = [part["enum"] for part in parts if "enum" in part]
        lists += [[part["const"]] for part in parts if "const" in part]
        if lists:
            common = [each for each in lists[0] if all(each in other for other in lists)]
            if not common:
                raise _NoValue
            return self.chance.choice([each for each in common if each is not None] or common)
        implied = "array" if "items" in keywords else "string"
        implied = "object" if keywords.keys() & {"properties", "required"} else implied
        match next((kind for kind in kinds if kind != "null"), "null" if kinds else implied):
            case "object":
                return self.object(parts, keywords, depth)
            case "array":
                count = 1 if keywords.get("uniqueItems") or depth < 0 else 2
                count = max(
                    keywords.get("minItems", 0),
                    min(count * (depth > -3), keywords.get("maxItems", 2)),
                )
                items = [part.get("items") for part in parts]
                return [self.value(items, depth) for _ in range(count)]
            case "string":
                return self.string(keywords)
            case "boolean":
                return self.chance.random() < 0.5
            case "integer" | "number":
                return self.number(keywords)
        return None

    def object(self, parts, keywords, depth):
        names = [name for part in parts for name in part.get("required", ())]
        optional = [name for part in parts for name in part.get("properties", ())]
        required = set(names)
        if depth > 0:
            # Branches that only require fields exclude each other, so sometimes omit optional
            # fields.
            is_exclusive = "not" in keywords or any(
                "required" in branch for branch in keywords.get("oneOf", ())
            )
            names += [] if is_exclusive and self.chance.random() < 0.5 else optional
            names += ["key"] * (not optional and keywords.get("additionalProperties") is not False)
        names += [*optional, "key"][: keywords.get("minProperties", 0)]
        made = {}
        for name in list(dict.fromkeys(names))[: keywords.get("maxProperties")]:
            own = [p.get("properties", {}).get(name, p.get("additionalProperties")) for p in parts]
            with suppress(*([] if name in required else [_NoValue])):
                made[name] = self.value(own, depth - 1)
        return made

    def string(self, keywords):
        if keywords.get("contentEncoding") == "base64":
            return FILE
        usual = FORMATS.get(keywords.get("format"))
        if usual and re.search(keywords.get("pattern", ""), usual):
            return usual
        if "pattern" in keywords:
            try:
                return "".join(self.matching(_parser.parse(keywords["pattern"])))
            except re.error:
                return "abc"
        text = f"{self.chance.choice(string.ascii_lowercase)}{TEXT}"
        return text.ljust(keywords.get("minLength", 0), "x")[: keywords.get("maxLength")]

    def matching(self, parsed):
        for kind, held in parsed:
            match str(kind):
                case "LITERAL":
                    yield chr(held)
                case "ANY" | "NOT_LITERAL":
                    yield "a"
                case "IN":
                    yield self.one_of(*self.chance.choice(held[:1] if held[0][1] is None else held))
                case "BRANCH":
                    yield from self.matching(self.chance.choice(held[1]))
                case "SUBPATTERN":
                    yield from self.matching(held[3])
                case "MAX_REPEAT" | "MIN_REPEAT":
                    most = min(held[1], held[0] + self.chance.choice([2, 40]))
                    for _ in range(self.chance.randint(max(held[0], min(1, most)), most)):
                        yield from self.matching(held[2])

    def one_of(self, kind, held):
        match str(kind):
            case "LITERAL":
                return chr(held)
            case "RANGE":
                return chr(self.chance.randint(*held))
        return "7" if "DIGIT" in str(held) else "a"

    def number(self, keywords):
        least = keywords.get("minimum", keywords.get("exclusiveMinimum", -math.inf))
        most = keywords.get("maximum", keywords.get("exclusiveMaximum", math.inf))
        if most - least <= 2 and "integer" not in keywords["type"]:
            return (least + most) / 2
        step = keywords.get("multipleOf", 1)
        return math.ceil(min(max(self.chance.randint(2, 9), least + 1), most) / step) * step
