"""Databases and findings, for the tests of the store, the daemon and the API."""

import atexit
import importlib.util
from dataclasses import replace
from functools import cache

import pytest

from benchmarks.service_rig import POSTGRES_TOOLS, Postgres
from fuzzer.case.case import CaseFile
from fuzzer.store.filing import file_failure
from fuzzer.store.store import Store
from fuzzer.triage.examine import Upload, examine
from fuzzer.triage.tasks import TriageDone
from tests.support import EXAMPLE

__all__ = ["postgres", "sqlite_store", "sqlite_url", "store", "url"]
PLANTED = "planted:d74185"


@cache
def _postgres():
    if not (POSTGRES_TOOLS and importlib.util.find_spec("psycopg")):
        pytest.skip("needs Debian's postgresql and hlofuzz[postgres]")
    atexit.register((server := Postgres()).close)
    return server


@pytest.fixture
def postgres():
    return _postgres()


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path}/findings.db"


@pytest.fixture(params=["sqlite", "postgresql"])
def url(request, sqlite_url):
    return sqlite_url if request.param == "sqlite" else _postgres().new_database()


@pytest.fixture
def store(url):
    yield (opened := Store(url))
    opened.close()


@pytest.fixture
def sqlite_store(sqlite_url):
    return Store(sqlite_url)


@cache
def examined():
    """The example, really checked and reduced."""
    return examine(Upload(PLANTED, CaseFile(EXAMPLE.read_text(), None)))


def reduced(name=None, known="", **changes):
    """The example's reduction. With a name, as if a pass of that name were at fault."""
    d = examined().triage.diagnosis
    if name:
        cause = replace(d.cause, place=name, known=known)
        d = replace(d, culprit=replace(d.culprit, name=name), cause=cause)
    return TriageDone(examined().triage.stats, replace(d, **changes))


def file(store, name=None, spec=PLANTED, **changes):
    failure = examined().failure
    with store.writing() as session:
        return file_failure(
            session, replace(failure, config=replace(failure.config, target=spec)), reduced(name, **changes)
        )
