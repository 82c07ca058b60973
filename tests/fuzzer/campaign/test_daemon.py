"""The daemon and `retest`, with real workers and real compilers."""

import json
import os
import resource
import signal
import subprocess
from contextlib import closing
from datetime import timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import httpx
import pytest

from benchmarks.service_rig import eventually, failing_seeds, free_port, running, stored_seeds
from compiler.toolchain import installs
from fuzzer.campaign import webhook
from fuzzer.campaign.daemon import Daemon
from fuzzer.campaign.hunt import Hunt
from fuzzer.campaign.scheduler import Role
from fuzzer.campaign.workers import LocalWorkers
from fuzzer.store import statuses as triage
from fuzzer.store.jobs import JobFilter
from fuzzer.store.models import Kind, State
from tests.fuzzer.store.fixtures import PLANTED, file
from tests.support import needs_llvm19

PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def daemon(url, *words, target="llvm", **options):
    return running("fuzzer", "daemon", "--target", target, "--jobs", 1, "--db", url, *words, **options)


def workers_of(process):
    children = Path(f"/proc/{process.pid}/task").glob("*/children")
    return [int(pid) for path in children for pid in path.read_text().split()]


def test_kills_lose_nothing_and_repeat_nothing(sqlite_url, sqlite_store):
    programs = next(n for n in range(2, 32) if failing_seeds(PLANTED, 1, n))
    words = "--seed", 1, "--programs", programs
    with daemon(sqlite_url, *words, target=PLANTED) as process:
        eventually(lambda: sqlite_store.jobs(Kind.REDUCE, State.RUNNING))
        (worker,) = workers_of(process)
        process.kill()
    assert not sqlite_store.findings()
    stat = Path(f"/proc/{worker}/stat")
    eventually(lambda: not stat.exists() or ") Z" in stat.read_text(), 10)
    with daemon(sqlite_url, *words, target=PLANTED) as process:
        eventually(lambda: sqlite_store.campaign(1).process.split()[0] == str(process.pid))
        eventually(lambda: sqlite_store.jobs(Kind.REDUCE, State.RUNNING) and workers_of(process))
        os.kill(*workers_of(process), signal.SIGKILL)
        assert process.wait(180) == 0
    assert stored_seeds(sqlite_store) == failing_seeds(PLANTED, 1, programs)
    assert [campaign.programs for campaign in sqlite_store.campaigns()] == [programs]
    assert sqlite_store.dossier(1).study.passes


def test_it_outlives_its_database_and_says_so(url, store, request):
    """SQLite's disk fills, by way of a limit on file sizes; PostgreSQL crashes."""
    port = free_port()

    def get(path):
        return httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False, timeout=30)

    def limit_files(size):
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    postgres = url.startswith("postgres") and request.getfixturevalue("postgres")
    with daemon(url, "--port", port, "--seed", 1, "--opt", 0, **PIPES) as process:
        log = (json.loads(line)["event"] for line in process.stderr)
        assert "target version" in log
        assert get("/healthz").status_code == 200
        postgres.crash() if postgres else limit_files(0)
        try:
            assert "waiting for the database" in log
            eventually(lambda: get("/healthz").status_code == 503)
        finally:
            postgres.start() if postgres else limit_files(resource.RLIM_INFINITY)
        assert "the database is back" in log
        eventually(lambda: store.campaign(1).programs)
        assert 'hlofuzz_checks_total{verdict="agree"}' in get("/metrics").text
        process.terminate()
        assert process.wait(30) == 0
    campaign = store.campaign(1)
    assert (campaign.running, campaign.programs) == (False, 32 * (campaign.next_batch - len(campaign.gaps)))


@needs_llvm19
def test_a_rebuilt_target_closes_and_reopens_findings(tmp_path, sqlite_store):
    def build(tool, first_line=""):
        (path := tmp_path / "bin" / f"{tool}.new").parent.mkdir(exist_ok=True)
        path.write_text(f'#!/bin/sh\n{first_line}\nexec {installs.release_folder(19)}/bin/{tool} "$@"\n')
        path.chmod(0o755)
        path.rename(path.with_suffix(""))

    build("opt")
    build("llc")
    file(sqlite_store, spec=(spec := f"llvm:{tmp_path}"))
    watcher = Daemon(Hunt([], 0), Role("daemon", JobFilter([Kind.RETEST], [spec]), patient=True), 1)
    with closing(LocalWorkers(1)) as workers:
        (thread := Thread(target=watcher.run, args=[watcher.enrol(sqlite_store, workers)])).start()
        try:
            eventually(lambda: sqlite_store.finding(1).status == "fixed")
            build("opt", 'case "$*" in *O3*) kill -SEGV $$;; esac')
            eventually(lambda: sqlite_store.finding(1).status == "new")
        finally:
            watcher.hunt.interrupt()
            thread.join()
    assert [job.verdict for job in sqlite_store.jobs(Kind.RETEST)] == ["crash", "agree"]


def test_retest_has_exit_statuses_for_ci(sqlite_url, sqlite_store):
    def retest(*words):
        with running(
            "fuzzer", "retest", "--json", "--jobs", 1, "--db", sqlite_url, *words, **PIPES
        ) as process:
            statuses = [json.loads(line)["status"] for line in process.stdout]
            return process.wait(), statuses

    file(sqlite_store)
    assert retest("--target", "llvm") == (0, ["new"])
    assert ("llvm", "agree") in [(row.target, row.verdict) for row in sqlite_store.dossier(1).trials]
    sqlite_store.amend(1, "fixed")
    assert retest("--fail-on", "new") == (1, ["new"])
    file(sqlite_store, spec="llvm:/no/such/folder")
    assert retest("--fail-on", "new") == (2, ["new", "new"])


def test_the_webhook_is_tried_until_it_is_delivered(sqlite_store, monkeypatch):
    received, agents, answers = [], set(), [200, 302, 500]

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            agents.add(self.headers["User-Agent"].partition("/")[0])
            self.send_response(answers.pop())
            self.send_header("Location", "/elsewhere")
            self.end_headers()

    monkeypatch.setattr(triage, "_ANNOUNCE_AGAIN", timedelta(0))
    file(sqlite_store, "<!channel>")
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        for _ in range(5):
            webhook.deliver(sqlite_store, f"http://127.0.0.1:{server.server_port}/hook")
        server.shutdown()
    assert [body["finding"]["id"] for body in received] == [1, 1, 1]
    assert "&lt;!channel&gt;" in received[0]["text"]
    assert r"\<!channel\>" in received[0]["content"] and received[0]["allowed_mentions"] == {"parse": []}
    assert agents == {"hlofuzz"}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["serve", "--host", "0.0.0.0"], "needs a token"),
        (["serve", "--port", 0, "--db", "sqlite://"], "in memory"),
        (["daemon", "--target", "llvm", "--share", 1, "--share", 2], "one --share for each"),
    ],
)
def test_it_refuses_to_start_badly(tmp_path, words, message):
    with running("fuzzer", *words, cwd=tmp_path, env={"FUZZ_TOKEN": ""}, **PIPES) as process:
        problem = process.communicate(timeout=60)[1]
    assert process.returncode == 2
    assert problem.startswith("error: ") and message in problem
    assert not list(tmp_path.iterdir())
