from importlib import import_module

import pytest

from skillway import Skill

MODULES = ["calculator", "weather_v1", "weather_v2", "meetings", "mail", "travel", "orders"]
CONTRACTS = [
    value.contract
    for name in MODULES
    for value in vars(import_module(f"skillway.skill_services.examples.{name}")).values()
    if isinstance(value, Skill) and not value.contract.internal
]


@pytest.mark.parametrize("contract", CONTRACTS, ids=str)
def test_skill_for_models_has_valid_examples_and_keywords_in_both_languages(contract):
    assert contract.examples
    for example in contract.examples:
        contract.check_input(example)
    assert {keyword.isascii() for keyword in contract.keywords} == {True, False}
