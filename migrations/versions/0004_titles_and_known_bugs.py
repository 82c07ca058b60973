"""Adds a finding's title, and its name in the catalogue of known bugs."""

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0004", "0003"


def upgrade() -> None:
    op.add_column("findings", sa.Column("title", sa.Text, nullable=False, server_default=""))
    op.add_column("findings", sa.Column("known", sa.Text))
