"""Chat's notes."""

from alembic import op
from sqlalchemy import Column, Double, LargeBinary, Text

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "chat_notes",
        Column("key", Text, primary_key=True),
        Column("expires_at", Double, nullable=False, index=True),
        Column("document", LargeBinary, nullable=False),
    )
