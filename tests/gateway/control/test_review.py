"""`skillway check`, `skillway diff` and the manual's examples, against a real gateway."""

import json
import shlex

import pytest

FILE = '''
    from contextlib import asynccontextmanager
    import os
    from skillway import skill

    print("imported")

    @asynccontextmanager
    async def lifespan():
        assert "SERVING" in os.environ, "check must not open pools"
        yield

    @skill(version="{version}", effect="read")
    def {name}({parameters}) -> str:
        """Forecast."""
        return "sunny"
'''
DEPENDANT = '''
    from skillway import skill

    @skill(version="3.0.0", effect="read", depends_on={"weather": "1"})
    def trip() -> str:
        """Plans a trip."""
        return "go"
'''


def source(version, parameters, name="weather"):
    return FILE.format(version=version, parameters=parameters, name=name)


@pytest.fixture(scope="module")
def gateway(module_mesh):
    mesh, serving = module_mesh, {"SERVING": "1"}
    first = mesh.write("one.py", source("1.0.0", "city: str"))
    mesh.serve(first, mesh.write("trip.py", DEPENDANT), env=serving, wait=False)
    gateway = mesh.gateway()
    gateway.wait_for("weather")
    mesh.write("weather.py", source("1.2.0", "city: str, day: int = 0"))
    mesh.write("two.py", source("2.0.0", "city: str, day: int"))
    mesh.serve("weather.py", "two.py", env=serving)
    gateway.wait_for("weather", "1.2.0")
    gateway.wait_for("weather", "2.0.0")
    gateway.wait_for("trip")
    return gateway


@pytest.mark.parametrize(
    ("text", "options", "verdict", "exit_code"),
    [
        (source("1.0.0", "city: str"), [], "unchanged", 0),
        (source("1.1.0", "city: str, day: int = 0"), [], "compatible", 0),
        (source("1.0.0", "", name="other"), [], "new", 0),
        (source("1.1.0", "town: str"), [], "breaking", 1),
        (source("3.0.0", "town: str"), ["--allow-breaking"], "breaking", 0),
        (source("1.0.0", "city: str, day: int = 0"), ["--allow-breaking"], "clash", 1),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isalpha() else "",
)
@pytest.mark.slow
def test_check_fails_on_what_would_break(gateway, module_mesh, text, options, verdict, exit_code):
    done = gateway.cli("check", module_mesh.write("new.py", text), "--json", *options)
    [found] = json.loads(done.stdout)["skills"]
    assert (found["verdict"], done.returncode) == (verdict, exit_code)


def test_a_break_names_the_skills_that_it_hits(gateway, module_mesh):
    line = '  BREAKS  input: "day" is now required (hits trip 3.0.0)'
    compared = gateway.cli("diff", "weather", "1.0.0", "2.0.0")
    assert (compared.returncode, compared.stdout.splitlines()[1]) == (0, line)
    checked = gateway.cli("check", module_mesh.folder / "two.py")
    assert (checked.returncode, checked.stdout.splitlines()[1]) == (1, line)


def test_bad_requests_name_their_cause(gateway):
    assert "has no version '9.9.9'" in gateway.cli("diff", "weather", "1.0.0", "9.9.9").stderr
    assert "`new`" in gateway.get("/v1/skills/weather/diff?old=1.0.0").text
    reply = gateway.request("POST", "/v1/skills/weather/check", {"contract": {"name": "weather"}})
    assert (reply.status, "needs the field" in reply.text) == (400, True)


def test_a_fix_to_an_older_major_is_checked_against_that_major(gateway, module_mesh):
    gateway.split("weather", {"2.0.0": 100}, allow_breaking=True)
    try:
        done = gateway.cli("check", module_mesh.write("fix.py", source("1.0.1", "city: str")))
    finally:
        gateway.request("POST", "/v1/skills/weather/undo")
    assert done.stdout.startswith("weather 1.0.1 is compatible with 1.0.0.")


@pytest.mark.manual("compatibility.md")
def test_the_examples_on_compatibility_are_true(gateway, module_mesh, capsys, manual):
    [program], [printed], [reply] = map(manual.take, ("python", "text", "json"))
    exec(program, {})
    assert capsys.readouterr().out == printed
    for block in manual.take("console"):
        command, _, shown = block.partition("\n")
        assert gateway.cli(*shlex.split(command)[2:], cwd=module_mesh.folder).stdout == shown
    assert gateway.get("/v1/skills/weather/diff?old=1.0.0&new=2.0.0").json == json.loads(reply)
