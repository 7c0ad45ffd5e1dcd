import json
import shlex

import pytest
from typer.testing import CliRunner

from skillway.cli.main import app
from skillway.contracts.errors import SkillwayError
from tests.support.office import EXAMPLES
from tests.support.scripted_model import ScriptedModel, call, calls

WEATHER = {"text": "Weather in Oslo?", "skill": "get_weather", "arguments": {"city": "Oslo"}}


@pytest.fixture
def run(tmp_path):
    def evaluate(content, *options):
        path = tmp_path / "requests.jsonl"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return CliRunner().invoke(app, ["eval", str(path), "--skills", str(EXAMPLES), *options])

    return evaluate


def test_model_is_scored_on_skill_arguments_inventions_and_steps(run):
    def weather(**arguments):
        return calls(call("get_weather", arguments))

    with ScriptedModel() as model:
        model.script(
            weather(city="oslo ", unit="celsius"),
            *(weather(), weather(city="Oslo")),
            weather(city="Oslo", unit="fahrenheit"),
            weather(city="Bergen"),
            "It is cold.",
        )
        options = ("--model-url", model.url, "--json", "--min-right-skill", "0.9")
        done = run(f"{json.dumps(WEATHER)}\n" * 5, *options)
    report = json.loads(done.stdout)
    expected = {
        "right_skill": 0.8,
        "right_arguments": 0.4,
        "invented_arguments": 0.2,
        "invalid_calls": 0.2,
        "steps": 1.2,
        "prompt_tokens": 120,
    }
    assert {name: report["model"][name] for name in expected} == pytest.approx(expected)
    problems = [miss["problem"] for miss in report["misses"]]
    assert problems == ["invented: unit", "wrong arguments: city", "called nothing"]
    assert str(done.exception) == "80.0% is below --min-right-skill 0.9."


def test_responses_api_and_default_parameters_come_from_their_variables(run, monkeypatch):
    monkeypatch.setenv("SKILLWAY_MODEL_API", "responses")
    monkeypatch.setenv("SKILLWAY_MODEL_PARAMS", '{"reasoning_effort": "low"}')
    refusal = "Unsupported parameter: 'temperature' is not supported with this model."
    with ScriptedModel(lambda request: "temperature" in request and refusal) as model:
        model.script(*[calls(call("get_weather", {"city": "Oslo"}))] * 2)
        done = run(f"{json.dumps(WEATHER)}\n" * 2, "--model-url", model.url, "--json")
    assert json.loads(done.stdout)["model"]["right_arguments"] == 1
    assert (model.requests[0]["reasoning"], len(model.refused)) == ({"effort": "low"}, 1)


def test_files_own_keys_are_ignored(run):
    assert run(json.dumps(WEATHER | {"id": 7, "note": "easy", "name": "first"})).exit_code == 0


def test_low_recall_fails_and_names_the_request(run):
    lines = json.dumps(WEATHER) + "\n" + json.dumps(WEATHER | {"skill": "calculator"})
    done = run(lines, "--offer", "1")
    assert done.exit_code == 1
    assert "offered get_weather" in done.stdout
    assert run(lines, "--offer", "1", "--min-recall", "0.5").exit_code == 0


def test_file_saved_on_windows_gives_the_same_report(run):
    line = json.dumps(WEATHER)
    assert run(f"\ufeff{line}\r\n\r\n{line} \r\n").stdout == run(f"{line}\n{line}").stdout != ""


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n", "is empty"),
        (json.dumps(WEATHER) + "\n{", "line 2"),
        ('{"text": "Hi"}', "skill"),
        ('{"text": " ", "skill": "get_weather"}', '"text" is empty'),
        ("```jsonl\n" + json.dumps(WEATHER), 'line 1: it begins with "```jsonl"'),
        ('{"text": "Hi", "skill": "greet"}', "expects greet"),
        (json.dumps(WEATHER).encode("utf-16"), "UTF-8"),
        *(
            (json.dumps(WEATHER).replace(right, wrong), f'"{wrong}" is not read. Name it "{right}"')
            for right, wrong in [
                ("arguments", "args"),
                ("arguments", "Arguments "),
                ("arguments", "argumnets"),
                ("arguments", "expected_args"),
                ("arguments", "parameters"),
                ("skill", "skil"),
                ("text", "query"),
            ]
        ),
    ],
)
def test_bad_file_is_refused_with_its_cause(run, content, cause):
    error = run(content).exception
    assert isinstance(error, SkillwayError)
    assert cause in str(error)


@pytest.mark.manual("shortlist.md", "Measuring your own catalogue")
def test_example_in_the_docs_passes(run, manual):
    command = shlex.split(*manual.take("sh"))
    assert command[3:5] == ["--skills", "skill_services/examples"]
    done = run(*manual.take("jsonl"), *command[5:])
    assert done.exit_code == 0
    assert "100.0%" in done.stdout
