import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest

from fuzzer.targets.registry import close_targets


@pytest.fixture(scope="session", autouse=True)
def _sandboxes():
    yield
    close_targets()
