import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import inspect, text

from benchmarks.service_rig import free_port
from compiler.errors import UserError
from fuzzer.store.models import Base
from fuzzer.store.store import Store
from tests.fuzzer.store.fixtures import file


def test_the_migrations_make_the_models(store):
    with store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
    for name, table in Base.metadata.tables.items():  # which Alembic does not compare
        key = inspect(store.engine).get_pk_constraint(name)["constrained_columns"]
        assert key == table.primary_key.columns.keys()


def test_many_may_create_the_database_and_the_same_finding_at_once(url):
    file(Store("sqlite://"))
    with ThreadPoolExecutor(4) as threads:
        filed = list(threads.map(lambda _: file(Store(url)), range(4)))
    assert sorted(each.is_news for each in filed) == [False, False, False, True]
    assert [(f.id, f.hits) for f in Store(url).findings()] == [(1, 4)]


def test_a_newer_database_is_refused_untouched(store, url):
    with store.writing() as session:
        session.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    store.close()
    path = Path(store.engine.url.database)
    before = path.is_file() and path.read_bytes()
    with pytest.raises(UserError, match="newer release"):
        Store(url)
    assert before == (path.is_file() and path.read_bytes())
    with store.reading() as session:
        assert session.scalar(text("SELECT version_num FROM alembic_version")) == "9999"


@pytest.mark.parametrize("address", ["sqlite://", "sqlite:///:memory:"])
def test_a_database_in_memory_works(address):
    file(store := Store(address))
    assert len(store.findings()) == 1


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("findings.db", "malformed"),
        ("postgresql://u:secret@127.0.0.1:port/x", "malformed"),
        ("mysql://u:secret@127.0.0.1/x", "not supported"),
        ("sqlite:///{folder}/missing/x.db", "unable to open"),
        ("sqlite:///{folder}/notes.txt", "not a database"),
        ("postgresql://u:secret@127.0.0.1:{port}/x", "cannot use the database|driver is missing"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(tmp_path, address, message):
    (tmp_path / "notes.txt").write_text(notes := "someone's notes\n" * 100)
    with pytest.raises(UserError, match=message) as raised:
        Store(address.format(folder=tmp_path, port=free_port()))
    assert "secret" not in str(raised.value)
    assert (tmp_path / "notes.txt").read_text() == notes


def test_a_missing_driver_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(UserError, match=r"hlofuzz\[postgres\]"):
        Store("postgresql://127.0.0.1/x")
