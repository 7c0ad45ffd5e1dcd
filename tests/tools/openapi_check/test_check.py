"""The figures in docs/rest-apis.md, and that the validators behind them can say no."""

import base64
import json

import pytest

from tests.support.data import DATA
from tools.openapi_check.check import check, judge

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("name", "exceptions"),
    [
        ("asana/asana_oas.yaml", 5),
        ("box/openapi.json", 4),
        ("digitalocean/DigitalOcean-public.v2.yaml", 10),
        ("discord/openapi.json", 1),
        ("netlify/swagger.yml", 2),
        ("openai/openapi.yaml", 16),
        ("pagerduty/openapiv3.json", 66),
        ("slack/slack_web_openapi_v2.json", 0),
        ("stripe/spec3.yaml", 21),
        ("twilio/twilio_api_v2010.json", 0),
        ("xero/xero_accounting.yaml", 22),
    ],
)
def test_published_document_is_served_and_its_requests_are_accepted(name, exceptions):
    if not (path := DATA / "openapi" / name).exists():
        pytest.skip(f"the public test file ../shared/data/openapi/{name} is absent")
    report = check(path)
    assert report.served == report.operations
    assert len(report.exceptions) <= exceptions, report.exceptions


PET = {"type": "object", "required": ["name"]}
PAGE = {"name": "page", "in": "query", "required": True}


@pytest.mark.parametrize(
    ("release", "operation"),
    [
        (
            {"openapi": "3.0.3"},
            {
                "parameters": [PAGE | {"schema": {"type": "integer"}}],
                "requestBody": {"content": {"application/json": {"schema": PET}}},
            },
        ),
        (
            {"swagger": "2.0"},
            {
                "parameters": [
                    PAGE | {"type": "integer"},
                    {"name": "b", "in": "body", "schema": PET},
                ]
            },
        ),
    ],
)
def test_validators_refuse_a_wrong_path_query_or_body(tmp_path, release, operation):
    path = tmp_path / "api.json"
    path.write_text(json.dumps(release | {"paths": {"/pets": {"post": operation}}}))
    right = {"key": "/pets", "method": "post", "target": "/pets?page=1"}
    right |= {"headers": {"Content-Type": "application/json"}}
    right |= {"body": base64.b64encode(b'{"name": "Rex"}').decode()}
    wrong = [{"target": target} for target in ("/pet?page=1", "/pets", "/pets?page=x")]
    wrong.append({"body": base64.b64encode(b"{}").decode()})
    verdicts = judge(path, [right, *(right | change for change in wrong)])["verdicts"]
    assert list(map(bool, verdicts)) == [False, True, True, True, True]
