"""Adds what is kept of an upload, a finding's architecture, and notes in the form that a search compares."""

import json
import unicodedata

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0003", "0002"


def upgrade() -> None:
    for table, name in (("findings", "arch"), ("events", "words"), ("jobs", "progress")):
        op.add_column(table, sa.Column(name, sa.Text, nullable=False, server_default=""))
    for name in ("sent", "outcome"):
        op.add_column("jobs", sa.Column(name, sa.Text))
    op.create_table(
        "job_parts",
        sa.Column("job_id", sa.Integer, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    database = op.get_bind()
    for number, diagnosis in database.execute(sa.text("SELECT finding_id, diagnosis FROM reports")).all():
        values = {"id": number, "arch": json.loads(diagnosis)[0]["settings"].get("arch", "")}
        database.execute(sa.text("UPDATE findings SET arch = :arch WHERE id = :id"), values)
    for number, text in database.execute(sa.text("SELECT id, text FROM events WHERE kind = 'note'")).all():
        values = {"id": number, "words": unicodedata.normalize("NFKC", text).casefold()}
        database.execute(sa.text("UPDATE events SET words = :words WHERE id = :id"), values)
