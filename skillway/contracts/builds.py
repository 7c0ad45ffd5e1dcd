"""Builds: several deployments of one version of a skill, named as in 1.0.0+4f2a9c1.

A caller that asks for 1.0.0 may get any of its builds. So a new build must be able to serve the
callers of each build that was registered before it. The reverse is not required, since a build may
add an optional field, and the build before it must still be able to restart.
"""

import re
from collections.abc import Iterable
from dataclasses import replace

from skillway.contracts.compatibility import breaking_changes
from skillway.contracts.contract import Contract, contract_order
from skillway.contracts.errors import ContractError
from skillway.contracts.versions import LONGEST_BUILD, base_of, build_of

_ID = re.compile(r"[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*")


def check_build_id(build: str) -> None:
    """Refuses a bad ID rather than correcting it, since a pipeline reuses the ID that it gave."""
    if not _ID.fullmatch(build):
        suggestion = re.sub(r"[^0-9A-Za-z]+", "-", build).strip("-")[:LONGEST_BUILD]
        raise ContractError(
            f"{build[:80]!r} cannot name a build. An ID has letters, digits and -, with single "
            f"dots between them. Use {suggestion + ' or ' if suggestion else ''}a commit hash."
        )
    if len(build) > LONGEST_BUILD:
        raise ContractError(
            f"A build's ID has at most {LONGEST_BUILD} characters, and this one has {len(build)}. "
            "Shorten it, or use a commit hash."
        )


def as_build(contract: Contract, build: str | None) -> Contract:
    """The contract with the build's ID appended to its version."""
    if build is None or build_of(contract.version) == build:
        return contract
    if build_of(contract.version):
        raise ContractError(
            f"{contract} already names a build, so it cannot also be build {build}. Give it the "
            f"version {base_of(contract.version)}, or leave out --build and SKILLWAY_BUILD."
        )
    return replace(contract, version=f"{contract.version}+{build}")


def broken_build(new: Contract, registered: Iterable[Contract]) -> Contract | None:
    """The latest other build of the same version whose callers `new` would break, if any."""
    base = base_of(new.version)
    others = [c for c in registered if base_of(c.version) == base and c.version != new.version]
    for other in sorted(others, key=contract_order, reverse=True):
        if breaking_changes(other, new):
            return other
    return None
