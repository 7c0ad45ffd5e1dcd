"""Hypothesis strategies for recursive schemas, and for values that reach into them."""

from hypothesis import strategies as st

SELF = {"$ref": "#/$defs/node"}
_NAMES = st.sampled_from("ab")
_LEAVES = st.sampled_from(
    [
        True, False, {"type": "integer"}, {"type": ["string", "null"]}, {"const": "x"},
        {"enum": ["x", "y", 1]}, {"minimum": 1}, {"pattern": "^(?=x)(?!xy)"}, {"maxLength": 1},
        {"uniqueItems": True}, {"minItems": 2}, {"required": ["a"]}, {"writeOnly": True},
        {"type": "string", "format": "date"}, {"propertyNames": {"const": "a"}},
    ]
)  # fmt: skip


def _around(inner):
    child = st.just(SELF) | inner
    fields = st.dictionaries(_NAMES, child, min_size=1)
    closing = st.sampled_from(["additionalProperties", "unevaluatedProperties"])
    return st.one_of(
        st.builds(lambda named: {"properties": named}, fields),
        st.builds(lambda named, k, rest: {"properties": named, k: rest}, fields, closing, child),
        st.builds(lambda rest: {"patternProperties": {"^(?!b)": rest}}, child),
        st.dictionaries(st.sampled_from(["items", "contains"]), child, min_size=1),
        st.builds(lambda first, rest: {"prefixItems": [first], "items": rest}, child, child),
        st.dictionaries(st.sampled_from(["not", "if", "then", "else"]), inner, min_size=1),
        st.dictionaries(
            st.sampled_from(["anyOf", "oneOf", "allOf"]),
            st.lists(inner, min_size=2, max_size=3),
            min_size=1,
        ),
    )


nodes = st.recursive(_LEAVES, _around, max_leaves=8)
values = st.recursive(
    st.sampled_from([None, True, 0, 1, 1.0, 1.5, "x", "X", "xy", "1", "today"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_NAMES, inner),
    max_leaves=6,
)


def rooted(node):
    return {"type": "object", "properties": {"x": SELF}, "$defs": {"node": node}}


@st.composite
def deep_cases(draw):
    """Several branches go into the same child at each of 60 levels: 2**60 ways down, or more."""
    down = {"properties": {"a": SELF}, "items": SELF, "type": ["object", "array"]}
    branches = [{"allOf": [down, draw(nodes)]} for _ in range(draw(st.integers(2, 3)))]
    node = {draw(st.sampled_from(["anyOf", "oneOf", "allOf"])): [*branches, draw(_LEAVES)]}
    if draw(st.booleans()):
        node["unevaluatedProperties"] = False
    value, in_list = draw(st.sampled_from([None, 1, "1", "X", {}])), draw(st.booleans())
    for _ in range(60):
        value = [value] if in_list else {"a": value}
    return rooted(node), {"x": value}
