import os
import sqlite3
from contextlib import closing
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest

from fuzzer.targets.registry import close_targets


@pytest.fixture(scope="session", autouse=True)
def _sandboxes():
    yield
    close_targets()


@pytest.fixture
def released_db(tmp_path):
    """The URL of a database as the first release wrote it."""
    with closing(sqlite3.connect(path := tmp_path / "released.db")) as database:
        database.executescript((Path(__file__).parent / "released" / "revision_0001.sql").read_text())
    return f"sqlite:///{path}"
