"""Signs every finding again from its stored case, so that new hits join it. Nothing else of it changes."""

import json

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0005", "0004"


def upgrade() -> None:
    from dataclasses import replace

    from fuzzer.store.codec import decode, encode
    from fuzzer.store.filing import summary_columns
    from fuzzer.targets.diagnosis import Diagnosis
    from fuzzer.triage.grouping import signed_again

    database = op.get_bind()
    texts = (sa.column(name, sa.Text) for name in ("title", "known", "essentials", "words"))
    findings = sa.table("findings", *texts, sa.column("id", sa.Integer), sa.column("cause", sa.JSON))
    for number, text in database.execute(sa.text("SELECT finding_id, diagnosis FROM reports")).all():
        (stored,) = json.loads(text)
        is_miscompile = stored["cause"]["site"].startswith("wrong-result")
        stored["cause"] = {"verdict": stored["verdict"], "component": ""}
        d = decode(Diagnosis, json.dumps([stored]))
        d = replace(d, cause=signed_again(d, is_miscompile))
        database.execute(findings.update().where(findings.c.id == number).values(summary_columns(d)))
        change = sa.text("UPDATE reports SET diagnosis = :text WHERE finding_id = :id")
        database.execute(change, {"text": encode(d), "id": number})
