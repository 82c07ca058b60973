import os
from contextlib import closing

import pytest

from compiler.errors import UserError
from fuzzer.campaign.pool import open_workers
from fuzzer.campaign.process import OverdueError, WorkerError
from fuzzer.campaign.workers import LocalWorkers
from tests.fuzzer.campaign import tasks


@pytest.mark.parametrize("address", ["", "127.0.0.1", "127.0.0.1:x"])
def test_a_scheduler_needs_a_host_and_a_port(address):
    with pytest.raises(UserError, match="tcp://HOST:PORT"):
        open_workers(1, address)


def test_a_worker_is_kept_until_it_is_overdue_or_renewed_and_has_no_secrets(monkeypatch):
    monkeypatch.setenv("FUZZ_TOKEN", "a-token-for-this-test")
    with closing(LocalWorkers(1)) as workers:
        first, token = workers.submit(tasks.describe, "FUZZ_TOKEN").result()
        assert first != os.getpid() and token is None
        with pytest.raises(WorkerError, match="TypeError"):
            workers.submit(tasks.describe, 0).result()
        assert workers.submit(tasks.describe, "").result()[0] == first
        with pytest.raises(OverdueError):
            workers.submit(tasks.wait_for_stop, None, 0.1).result()
        second = workers.submit(tasks.describe, "").result()[0]
        workers.renew()
        assert len({first, second, workers.submit(tasks.describe, "").result()[0]}) == 3
