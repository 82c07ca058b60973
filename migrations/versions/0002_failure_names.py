"""Renames three fields of the failures that wait for triage."""

import json

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0002", "0001"


def upgrade() -> None:
    database = op.get_bind()
    for number, payload in database.execute(
        sa.text("SELECT id, payload FROM jobs WHERE kind = 'reduce'")
    ).all():
        (failure,) = json.loads(payload)
        failure["config"], failure["our_fault"] = failure.pop("quarry"), failure.pop("ours")
        failure["config"]["all_ops"] = failure["config"].pop("aim") == "everything"
        change = sa.text("UPDATE jobs SET payload = :payload WHERE id = :id")
        database.execute(change, {"payload": json.dumps([failure]), "id": number})
