"""Signs every finding again from its stored case, so that new hits join it. Nothing else of it changes."""

import json
from contextlib import suppress
from dataclasses import replace

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0005", "0004"


def upgrade() -> None:
    from compiler.errors import UserError
    from fuzzer.store.codec import decode, encode
    from fuzzer.store.filing import summary_columns
    from fuzzer.targets.diagnosis import Diagnosis
    from fuzzer.triage.grouping import signed_again

    database = op.get_bind()
    texts = (sa.column(name, sa.Text) for name in ("title", "known", "essentials", "words"))
    findings = sa.table("findings", *texts, sa.column("id", sa.Integer), sa.column("cause", sa.JSON))
    for number, text in database.execute(sa.text("SELECT finding_id, diagnosis FROM reports")).all():
        (stored,) = json.loads(text)
        verdict, component, place = stored["cause"]["site"].split(" ", 2)
        stored["cause"] = {"verdict": verdict, "component": component, "place": place}
        d = decode(Diagnosis, json.dumps([stored]))
        with suppress(UserError):  # a case that can no longer be read keeps its site
            d = replace(d, cause=signed_again(d, is_miscompile=verdict == "wrong-result"))
        database.execute(findings.update().where(findings.c.id == number).values(summary_columns(d)))
        change = sa.text("UPDATE reports SET diagnosis = :text WHERE finding_id = :id")
        database.execute(change, {"text": encode(d), "id": number})
