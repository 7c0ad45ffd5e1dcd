"""Adds a key's effect, a held step's state, gateways' heartbeats and a table of contracts."""

import contextlib

import msgspec
import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


class _Name(msgspec.Struct):
    name: str
    version: str


class _Skill(msgspec.Struct):
    contracts: list[msgspec.Raw]


class _Document(msgspec.Struct):
    skill: _Skill


def upgrade() -> None:
    # Nothing is known of what ran under the keys so far, so the worst is assumed.
    op.add_column(
        "idempotency_keys", sa.Column("effect", sa.Text, nullable=False, server_default="write")
    )
    op.add_column(
        "approvals", sa.Column("answerable", sa.Boolean, nullable=False, server_default=sa.true())
    )
    op.create_table(
        "heartbeats",
        sa.Column("gateway", sa.Text, primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
    )
    contracts = op.create_table(
        "saved_contracts",
        sa.Column("skill", sa.Text, primary_key=True),
        sa.Column("version", sa.Text, primary_key=True),
        sa.Column("document", sa.LargeBinary, nullable=False),
    )
    rows = []
    for document in op.get_bind().scalars(sa.text("SELECT document FROM saved_skills")):
        # A damaged document was never used, and Consul has its contracts.
        with contextlib.suppress(msgspec.DecodeError):
            for contract in msgspec.json.decode(document, type=_Document).skill.contracts:
                found = msgspec.json.decode(contract, type=_Name)
                stored = msgspec.json.encode({"format": 1, "contract": contract})
                rows.append({"skill": found.name, "version": found.version, "document": stored})
    op.bulk_insert(contracts, rows)
