"""Every operation of the published API documents, as a model would see and call it."""

import json
import random
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from skillway.contracts.limits import Limits
from skillway.gateway.arguments import clean_arguments, shown_schema
from skillway.gateway.arguments.portable import portable
from skillway.skill_services.adapters.openapi import openapi_skills
from tests.support.data import DATA
from tests.support.providers import refusals
from tools.openapi_check.arguments import arguments_for

# A folder's other files are parts that its document refers to.
DOCUMENTS = [
    max(folder.glob("*.*"), key=lambda path: path.stat().st_size)
    for folder in sorted(DATA.glob("openapi/*/"))
]


def respelled(value, aliases):
    if isinstance(value, dict):
        return {aliases.get(name, name): respelled(each, aliases) for name, each in value.items()}
    return [respelled(each, aliases) for each in value] if isinstance(value, list) else value


@pytest.mark.slow
@pytest.mark.parametrize("path", DOCUMENTS, ids=lambda path: path.parent.name)
async def test_each_operation_is_shown_in_a_form_that_passes_and_maps_back(path):
    async with openapi_skills(path, "1.0.0", base_url="http://127.0.0.1:1") as skills:
        contracts = [skill.contract for skill in skills]
    for contract in contracts:
        shown = shown_schema(contract)
        assert refusals(shown) == [], contract.name
        if shown is contract.input_schema:
            continue
        if (meant := arguments_for(contract, random.Random(contract.name), 3)) is not None:
            aliases = {real: alias for alias, real in portable(contract).real_names.items()}
            written = respelled(meant, aliases)
            assert not replace(contract, input_schema=shown).input_problems(written), contract.name
            cleaned, _ = clean_arguments(json.dumps(written), contract, Limits(), datetime.now(UTC))
            assert cleaned == meant, contract.name
    assert contracts
