"""Adds titles, names of known bugs and what is kept of an upload, and signs every finding again."""

import json
import unicodedata
from contextlib import suppress
from dataclasses import replace

import sqlalchemy as sa
from alembic import op

revision, down_revision = "0002", "0001"


def _add_columns() -> None:
    for table, name in (
        ("findings", "arch"),
        ("findings", "title"),
        ("events", "words"),
        ("jobs", "progress"),
    ):
        op.add_column(table, sa.Column(name, sa.Text, nullable=False, server_default=""))
    for table, name in (("findings", "known"), ("jobs", "sent"), ("jobs", "outcome")):
        op.add_column(table, sa.Column(name, sa.Text))
    op.create_table(
        "job_parts",
        sa.Column("job_id", sa.Integer, sa.ForeignKey("jobs.id"), primary_key=True),
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )


def _rename_fields_of_waiting_failures() -> None:
    database = op.get_bind()
    for number, payload in database.execute(
        sa.text("SELECT id, payload FROM jobs WHERE kind = 'reduce'")
    ).all():
        (failure,) = json.loads(payload)
        failure["config"], failure["our_fault"] = failure.pop("quarry"), failure.pop("ours")
        failure["config"]["all_ops"] = failure["config"].pop("aim") == "everything"
        change = sa.text("UPDATE jobs SET payload = :payload WHERE id = :id")
        database.execute(change, {"payload": json.dumps([failure]), "id": number})


def _fill_what_searches_use() -> None:
    database = op.get_bind()
    for number, diagnosis in database.execute(sa.text("SELECT finding_id, diagnosis FROM reports")).all():
        values = {"id": number, "arch": json.loads(diagnosis)[0]["settings"].get("arch", "")}
        database.execute(sa.text("UPDATE findings SET arch = :arch WHERE id = :id"), values)
    for number, text in database.execute(sa.text("SELECT id, text FROM events WHERE kind = 'note'")).all():
        values = {"id": number, "words": unicodedata.normalize("NFKC", text).casefold()}
        database.execute(sa.text("UPDATE events SET words = :words WHERE id = :id"), values)


def _sign_findings_again() -> None:
    """From their stored cases, so that new hits join them."""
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


def upgrade() -> None:
    _add_columns()
    _rename_fields_of_waiting_failures()
    _fill_what_searches_use()
    _sign_findings_again()
