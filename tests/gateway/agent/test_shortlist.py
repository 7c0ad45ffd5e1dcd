from skillway import Contract
from skillway.gateway.agent.shortlist import shortlist

SKILLS = {
    name: Contract(name, "1.0.0", "A skill.", {}, **fields)
    for name, fields in {
        "a": {},
        "b": {},
        "c": {},
        "create": {"provides": ["id"]},
        "query": {"provides": ["id"], "effect": "read"},
        "modify": {"requires": ["id"]},
        "hen": {"requires": ["egg"], "provides": ["hen"]},
        "egg": {"requires": ["hen"], "provides": ["egg"]},
    }.items()
}


def test_skill_that_lacks_context_gives_its_place_to_its_providers():
    assert shortlist(SKILLS, ["modify", "c"], (), 3) == ["query", "create", "c"]
    assert shortlist(SKILLS, ["modify", "c"], {"id"}, 2) == ["modify", "c"]


def test_skills_that_need_each_other_are_not_offered():
    assert shortlist(SKILLS, ["hen"], (), 9) == ["a", "b", "c", "create", "query"]


def test_skills_in_use_share_the_list_with_those_found():
    assert shortlist(SKILLS, ["a", "b", "c"], (), 3, in_use=["query"]) == ["a", "query", "b"]


def test_skill_that_is_not_the_callers_is_never_offered():
    assert shortlist({"a": SKILLS["a"]}, ["b"], (), 5, in_use=["c"]) == ["a"]
