from dataclasses import replace

from skillway import Contract
from skillway.gateway.agent.prompt import as_tool


def test_tool_is_built_once_and_never_stands_for_a_changed_contract():
    contract = Contract("mail", "1.0.0", "Sends letters.", {})
    assert as_tool(contract) is as_tool(contract)
    changed = replace(contract, description="Sends parcels.")
    assert as_tool(changed)["function"]["description"] == "Sends parcels."
