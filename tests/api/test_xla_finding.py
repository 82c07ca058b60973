"""A real bug of XLA, from its upload to the release that fixes it."""

import html
import importlib.metadata
import subprocess
import sys
from contextlib import closing
from threading import Thread

import pytest

from benchmarks.service_rig import eventually
from fuzzer.campaign.daemon import Daemon
from fuzzer.campaign.hunt import Hunt
from fuzzer.campaign.scheduler import Role
from fuzzer.campaign.workers import LocalWorkers
from fuzzer.case.case import CaseFile
from fuzzer.store.jobs import JobFilter
from fuzzer.store.models import Kind
from fuzzer.triage.catalogue import catalogue
from tests.support import NEWEST_JAX_PYTHON, needs_xla

BUG = catalogue()["max_of_clamp"]


def run_daemon(store, spec, until):
    """One that does not hunt. It looks at the target's version as it starts."""
    daemon = Daemon(Hunt([], 0), Role("daemon", JobFilter(list(Kind), [spec]), patient=True), 3600)
    with closing(LocalWorkers(1)) as workers:
        (thread := Thread(target=daemon.run, args=[daemon.enrol(store, workers)])).start()
        try:
            eventually(until)
        finally:
            daemon.hunt.interrupt()
            thread.join()


@needs_xla
def test_its_page_its_script_and_its_retest_after_an_upgrade(client_with, sqlite_store, tmp_path):
    def install(python):
        (new := tmp_path / "new").write_text(f'#!/bin/sh\nexec {python} "$@"\n')
        new.chmod(0o755)
        new.rename(tmp_path / "python")

    def run_script():
        return subprocess.run([tmp_path / "python", "repro.py"], cwd=tmp_path, capture_output=True).returncode

    if (version := importlib.metadata.version("jaxlib")) not in BUG.fails_on:
        pytest.skip(f"the bug is not known to be in jaxlib {version}")
    install(sys.executable)
    client, store, spec = client_with(), sqlite_store, f"xla:{tmp_path}/python"
    located = 'maximum(c, lo), metadata={op_name="jit(f)/max" source_file="model.py" source_line=12}'
    store.add_upload(spec, CaseFile(BUG.path.read_text().replace("maximum(c, lo)", located), None))
    run_daemon(store, spec, until=lambda: store.findings() and store.dossier(1).study)
    page = html.unescape(client.get("/findings/1").text)
    assert BUG.pass_name in page and 'class="diff"' in page and "./repro.py" in page
    for path in ("/jobs/1", "/findings/1"):
        assert all(text in client.get(path).text for text in ("model.py:12", "Workaround", "XLA_FLAGS="))
    script = client.get("/api/v1/findings/1/artifacts/repro.py")
    assert script.headers["Content-Disposition"].startswith("attachment")
    (tmp_path / "repro.py").write_bytes(script.content)
    assert run_script() == 1

    if not NEWEST_JAX_PYTHON:
        pytest.skip("HLOFUZZ_NEWEST_JAX_PYTHON is not set, so there is nothing to upgrade to")
    install(NEWEST_JAX_PYTHON)
    run_daemon(store, spec, until=lambda: store.finding(1).status == "fixed")
    (newer,) = {trial.version for trial in store.dossier(1).trials} - {version}
    assert f"It passes on xla {newer}." in client.get("/findings/1").text
    assert run_script() == 0
