"""OpenAPI 3, judged by openapi-core."""

import base64
import json
from functools import partial
from types import SimpleNamespace
from urllib.parse import parse_qsl

import qs_codec
import referencing
from openapi_core.deserializing.styles import style_deserializers
from openapi_core.templating.datatypes import TemplateResult
from openapi_core.templating.paths.datatypes import PathOperationServer
from openapi_core.testing import MockRequest
from openapi_core.validation.request import validators
from werkzeug.wrappers import Request

from .targets import path_values  # noqa: TID252


def deep_object(explode, name, schema_type, location):
    """openapi-core reads only one level of brackets, so the qs library reads them for it."""
    own = {key: location[key] for key in location if key.partition("[")[0] == name}
    options = qs_codec.DecodeOptions(depth=32, parameter_limit=10**6)
    return qs_codec.decode(own, options)[name]


def judge_for(spec, path):
    style_deserializers["deepObject"] = deep_object
    if str(spec["openapi"]).startswith("3.0"):
        # The search for `$id`, which 3.0 lacks, fails on a file that is a mapping of schemas.
        referencing.Registry.crawl = lambda registry: registry
    return partial(_errors, spec)


def _errors(spec, sent):
    item = spec / "paths" / sent["key"]
    values = path_values(sent)
    operation = item / sent["method"]
    found = PathOperationServer(item, operation, None, TemplateResult(sent["key"], values), None)
    headers = {name.lower(): value for name, value in sent["headers"].items()}
    request = MockRequest(
        "http://localhost",
        sent["method"],
        "/",
        args=parse_qsl(sent["target"].partition("?")[2], keep_blank_values=True),
        view_args=values,
        headers=headers,
        cookies=Request({"HTTP_COOKIE": headers.get("cookie", "")}).cookies,
        data=base64.b64decode(sent["body"]),
        content_type=headers.get("content-type", ""),
    )
    # openapi-core fills in a missing header from its default, which a server need not do.
    for parameter in [*item.get("parameters", ()), *operation.get("parameters", ())]:
        with parameter.open() as said:
            if (
                said["in"] == "header"
                and said.get("required")
                and said["name"].lower() not in headers
            ):
                yield ValueError(f"the header {said['name']} is missing")
    release = "V30" if str(spec["openapi"]).startswith("3.0") else "V31"
    finder = SimpleNamespace(find=lambda method, url: found)
    # openapi-core knows only application/json as JSON, and in 3.1 refuses bytes for a string.
    readers = {"application/json-patch+json": lambda content, **_: json.loads(content)}
    if release == "V31":
        readers["application/octet-stream"] = lambda content, **_: content.decode("latin-1")
    options = {
        "path_finder_cls": lambda *_, **__: finder,
        "extra_media_type_deserializers": readers,
    }
    for part in ("Parameters", "Body"):
        kind = getattr(validators, f"{release}Request{part}Validator")
        for error in kind(spec, **options).iter_errors(request):
            # An optional body that was not sent.
            if type(error).__name__ != "MissingRequestBody":
                yield error
