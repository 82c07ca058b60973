from functools import partial

import pytest
from fastapi.testclient import TestClient

from api.app import create_app
from tests.fuzzer.store.fixtures import *  # noqa: F403


def _client(store, **options):
    return TestClient(create_app(store, **options), base_url="http://localhost")


@pytest.fixture
def client(store):
    """On both databases."""
    return _client(store)


@pytest.fixture
def client_with(sqlite_store):
    return partial(_client, sqlite_store)
