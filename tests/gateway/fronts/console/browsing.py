"""What the console's tests do in a page."""

import json
from pathlib import Path

from playwright.sync_api import expect

from tests.support.shop import KEYS, SKILLS
from tools.harness.processes import eventually

CONSOLE_SKILLS = Path(__file__).with_name("console_skills.py")
CONFIG = """
    callers:
      ops: {key_env: OPS_KEY, roles: [operator]}
      oncall: {key_env: ONCALL_KEY, roles: [operator]}
      orders: {key_env: ORDERS_KEY, roles: [orders]}
      manager: {key_env: MANAGER_KEY, roles: [manager]}
      clerk: {key_env: CLERK_KEY, roles: [till]}
    roles:
      operator: {skills: ["*"], admin: true}
      orders: {skills: [order_place], admin: true}
      till: {skills: [refund, echo]}
      manager: {}
    rules:
      - {skills: [refund], when: "arguments.cents == 5000", approve: {by: ["role:manager"]}}
      - skills: [refund]
        when: arguments.cents == 6
        approve: {by: ["role:operator"], within: 15s}
"""
MORE_KEYS = {f"{name.upper()}_KEY": f"{name}-key" for name in ("oncall", "orders", "manager")}


def open_console(mesh, *options):
    """A gateway that sends the operator's key. Version 1.0.0 of each skill has all calls."""
    config = mesh.write("gateway.yaml", CONFIG)
    env = KEYS | MORE_KEYS
    gateway = mesh.gateway("--config", config, *options, key="ops-key", env=env, wait=False)
    mesh.serve(SKILLS, CONSOLE_SKILLS)
    gateway.wait_until_ready()

    def listed():
        skills = gateway.get("/v1/skills").json["skills"]
        instances = [v["instances"] for skill in skills for v in skill["versions"]]
        assert len(instances) == 21 and all(each and each[0]["healthy"] for each in instances)
        assert all(skill["revision"] or len(skill["versions"]) > 1 for skill in skills)
        return skills

    for skill in eventually(listed):
        if len(skill["versions"]) > 1:
            gateway.split(skill["name"], {"1.0.0": 100}, allow_breaking=True)
    return gateway


def sign_in(page, gateway, path="", key="ops-key"):
    page.goto(f"{gateway.url}/#/{path}")
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")
    expect(button(page, "Sign out")).to_be_visible()


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def dialog(page):
    return page.get_by_role("dialog")


def confirm(page, name):
    button(dialog(page), name).click()
    expect(dialog(page)).to_have_count(0)


def refused(page, name, because):
    button(dialog(page), name).click()
    expect(dialog(page).get_by_role("alert")).to_contain_text(because)


def row(page, text):
    return page.get_by_role("row").filter(has_text=text)


def state(page):
    return page.locator(".heading .badge")


def shown_result(page):
    return json.loads(page.locator(".result pre").inner_text())


def start_rollout(gateway, name, version, **options):
    reply = gateway.request("POST", f"/v1/skills/{name}/rollout", {"version": version, **options})
    assert reply.status == 200, reply.text
    return reply.json["id"]
