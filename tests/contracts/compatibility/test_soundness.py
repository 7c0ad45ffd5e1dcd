"""Random schemas and their mutations, judged by the validator that the gateway itself uses."""

import copy
import random

from skillway.contracts.compatibility import breaking_changes, differences
from skillway.contracts.contract import Contract
from skillway.contracts.schemas import applying, objects_in

NAMES = ["a", "b", "c"]
SCALARS = [None, True, False, -1, 0, 1, 2, 3, 6, 0.5, 2.5, "", "a", "ab", "b", "2026-01-05"]
TYPES = ["string", "integer", "number", "boolean", "null", "array", "object"]


def some(draw, options):
    return draw.sample(options, draw.randint(1, min(3, len(options))))


def rule(draw, depth):
    def child():
        return schema(draw, depth - 1)

    def same_value():
        return schema(draw, depth - 1, reference=False)

    bound = draw.randint(0, 3)
    plain = {
        "type": lambda: some(draw, TYPES),
        "enum": lambda: some(draw, [*SCALARS, [], [1], {}, {"a": 1}]),
        "const": lambda: draw.choice(SCALARS),
        "format": lambda: "date",
        "pattern": lambda: draw.choice(["^a", "b$"]),
        "multipleOf": lambda: draw.choice([0.5, 1, 2, 3]),
        "uniqueItems": lambda: True,
        "required": lambda: some(draw, NAMES),
        "dependentRequired": lambda: {draw.choice(NAMES): some(draw, NAMES)},
        "description": lambda: str(bound),
    }
    for keyword in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        plain[keyword] = lambda: bound + draw.choice([0, 0.5])
    for size in ("Length", "Items", "Properties"):
        plain |= {f"min{size}": lambda: bound, f"max{size}": lambda: bound}
    nested = {
        "properties": lambda: {name: child() for name in some(draw, NAMES)},
        "patternProperties": lambda: {draw.choice(["^a", "[bc]"]): child()},
        "additionalProperties": lambda: draw.choice([False, True, child()]),
        "unevaluatedProperties": lambda: draw.choice([False, child()]),
        "propertyNames": lambda: {"enum": some(draw, NAMES)},
        "dependentSchemas": lambda: {draw.choice(NAMES): same_value()},
        "prefixItems": lambda: [child(), child()],
        **dict.fromkeys(["items", "contains"], child),
        **dict.fromkeys(["not", "if", "then", "else"], same_value),
        **dict.fromkeys(["anyOf", "oneOf", "allOf"], lambda: [same_value(), same_value()]),
    }
    keyword, make = draw.choice(list((nested if depth > 0 and bound % 2 else plain).items()))
    return {keyword: make()}


def schema(draw, depth, reference=True):
    if reference and draw.random() < 0.1:
        return {"$ref": "#/$defs/shared"}
    made = {"type": draw.choice(TYPES)} if draw.random() < 0.6 else {}
    if made.get("type") == "object" and depth > 0:
        made["properties"] = {name: schema(draw, depth - 1) for name in some(draw, NAMES)}
    for _ in range(draw.randint(0, 3)):
        made |= rule(draw, depth)
    return made


def mutated(draw, document):
    document = copy.deepcopy(document)
    maps = ("properties", "patternProperties", "dependentSchemas", "dependentRequired")
    everything = list(objects_in([document["properties"]["x"], document["$defs"]["shared"]]))
    not_schemas = {id(node.get(keyword)) for node in everything for keyword in maps}
    target = draw.choice([node for node in everything if id(node) not in not_schemas])
    for _ in range(draw.randint(1, 2)):
        if target and draw.random() < 0.4:
            del target[draw.choice(list(target))]
        else:
            target |= rule(draw, 1)
    return document


def value(draw, depth=2):
    kind = draw.random() if depth else 1
    if kind < 0.35:
        return {name: value(draw, depth - 1) for name in NAMES if draw.random() < 0.45}
    if kind < 0.55:
        return [value(draw, depth - 1) for _ in range(draw.randint(0, 3))]
    return draw.choice(SCALARS)


def only_declared(given, schemas, root):
    """Whether each field is declared by every schema, on any branch, that declares fields there."""
    branches = [branch for each in schemas for branch in applying(each, root)]
    if isinstance(given, list):
        inner = [s for b in branches for s in (b.get("items"), *b.get("prefixItems", ()))]
        return all(only_declared(item, inner, root) for item in given)
    if not isinstance(given, dict):
        return True
    inner = [
        b.get(key) for b in branches for key in ("additionalProperties", "unevaluatedProperties")
    ]
    inner += [part for b in branches for part in b.get("patternProperties", {}).values()]
    declaring = [branch["properties"] for branch in branches if "properties" in branch]
    return all(
        all(name in fields for fields in declaring)
        and only_declared(child, [*inner, *(fields[name] for fields in declaring)], root)
        for name, child in given.items()
    )


def contract(document):
    return Contract("tool", "1.0.0", "A tool.", document)


def test_no_pair_called_compatible_has_a_value_that_only_the_old_accepts():
    draw = random.Random(1)
    values = [{"x": given} for given in SCALARS + [value(draw) for _ in range(200)]]
    compatible = refuted = 0
    for _ in range(1500):
        shared = schema(draw, 2, reference=False)
        one = {"properties": {"x": schema(draw, 3)}, "$defs": {"shared": shared}}
        pair = [contract(one), contract(mutated(draw, one))]
        assert bool(differences(*pair)) == (pair[0] != pair[1])
        for old, new in (pair, reversed(pair)):
            witnesses = (
                given
                for given in values
                if old.input_validator.is_valid(given)
                and not new.input_validator.is_valid(given)
                and only_declared(given, [old.input_schema], old.input_schema)
            )
            witness = next(witnesses, None)
            refuted += witness is not None
            if not breaking_changes(old, new):
                compatible += 1
                assert witness is None, (old.input_schema, new.input_schema)
    # The search means something only if it meets plenty of both kinds.
    assert compatible > 1000
    assert refuted > 200
