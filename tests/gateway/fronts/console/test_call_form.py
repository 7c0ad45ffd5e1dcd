"""The form sends exactly what was typed, once."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.gateway.fronts.console.browsing import (
    button,
    confirm,
    row,
    shown_result,
    sign_in,
)

pytestmark = pytest.mark.slow

HUGE = 9007199254740993
NEWER = """
    from skillway import skill

    @skill(version="2.0.0", effect="read")
    async def flaky(crash: bool = False, dollars: int = 0) -> str:
        'Count in dollars.'
        return "new"
"""


def sent(page):
    """The arguments of the call, with each number as its text."""
    with page.expect_request("**/invoke") as request:
        button(page, "Call").click()
    expect(page.locator(".result")).to_be_visible()
    return exactly(request.value.post_data)["arguments"]


def exactly(text):
    return json.loads(text, parse_int=lambda n: ("number", n), parse_float=lambda n: ("number", n))


def send_as(page, name, way):
    caption = page.locator(".caption").filter(
        has=page.locator("label", has_text=re.compile(f"^{name}"))
    )
    caption.get_by_label("Send as").select_option(label=way)


def json_box(page):
    return page.get_by_label("Arguments as JSON")


def test_each_kind_of_field_is_sent_as_its_schema_asks(page, gateway):
    sign_in(page, gateway, "skills/echo")
    button(page, "Fill in an example").click()
    page.get_by_label("number").fill(str(HUGE))
    send_as(page, "place", "Fields")
    page.get_by_label("city").fill("上海")
    button(page, "Call").click()
    place = {"city": "上海"}
    assert shown_result(page) == {"number": HUGE, "size": "large", "gift": False, "place": place}


def test_null_empty_text_line_breaks_and_left_out_are_four_things(page, gateway):
    sign_in(page, gateway, "skills/enrol")
    assert sent(page) == {"name": ""}
    page.get_by_label(re.compile("^name")).fill(" two\nlines ")
    send_as(page, "nickname", "null")
    assert sent(page) == {"name": " two\nlines ", "nickname": None}
    send_as(page, "nickname", "Text")
    assert sent(page)["nickname"] == ""
    page.get_by_label("nickname").fill("x")
    page.get_by_label("nickname").fill("")
    assert "nickname" not in sent(page)


def test_lists_maps_unions_and_recursive_objects_have_a_form(page, gateway):
    sign_in(page, gateway, "skills/enrol")
    for name, way in (
        ("tags", "List"),
        ("limits", "Fields"),
        ("payment", "Invoice"),
        ("folder", "Fields"),
        ("inner", "Fields"),
    ):
        send_as(page, name, way)
    for _ in range(2):
        button(page, "Add an item").click()
    page.get_by_label("Item").last.fill("kept")
    button(page, "Remove").first.click()
    button(page, "Add a field").click()
    page.get_by_label("Name of the field").fill("daily")
    page.get_by_placeholder("integer").first.fill("3")
    page.get_by_label("kind").select_option('"invoice"')
    page.get_by_label("days").fill("30")
    page.get_by_label(re.compile("^name")).last.fill("deep")
    assert sent(page) == exactly(
        """{"name": "", "tags": ["kept"], "limits": {"daily": 3},
            "payment": {"kind": "invoice", "days": 30},
            "folder": {"name": "", "inner": {"name": "deep"}}}"""
    )
    expect(page.locator(".result")).to_contain_text("Success")


@pytest.mark.parametrize(
    "typed",
    [
        r'{"name": "", "nickname": null, "height": 1.50, "tags": ["", "a\nb", null], "limits": {}}',
        r'{"name": "a\r\nb\u0000\u202e", "height": 1e3, "password": "p\r\nw", "x": [{"a": 1.0}]}',
        r'{"name": 5, "height": "tall", "limits": {"__proto__": 9007199254740993, "": 1}}',
        r'{"payment": {"kind": "cash", "x": null}, "address": {"floor": null, "a\nb": false}}',
        r'{"payment": {"kind": "card", "number": "4\"1"}, "folder": {"inner": {"name": "x"}}}',
    ],
)
def test_going_between_json_and_the_form_changes_nothing(page, gateway, typed):
    sign_in(page, gateway, "skills/enrol")
    expect(button(page, "Call")).to_be_visible()
    page.get_by_label("Edit as JSON").check()
    json_box(page).fill(typed)
    page.get_by_label("Edit as JSON").uncheck()
    assert sent(page) == exactly(typed)
    page.get_by_label("Edit as JSON").check()
    assert sent(page) == exactly(typed)


def test_a_choice_that_may_be_null_keeps_its_value(page, gateway):
    sign_in(page, gateway, "skills/price")
    expect(button(page, "Call")).to_be_visible()
    page.get_by_label("Edit as JSON").check()
    json_box(page).fill('{"size": "l"}')
    page.get_by_label("Edit as JSON").uncheck()
    assert sent(page) == {"size": "l"}


def test_json_that_is_half_typed_is_not_lost(page, gateway):
    sign_in(page, gateway, "skills/enrol")
    expect(button(page, "Call")).to_be_visible()
    page.get_by_label("Edit as JSON").check()
    json_box(page).fill('{"name": ')
    page.get_by_label("Edit as JSON").click()
    expect(page.get_by_text("not a valid JSON object")).to_be_visible()
    expect(json_box(page)).to_have_value('{"name": ')


def test_a_password_is_hidden_in_json_mode_and_still_sent(page, gateway):
    sign_in(page, gateway, "skills/enrol")
    send_as(page, "payment", "Card")
    for name, secret in (("password", "hunter2"), ("number", "4111")):
        expect(page.get_by_label(name)).to_have_attribute("type", "password")
        page.get_by_label(name).fill(secret)
    page.get_by_label("Edit as JSON").check()
    assert not re.search("hunter2|4111", json_box(page).input_value())
    arguments = sent(page)
    assert (arguments["password"], arguments["payment"]["number"]) == ("hunter2", "4111")


def test_a_double_click_runs_a_write_once_and_a_repeat_asks_first(page, gateway):
    sign_in(page, gateway, "skills/note_add")
    page.get_by_label("text").fill("double")
    # The pause lets the first call end before the second click.
    button(page, "Call").dblclick(delay=200)
    assert shown_result(page) == 1
    button(page, "Call").click()
    confirm(page, "Call again")
    expect(page.locator(".result pre")).to_have_text("2")
    assert gateway.invoke("note_add", {"text": "double"}).data == 3


def test_a_write_whose_reply_was_lost_is_not_run_twice(page, gateway):
    sign_in(page, gateway, "skills/note_add")
    page.get_by_label("text").fill("lost")
    page.route("**/invoke", lambda route: route.fetch() and route.abort(), times=1)
    button(page, "Call").click()
    expect(page.get_by_text("may or may not have taken effect")).to_be_visible()
    page.get_by_role("link", name="Audit log").click()
    page.go_back()
    page.get_by_label("text").fill("lost")
    page.get_by_label("Edit as JSON").check()
    button(page, "Call").click()
    assert shown_result(page) == 1


def test_a_job_is_started_followed_and_cancelled(page, gateway, tmp_path):
    sign_in(page, gateway, "skills/export")
    page.get_by_label("As a job").check()
    for name in ("first", "second"):
        page.get_by_label("until").fill(str(tmp_path / name))
        with page.expect_response("**/export/jobs"):
            button(page, "Call").click()
        expect(page.get_by_role("link", name="Open the job")).to_be_visible()
    page.get_by_role("link", name="Open the job").click()
    expect(page.get_by_role("progressbar")).to_have_attribute("aria-valuenow", "75")
    (tmp_path / "second").touch()
    assert shown_result(page) == "exported"
    page.get_by_role("navigation").get_by_role("link", name="Jobs").click()
    expect(row(page, "Running")).to_contain_text("Writing rows3 of 4")
    button(page, "Cancel job").click()
    confirm(page, "Cancel job")
    expect(page.locator("tbody .badge")).to_have_text(["Success", "Cancelled"])
    gateway.request("POST", "/v1/skills/flaky/jobs", {"arguments": {"crash": True}})
    expect(row(page, "flaky").locator(".badge.bad")).to_have_text("Failed")


def test_the_form_follows_a_change_of_contract_and_says_so(page, gateway, module_mesh):
    module_mesh.serve(module_mesh.write("newer.py", NEWER))
    gateway.wait_for("flaky", "2.0.0")
    sign_in(page, gateway, "skills/flaky")
    page.get_by_label("crash").select_option("false")
    gateway.split("flaky", {"2.0.0": 100}, allow_breaking=True)
    expect(page.get_by_text("This form is now that of 2.0.0")).to_be_visible()
    expect(page.get_by_label("dollars")).to_be_visible()
    assert sent(page) == {"crash": False}
