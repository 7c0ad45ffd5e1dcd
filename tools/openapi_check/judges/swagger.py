"""Swagger 2.0, judged by bravado-core."""

import base64
import io
import json
from functools import partial
from types import SimpleNamespace

from bravado_core.request import unmarshal_request
from bravado_core.spec import Spec
from werkzeug.wrappers import Request

from .targets import path_values  # noqa: TID252


def judge_for(spec, path):
    with spec.open() as data:
        # Credentials are not under test, and none is configured.
        for holder in [data, *(node for item in data["paths"].values() for node in item.values())]:
            if isinstance(holder, dict):
                holder.pop("security", None)
        config = {"validate_swagger_spec": False, "use_models": False}
        return partial(_errors, Spec.from_dict(data, path.as_uri(), config=config))


def _errors(spec, sent):
    body = base64.b64decode(sent["body"])
    environ = {f"HTTP_{k.upper().replace('-', '_')}": v for k, v in sent["headers"].items()}
    environ |= {
        "CONTENT_TYPE": environ.get("HTTP_CONTENT_TYPE", ""),
        "CONTENT_LENGTH": str(len(body)),
    }
    environ |= {"QUERY_STRING": sent["target"].partition("?")[2], "wsgi.input": io.BytesIO(body)}
    parsed = Request(environ | {"REQUEST_METHOD": sent["method"].upper()})

    def single(values):
        return {name: each[0] if len(each) == 1 else each for name, each in values.lists()}

    request = SimpleNamespace(
        path=path_values(sent),
        query=single(parsed.args),
        form=single(parsed.form),
        files=parsed.files,
        headers=parsed.headers,
        json=lambda: json.loads(body) if body else None,
    )
    base = spec.spec_dict.get("basePath", "").rstrip("/")
    unmarshal_request(request, spec.get_op_for_request(sent["method"], base + sent["key"]))
    return []
