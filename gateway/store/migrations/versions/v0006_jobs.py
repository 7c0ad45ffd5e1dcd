"""Adds jobs and their steps."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("approvals", sa.Column("job", sa.Text))
    op.create_table(
        "jobs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("caller", sa.Text, nullable=False),
        sa.Column("user", sa.Text, nullable=False),
        sa.Column("skill", sa.Text, nullable=False),
        sa.Column("version", sa.Text, nullable=False),
        sa.Column("trace_id", sa.Text, nullable=False),
        sa.Column("parent", sa.Text),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("changed_at", sa.Double, nullable=False),
        sa.Column("ended_at", sa.Double, index=True),
        sa.Column("gateway", sa.Text),
        sa.Column("leg", sa.Integer, nullable=False),
        sa.Column("epoch", sa.Integer, nullable=False),
        sa.Column("writes", sa.Integer, nullable=False),
        sa.Column("wake_at", sa.Double),
        sa.Column("cancelled", sa.Boolean, nullable=False),
        sa.Column("wants_token_since", sa.Double, index=True),
        sa.Column("progress", sa.LargeBinary),
        sa.Column("code", sa.Text),
        sa.Column("status", sa.LargeBinary),
        sa.Column("checkpoint", sa.LargeBinary),
        sa.Column("request", sa.LargeBinary),
        sa.Index("ix_jobs_gateway_wake_at", "gateway", "wake_at"),
        sa.Index("ix_jobs_owner", "caller", "user", "state"),
    )
    op.create_table(
        "job_steps",
        sa.Column("job", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("document", sa.LargeBinary, nullable=False),
    )
