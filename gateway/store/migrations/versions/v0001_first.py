"""The first tables."""

from alembic import op
from sqlalchemy import Column, Double, Integer, LargeBinary, Text

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "identity",
        Column("id", Integer, primary_key=True, autoincrement=False),
        Column("mesh", Text, nullable=False),
        Column("signing_key", LargeBinary, nullable=False),
    )
    op.create_table(
        "saved_routes",
        Column("skill", Text, primary_key=True),
        Column("revision", Integer, nullable=False),
        Column("document", LargeBinary, nullable=False),
    )
    op.create_table(
        "saved_skills",
        Column("skill", Text, primary_key=True),
        Column("document", LargeBinary, nullable=False),
    )
    op.create_table(
        "pins",
        Column("session", Text, primary_key=True),
        Column("skill", Text, primary_key=True),
        Column("version", Text, nullable=False),
        Column("revision", Integer, nullable=False),
        Column("seen_at", Double, nullable=False, index=True),
    )
    op.create_table(
        "session_context",
        Column("session", Text, primary_key=True),
        Column("name", Text, primary_key=True),
        Column("seen_at", Double, nullable=False, index=True),
    )
    op.create_table(
        "idempotency_keys",
        Column("scope", Text, primary_key=True),
        Column("fingerprint", Text, nullable=False),
        Column("owner", Text, nullable=False),
        Column("created_at", Double, nullable=False, index=True),
        Column("alive_until", Double, nullable=False),
        Column("result", LargeBinary),
    )
    op.create_table(
        "approvals",
        Column("id", Text, primary_key=True),
        Column("expires_at", Double, nullable=False, index=True),
        Column("caller", Text, nullable=False),
        Column("skill", Text, nullable=False),
        Column("document", LargeBinary, nullable=False),
    )
    op.create_table(
        "audit",
        Column("id", Text, primary_key=True),
        Column("at", Double, nullable=False, index=True),
        Column("kind", Text, nullable=False),
        Column("caller", Text, nullable=False),
        Column("skill", Text, nullable=False),
        Column("outcome", Text, nullable=False),
        Column("trace_id", Text, nullable=False, index=True),
        Column("user", Text),
        Column("version", Text),
        Column("details", Text, nullable=False),
    )
    op.create_index("ix_audit_skill_at", "audit", ["skill", "at"])
    op.create_table(
        "chat_notes",
        Column("key", Text, primary_key=True),
        Column("expires_at", Double, nullable=False, index=True),
        Column("document", LargeBinary, nullable=False),
    )
