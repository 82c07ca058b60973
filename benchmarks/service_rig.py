"""Real servers on loopback, for the service's benchmarks and tests."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from fuzzer.campaign import work
from fuzzer.campaign.plan import Batch
from fuzzer.campaign.scheduler import BATCH
from fuzzer.case.case import from_file
from fuzzer.store.store import Store
from fuzzer.triage.failure import TargetConfig

T = TypeVar("T")
ROOT = Path(__file__).parent.parent
POSTGRES_TOOLS = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def eventually(condition: Callable[[], T], seconds: float = 180) -> T:
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still not so after {seconds} s")
        time.sleep(0.1)
    return value


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running(module: str, *words: object, env: Any = (), **options: Any) -> Iterator[subprocess.Popen[str]]:
    command = [sys.executable, "-m", module, *map(str, words)]
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **dict(env)}
    with subprocess.Popen(command, env=environment, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def serving(url: str, jobs: int = 0, **options: Any) -> Iterator[str]:
    """`fuzz serve`, and its address."""
    words = "serve", "--port", 0, "--jobs", jobs, "--db", url
    with running("fuzzer", *words, stdout=subprocess.PIPE, **options) as server:
        assert server.stdout
        yield server.stdout.readline().split()[-1]


class Postgres:
    """A cluster of its own in a temporary folder."""

    user = "hlofuzz"

    def __init__(self) -> None:
        self.port, self.password, self._folder = free_port(), secrets.token_hex(8), Path(tempfile.mkdtemp())
        self._owner = "postgres" if os.getuid() == 0 else None  # it refuses to run as root
        (self._folder / "password").write_text(self.password)
        if self._owner:
            shutil.chown(self._folder, self._owner)
        self._tool("initdb", "--no-sync", "-EUTF8", "-Ascram-sha-256", f"-U{self.user}", "--pwfile=password")
        self.start()

    def _tool(self, name: str, *words: str) -> None:
        assert POSTGRES_TOOLS
        variables = {"PGDATA": "data", "PGHOST": "127.0.0.1", "PGPORT": str(self.port), "PGUSER": self.user}
        subprocess.run(
            [POSTGRES_TOOLS.with_name(name), *words],
            check=True,
            cwd=self._folder,
            user=self._owner,
            env={**variables, "PGPASSWORD": self.password},
            stdout=subprocess.DEVNULL,
        )

    def start(self) -> None:
        """Only the server is ever crashed, not the machine. With fsync, recovery can take minutes."""
        self._tool("pg_ctl", "start", "--log=log", "--options=-h 127.0.0.1 -k '' -c fsync=off")

    def crash(self) -> None:
        self._tool("pg_ctl", "stop", "--mode=immediate")

    def new_database(self, name: str = "") -> str:
        self._tool("createdb", name := name or f"db{secrets.token_hex(6)}")
        return f"postgresql://{self.user}:{self.password}@127.0.0.1:{self.port}/{name}"

    def close(self) -> None:
        self.crash()
        shutil.rmtree(self._folder)


class Cluster(ExitStack):
    """A `dask scheduler`, and each `dask worker` that is added."""

    def __init__(self) -> None:
        super().__init__()
        self._port, self._folder = free_port(), self.enter_context(tempfile.TemporaryDirectory())
        self.address = f"tcp://127.0.0.1:{self._port}"

    def _dask(self, *words: object) -> subprocess.Popen[str]:
        local = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
        return self.enter_context(
            running("dask", *words, *local, stderr=subprocess.DEVNULL, cwd=self._folder)
        )

    def add_scheduler(self) -> subprocess.Popen[str]:
        process = self._dask("scheduler", "--port", self._port)
        eventually(lambda: is_listening(self._port))
        return process

    def add_worker(self) -> subprocess.Popen[str]:
        return self._dask("worker", self.address, "--nthreads", 1, "--no-nanny", "--local-directory", ".")


def failing_seeds(target: str, seed: int, programs: int) -> list[int]:
    """What a hunt must find, worked out with no scheduler and no store."""
    firsts = range(0, programs, BATCH)
    batches = (Batch(TargetConfig(target), seed, first, min(BATCH, programs - first)) for first in firsts)
    return sorted(from_file(each.case).seed or 0 for batch in batches for each in work.hunt(batch).failures)


def stored_seeds(store: Store) -> list[int]:
    return sorted(int(hit.seed or 0) for finding in store.findings() for hit in store.hits(finding.id))
