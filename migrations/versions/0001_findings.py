"""Findings and failures."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    def required(type_: object, names: str) -> list[sa.Column[object]]:
        return [sa.Column(name, type_, nullable=False) for name in names.split()]  # type: ignore[arg-type]

    op.create_table(
        "findings",
        sa.Column("id", sa.Integer, primary_key=True),
        *required(
            sa.Text, "status verdict component pass_name target version symptom case_text before after"
        ),
        *required(sa.Integer, "hits instructions failed_runs runs"),
        *required(sa.DateTime(timezone=True), "first_seen last_seen"),
        *required(sa.JSON, "cause settings evidence"),
        *required(sa.Boolean, "back_end"),
        sa.Column("case_sidecar", sa.LargeBinary),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "failures",
        sa.Column("id", sa.Integer, primary_key=True),
        *required(sa.Text, "verdict symptom case_text"),
        *required(sa.Integer, "failed_runs runs"),
        *required(sa.DateTime(timezone=True), "seen"),
        *required(sa.JSON, "quarry"),
        sa.Column("case_sidecar", sa.LargeBinary),
        sqlite_autoincrement=True,
    )
