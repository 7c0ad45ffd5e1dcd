import socket

import pytest

from skillway.skill_services.adapters.openapi import openapi_skills
from tests.support.npm import node_modules


@pytest.mark.parametrize(
    ("release", "name", "served"),
    [
        ("3.0", "petstore", 20),
        ("2.0", "petstore", 20),
        ("3.0", "uspto", 3),
        ("3.0", "star-trek", 120),
        ("3.1", "train-travel", 7),
    ],
)
async def test_public_document_is_imported_from_json_and_yaml(release, name, served):
    folder = node_modules("@readme/oas-examples@8.2.2") / "@readme" / "oas-examples" / release
    arguments = []
    with socket.create_server(("127.0.0.1", 0)) as api:
        url = f"http://127.0.0.1:{api.getsockname()[1]}"
        for path in (folder / "json" / f"{name}.json", folder / "yaml" / f"{name}.yaml"):
            async with openapi_skills(path, "1.0.0", base_url=url) as skills:
                arguments.append({s.contract.name: s.contract.input_schema for s in skills})
    assert len(arguments[0]) == served
    assert arguments[0] == arguments[1]
