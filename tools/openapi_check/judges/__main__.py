"""python -m judges DOCUMENT < requests > verdicts, both in JSON."""

import json
import logging
import sys
import warnings
from importlib import import_module
from pathlib import Path

from jsonschema_path import SchemaPath

METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")


def stay_offline(event, _):
    """The libraries would fetch any reference that is a URL."""
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise OSError("the validators may not use the network")


def cause(error):
    while inner := error.__cause__:
        error = inner
    if found := getattr(error, "schema_errors", None):
        error = next(iter(found))
    if hasattr(error, "json_path"):
        return f"{error.validator} at {error.json_path}: {error.message[-200:]}"
    return f"{type(error).__name__}: {str(error)[:300]}"


def main(path):
    sys.addaudithook(stay_offline)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    if path.suffix == ".json":
        spec = SchemaPath.from_dict(json.loads(path.read_bytes()), base_uri=path.as_uri())
    else:
        spec = SchemaPath.from_file_path(str(path))
    operations = sum(method in item for _, item in (spec / "paths").items() for method in METHODS)
    # Only one is imported, since openapi-core registers metaschemas that bravado-core would fetch.
    module = import_module(".swagger" if "swagger" in spec else ".openapi", __package__)
    errors_of = module.judge_for(spec, path)
    verdicts = []
    for sent in json.load(sys.stdin):
        try:
            verdicts.append([cause(error) for error in errors_of(sent)])
        except Exception as error:
            verdicts.append([cause(error)])
    json.dump({"operations": operations, "verdicts": verdicts}, sys.stdout)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
