import json
import subprocess

import pytest

from benchmarks.service_rig import Cluster, eventually, failing_seeds, running, stored_seeds
from fuzzer.store.models import Kind, State
from tests.fuzzer.store.fixtures import PLANTED

pytest.importorskip("distributed", reason="needs hlofuzz[cluster]")


def test_a_hunt_on_a_cluster_outlives_a_killed_worker(sqlite_url, sqlite_store):
    programs = next(n for n in range(2, 32) if failing_seeds(PLANTED, 1, n))
    words = "run", "--target", PLANTED, "--seed", 1, "--programs", programs, "--db", sqlite_url, "--json"
    with Cluster() as cluster:
        worker = cluster.add_worker()
        cluster.add_scheduler()
        with running("fuzzer", *words, "--scheduler", cluster.address, stdout=subprocess.PIPE) as hunt:
            eventually(lambda: sqlite_store.jobs(Kind.REDUCE, State.RUNNING))
            worker.kill()
            cluster.add_worker()
            result = json.loads(hunt.communicate(timeout=180)[0])
    assert (hunt.returncode, result["programs"]) == (1, programs)
    assert stored_seeds(sqlite_store) == failing_seeds(PLANTED, 1, programs)
