from types import SimpleNamespace

import pytest
from rapidfuzz import fuzz

from skillway.gateway.access.identity import Patterns
from skillway.gateway.routing.suggestions import Suggestions

EVERYTHING = Patterns(["*"])
NAMES = ["get_weather", "list_open_invoices_of_a_customer", *(f"tool_{n}" for n in range(10_000))]
SNAPSHOT = {name: SimpleNamespace(internal=name == "get_weather") for name in NAMES}


@pytest.mark.parametrize(
    ("asked", "meant"),
    [
        ("get_wether", "get_weather"),
        ("weather_get", "get_weather"),
        ("GetWeather", "get_weather"),
        ("functions.get_weather", "get_weather"),
        ("invoices", "list_open_invoices_of_a_customer"),
    ],
)
def test_the_nearest_name_comes_first(asked, meant):
    hint = Suggestions().hint(SNAPSHOT, EVERYTHING, asked, for_model=False)
    assert hint.startswith(f" Did you mean {meant}")


def test_only_what_this_caller_may_see_now_is_suggested():
    hint = Suggestions().hint
    assert hint(SNAPSHOT, EVERYTHING, "get_wether", for_model=False)
    assert not hint(SNAPSHOT, EVERYTHING, "get_wether", for_model=True)
    assert not hint(SNAPSHOT, Patterns(["tool_*"]), "get_wether", for_model=False)
    assert not hint({}, EVERYTHING, "get_wether", for_model=False)


def test_the_slow_scorer_sees_only_a_shortlist(monkeypatch):
    scored = []
    monkeypatch.setattr(fuzz, "WRatio", lambda _, name, **__: scored.append(name) or 0)
    Suggestions().hint(SNAPSHOT, EVERYTHING, "tool", for_model=False)
    assert 0 < len(scored) < 50
