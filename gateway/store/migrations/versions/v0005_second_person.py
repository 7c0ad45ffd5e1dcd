"""Adds approval by a second person, and keeps what became of each held call."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    for column in (
        sa.Column("user", sa.Text),
        sa.Column("approvers", sa.Text),
        sa.Column("repeat_key", sa.Text),
        sa.Column("revision", sa.Integer, nullable=False, server_default="0"),
        sa.Column("approved", sa.Boolean, nullable=False, server_default=sa.false()),
        sa.Column("announced", sa.Boolean, nullable=False, server_default=sa.false()),
    ):
        op.add_column("approvals", column)
    op.create_index("ix_approvals_repeat_key", "approvals", ["repeat_key"], unique=True)
    op.create_table(
        "ended_approvals",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("at", sa.Double, nullable=False, index=True),
        sa.Column("document", sa.LargeBinary, nullable=False),
    )
