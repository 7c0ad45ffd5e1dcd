"""Encodes the values kept in Consul and in the store. Each carries the version of its format."""

from typing import Any

import msgspec

from skillway.contracts.contract import Contract
from skillway.contracts.errors import ContractError, SkillwayError
from skillway.contracts.route import Route
from skillway.contracts.versions import is_version

FORMAT = 1


class Unreadable(SkillwayError):
    """A stored value is damaged."""


class NewerFormat(Unreadable):
    """A later release wrote the value, so this one must leave it alone."""


def encode(kind: str, value: Any) -> bytes:
    return msgspec.json.encode({"format": FORMAT, kind: value})


def decode(kind: str, document: bytes, value_type: Any) -> Any:
    try:
        parts = msgspec.json.decode(document, type=dict[str, msgspec.Raw])
        if (found := msgspec.json.decode(parts["format"], type=int)) > FORMAT:
            raise NewerFormat(f"it has format {found}; upgrade skillway to read it")
        return msgspec.json.decode(parts[kind], type=value_type)
    except (ValueError, KeyError, RecursionError) as error:
        raise Unreadable(f"it is damaged ({error})") from None


def encode_contract(contract: Contract) -> bytes:
    # The time is stored beside the contract, not in it, so that older releases ignore it.
    beside = {"registered_at": contract.registered_at} if contract.registered_at else {}
    return msgspec.json.encode({"format": FORMAT, "contract": contract.to_dict(), **beside})


def decode_contract(document: bytes, expected: Contract | None = None) -> Contract:
    """Decodes a contract. If it equals `expected`, the costly check of its schemas is skipped."""
    text = bytes(decode("contract", document, msgspec.Raw))
    try:
        if expected and text == msgspec.json.encode(expected.to_dict()):
            contract = expected
        else:
            contract = Contract.from_dict(decode("contract", document, dict))
    except ContractError as error:
        raise Unreadable(f"it is damaged ({error})") from None
    return contract.registered(registered_at(document))


def registered_at(document: bytes) -> float:
    """When the document's contract was first registered, or 0.0 if it does not say."""
    try:
        return float(decode("registered_at", document, float))
    except Unreadable:
        return 0.0


def unversioned_contract(document: bytes) -> bytes:
    """The text of the document's contract without its version, which is quick to compare."""
    fields = decode("contract", document, dict[str, msgspec.Raw])
    fields.pop("version", None)
    return msgspec.json.encode(fields)


def encode_route(route: Route) -> bytes:
    return encode("route", route)


def decode_route(document: bytes) -> Route:
    route: Route = decode("route", document, Route)
    sound = all(is_version(version) and weight > 0 for version, weight in route.weights.items())
    if not sound or route.stable not in route.weights:
        raise Unreadable("it is damaged (its weights make no sense)")
    return route
