import hashlib
import json

import pytest

from skillway import Contract
from skillway.contracts import documents
from skillway.contracts.builds import as_build, check_build_id
from skillway.contracts.contract import contract_order, predates
from skillway.contracts.errors import ContractError


def contract(version, at=0.0):
    return Contract("weather", version, "Forecast.", {}).registered(at)


def test_the_time_of_registration_lies_beside_the_contract_and_changes_no_digest():
    plain, stamped = contract("1.0.0"), contract("1.0.0", 12.5)
    assert (stamped, stamped.digest, stamped.to_dict()) == (plain, plain.digest, plain.to_dict())
    document = documents.encode_contract(stamped)
    assert json.loads(document) == {"format": 1, "contract": plain.to_dict(), "registered_at": 12.5}
    assert documents.decode_contract(document).registered_at == 12.5
    untimed = documents.encode("contract", plain.to_dict())
    assert documents.decode_contract(untimed, expected=stamped).registered_at == 0


def test_builds_are_ordered_by_version_and_then_by_first_registration():
    ordered = [
        contract("1.0.0-rc.1+z", 9),
        contract("1.0.0"),
        contract("1.0.0+f", 2),
        contract("1.0.0+a", 3),
        contract("1.0.1", 1),
    ]
    assert sorted(ordered[3:] + ordered[:3], key=contract_order) == ordered


def test_the_earlier_time_is_the_true_one_and_a_build_keeps_a_known_time():
    assert predates(contract("1.0.0+a", 1), contract("1.0.0+a", 2))
    assert predates(contract("1.0.0+a", 1), contract("1.0.0+a"))
    assert predates(contract("1.0.0"), contract("1.0.0", 1))
    assert not predates(contract("1.0.0"), contract("1.0.0"))


@pytest.mark.parametrize("build", ["007", "main.12", hashlib.sha256(b"").hexdigest()])
def test_an_id_may_be_a_number_a_dotted_name_or_a_whole_hash(build):
    check_build_id(build)
    built = as_build(contract("1.0.0-rc.1"), build)
    assert built.version == f"1.0.0-rc.1+{build}"
    assert as_build(built, build) == built


@pytest.mark.parametrize(
    ("build", "advice"),
    [
        ("feature/x", "Use feature-x or"),
        ("a_b", "Use a-b or"),
        ("+abc", "Use abc or"),
        ("abc\n", "Use abc or"),
        ("a..b", "Use a-b or"),
        ("版", "Use a commit hash"),
        ("a" * 65, "at most 64 characters"),
    ],
)
def test_an_id_that_a_version_cannot_hold_is_refused_with_a_way_out(build, advice):
    with pytest.raises(ContractError, match=advice):
        check_build_id(build)


def test_a_version_cannot_name_two_builds():
    with pytest.raises(ContractError, match=r"Give it the version 1\.0\.0, or leave out --build"):
        as_build(contract("1.0.0+old"), "new")
