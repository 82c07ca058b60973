"""Findings, their history, and the work that leads to them."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

_INDEXED = "findings.merged_into events.finding_id events.kind campaigns.running jobs.state jobs.finding_id"
_INSTANT = sa.DateTime(timezone=True)


def _columns(type_: Any, names: str) -> list[sa.Column[Any]]:
    """A name that ends in ? may be null, and one that ends in ! is part of the primary key."""
    return [
        sa.Column(name.rstrip("?!"), type_, nullable=name.endswith("?"), primary_key=name.endswith("!"))
        for name in names.split()
    ]


def _reference(name: str, table: str) -> list[Any]:
    return [*_columns(sa.Integer, name), sa.ForeignKeyConstraint([name.rstrip("?!")], [f"{table}.id"])]


def _numbered(name: str, *columns: Any) -> None:
    op.create_table(name, *_columns(sa.Integer, "id!"), *columns, sqlite_autoincrement=True)


def upgrade() -> None:
    _numbered(
        "findings",
        *_columns(sa.Text, "status verdict component pass_name target spec version tested_build"),
        *_columns(sa.BigInteger, "hits"),
        *_columns(sa.Integer, "instructions"),
        *_columns(_INSTANT, "first_seen last_seen announce_at?"),
        *_reference("merged_into?", "findings"),
        *_columns(sa.Text, "essentials words upstream"),
        *_columns(sa.JSON, "cause"),
    )
    op.create_table("reports", *_reference("finding_id!", "findings"), *_columns(sa.Text, "diagnosis study?"))
    op.create_table(
        "artifacts",
        *_reference("finding_id!", "findings"),
        *_columns(sa.Text, "name!"),
        *_columns(sa.LargeBinary, "data"),
    )
    _numbered(
        "hits",
        *_reference("finding_id", "findings"),
        *_columns(sa.BigInteger, "number"),
        *_columns(_INSTANT, "seen"),
        *_columns(sa.JSON, "settings"),
        *_columns(sa.Text, "target version seed? case_text?"),
    )
    op.create_table(
        "trials",
        *_reference("finding_id!", "findings"),
        *_columns(sa.Text, "target! version! verdict"),
        *_columns(_INSTANT, "at"),
    )
    _numbered(
        "events",
        *_reference("finding_id", "findings"),
        *_columns(_INSTANT, "at"),
        *_columns(sa.Text, "kind old new text"),
    )
    _numbered(
        "campaigns",
        *_columns(sa.Text, "command signature seed host process"),
        *_columns(sa.JSON, "targets gaps"),
        *_columns(sa.Integer, "workers"),
        *_columns(_INSTANT, "started heartbeat"),
        *_columns(sa.Boolean, "running"),
        *_columns(sa.BigInteger, "next_batch programs checks"),
        *_columns(sa.Double, "cpu_seconds"),
    )
    _numbered(
        "jobs",
        *_reference("owner?", "campaigns"),
        *_reference("finding_id?", "findings"),
        *_columns(sa.Integer, "attempts"),
        *_columns(_INSTANT, "created"),
        *_columns(sa.Text, "kind state spec verdict? detail payload reduced?"),
    )
    op.create_table("periods", *_columns(_INSTANT, "start!"), *_columns(sa.BigInteger, "checks"))
    op.create_table("totals", *_columns(sa.Integer, "id!"), *_columns(sa.Text, "stats"))
    op.create_index("ix_hits_finding_id", "hits", ["finding_id", "number"], unique=True)
    for path in _INDEXED.split():
        table, column = path.split(".")
        op.create_index(f"ix_{table}_{column}", table, [column])
