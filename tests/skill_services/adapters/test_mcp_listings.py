"""Lists of tools as servers really send them."""

import pytest

from skillway.contracts.errors import SkillwayError
from skillway.skill_services.adapters.effects import EffectOverrides
from skillway.skill_services.adapters.mcp import mcp_skills
from skillway.testing import ainvoke
from tests.skill_services.adapters.scripted_mcp import scripted_mcp, tool, until

INTEGER = {"type": "integer"}


def of_field(schema, **more):
    return {"type": "object", "properties": {"x": schema}, **more}


def names(skills):
    return [skill.contract.name for skill in skills]


@pytest.mark.parametrize(
    "bad",
    [
        None,
        "a name",
        {"inputSchema": {}},
        tool(7),
        tool("bad", inputSchema="none"),
        tool("bad", inputSchema={"type": "array"}),
        tool("bad", inputSchema=of_field({"type": "int"})),
        tool("bad", inputSchema=of_field("string")),
        tool("bad", inputSchema={"type": "object", "required": "x"}),
        tool("bad", inputSchema=of_field({"$ref": "#/$defs/absent"})),
        tool("bad", outputSchema=of_field({"minimum": "one"})),
        tool("bad", description=["a", "b"]),
        tool("bad", annotations={"readOnlyHint": "perhaps"}),
        tool("bad", execution={"taskSupport": "required"}),
        tool("good", description="A second one."),
    ],
)
async def test_bad_tool_costs_only_itself_and_is_logged_once(bad, caplog):
    async with (
        scripted_mcp(tool("good"), bad) as server,
        mcp_skills(server.url, "1.0.0", poll_seconds=0.01) as (good,),
    ):
        server.pages[None]["tools"][0] = tool("good", description="Other words.")
        listings = server.seen["tools/list"]
        await until(lambda: server.seen["tools/list"] > listings + 1)
        assert (await ainvoke(good, {})).error is None
    assert caplog.text.count("cannot be served") == 1


@pytest.mark.parametrize(
    "entry",
    [
        {"name": "any"},
        *(tool("any", inputSchema=empty) for empty in ({}, None, [], {"type": ["object", "null"]})),
        tool("any", inputSchema={"type": "object", "properties": None, "required": None}),
        tool("any", outputSchema={}, annotations=[], icons=[{"url": "wrong"}], _meta=3),
    ],
)
async def test_tool_without_a_schema_takes_any_arguments(entry):
    async with scripted_mcp(entry) as server, mcp_skills(server.url, "1.0.0") as (skill,):
        assert (await ainvoke(skill, {"a": 1})).data["structuredContent"] == {"a": 1}
    assert "structuredContent" not in skill.contract.output_schema["required"]


ABOVE_0 = {"minimum": 0, "exclusiveMinimum": True}
OLDER = [
    (of_field(ABOVE_0), {"x": 1}, {"x": 0}),
    (of_field({"maximum": 5, "exclusiveMaximum": False}), {"x": 5}, {"x": 6}),
    (of_field(ABOVE_0, **{"$schema": "http://json-schema.org/draft-07/schema#"}), {}, {"x": 0}),
    (of_field({"items": [INTEGER], "additionalItems": False}), {"x": [1]}, {"x": [1, 2]}),
    (of_field({"items": [INTEGER, {"$ref": "#/properties/x/items/0"}]}), {}, {"x": [1, "a"]}),
    (of_field({"$ref": "#/definitions/n"}, definitions={"n": ABOVE_0}), {"x": 1}, {"x": 0}),
    (of_field({"$ref": "#n"}, definitions={"n": {"$id": "#n", **INTEGER}}), {"x": 1}, {"x": "a"}),
    (of_field({"$ref": "#n"}, definitions={"n": {"id": "#n", **INTEGER}}), {"x": 1}, {"x": "a"}),
    (of_field({"type": "any", "required": True}), {"x": None}, {}),
    (of_field({"required": False, "divisibleBy": 2}), {}, {"x": 3}),
    (of_field({"dependencies": {"a": "b"}}), {"x": {"a": 1, "b": 1}}, {"x": {"a": 1}}),
    (of_field({"dependencies": {"a": ["b"]}}), {"x": {"a": 1, "b": 1}}, {"x": {"a": 1}}),
    (of_field({"type": "object", "properties": [], "description": None}), {"x": {}}, {"x": 1}),
    ({"properties": {"x": INTEGER}, "required": ["x"]}, {"x": 1}, {}),
    ({"properties": {"exclusiveMinimum": True, "x": ABOVE_0}}, {"exclusiveMinimum": 1}, {"x": 0}),
]


@pytest.mark.parametrize(("schema", "right", "wrong"), OLDER)
async def test_older_keywords_are_enforced_on_arguments_and_results(schema, right, wrong):
    tools = tool("takes", inputSchema=schema), tool("gives", outputSchema=schema)
    async with scripted_mcp(*tools) as server, mcp_skills(server.url, "1.0.0") as (takes, gives):
        assert (await ainvoke(takes, right)).error is None
        assert (await ainvoke(takes, wrong)).error.code == "invalid_arguments"
        assert (await ainvoke(gives, right)).error is None
        assert (await ainvoke(gives, wrong)).error.code == "invalid_output"


async def test_valid_schema_is_served_as_it_is():
    draft_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
    schemas = [
        of_field(ABOVE_0, **draft_4),
        of_field({"default": None, "nullable": True}, dependencies={"x": ["x"]}, definitions={}),
    ]
    tools = (tool(f"t{n}", inputSchema=schema) for n, schema in enumerate(schemas))
    async with scripted_mcp(*tools) as server, mcp_skills(server.url, "1.0.0") as skills:
        assert [skill.contract.input_schema for skill in skills] == schemas


def page(tools, cursor=None):
    return {"tools": [tool(name) for name in tools], "nextCursor": cursor}


@pytest.mark.parametrize(
    "pages",
    [
        {None: page("a", ""), "": page("b")},
        {None: page("a", ""), "": page("", "2"), "2": page("b")},
        {None: page("ab", ""), "": page("ab", "")},
        {None: page("a", "2"), "2": page("b", ""), "": page("a", "another 2")},
        {None: page("ab", "")},
        {None: page("a", "2"), "2": page("ab", "2")},
        {None: page("ab", "2"), "2": {"tools": None}},
    ],
    ids=["next", "blank", "again", "starts over", "refused", "loop", "null"],
)
async def test_every_page_is_read_whatever_the_server_means_by_its_cursor(pages, caplog):
    async with scripted_mcp() as server:
        server.pages = pages
        async with mcp_skills(server.url, "1.0.0") as skills:
            assert names(skills) == ["a", "b"]
    assert "cannot be served" not in caplog.text


def clock(time, zones, limit=5):
    at = {"description": f"After {time}", "default": f"2026-01-01T{time}", "examples": [time]}
    fields = {"at": at, "zone": {"enum": zones}, "description": {"maxLength": limit}}
    schema = {"type": "object", "properties": fields}
    return tool("clock", title=time, description=f"It is {time}.", inputSchema=schema)


async def test_new_words_keep_a_tool_served_and_a_new_rule_does_not(caplog):
    async with (
        scripted_mcp(clock("07:30", ["a", "b"])) as server,
        mcp_skills(server.url, "1.0.0", poll_seconds=0.01) as (skill,),
    ):
        server.pages[None]["tools"] = [clock("07:31", ["b", "a"])]
        listings = server.seen["tools/list"]
        await until(lambda: server.seen["tools/list"] > listings + 1)
        assert (await ainvoke(skill, {})).error is None
        assert skill.contract.description == "It is 07:30."
        server.pages[None]["tools"] = [clock("07:32", ["b", "a"], limit=6)]
        await until(lambda: "has changed its input_schema" in caplog.text)
        assert not await skill.ready()


HINTED = [
    tool("get.note", annotations={"readOnlyHint": True}),
    tool("wipe", annotations={"readOnlyHint": True, "destructiveHint": True}),
    tool("put", annotations={"idempotentHint": True, "destructiveHint": True}),
]


@pytest.mark.parametrize(
    ("options", "effects"),
    [
        ([], ["read", "write", "idempotent"]),
        (["*=write", "get.*=idempotent"], ["idempotent", "write", "write"]),
        (["my_wipe=read"], ["read", "read", "idempotent"]),
    ],
)
async def test_effect_is_the_operators_or_else_the_most_harmful_hint(options, effects):
    overrides = EffectOverrides.parse(options)
    async with (
        scripted_mcp(*HINTED) as server,
        mcp_skills(server.url, "1.0.0", prefix="my_", effects=overrides) as skills,
    ):
        assert [skill.contract.effect for skill in skills] == effects


@pytest.mark.parametrize(
    ("option", "reason"),
    [("wype=read", "matches no skill"), *((o, "must be PATTERN=") for o in ("a", "a=b", "=read"))],
)
async def test_wrong_effect_option_is_refused(option, reason):
    async with scripted_mcp(*HINTED) as server:
        with pytest.raises(SkillwayError, match=reason):
            async with mcp_skills(server.url, "1.0.0", effects=EffectOverrides.parse([option])):
                pass
