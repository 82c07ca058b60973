"""Kills the daemon, a Dask worker and PostgreSQL during a hunt, and counts what was lost or doubled."""

import argparse
import random
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from functools import partial

import psutil

from benchmarks.service_rig import Cluster, Postgres, eventually, failing_seeds, running, stored_seeds
from fuzzer.store.models import State
from fuzzer.store.store import Store

TARGET, SEED = "planted:sign-extend+abort", 1


def let_work(process: subprocess.Popen[str], seconds: float) -> None:
    """In CPU seconds of its workers, so that on a busy machine the kills do not all fall on its start."""
    spent = 0.0
    while spent < seconds and process.poll() is None:
        time.sleep(0.1)
        with suppress(psutil.NoSuchProcess):
            children = psutil.Process(process.pid).children(recursive=True)
            spent = sum(sum(child.cpu_times()[:4]) for child in children)


def report(name: str, store: Store, wanted: list[int], programs: int) -> bool:
    stored, counted = Counter(stored_seeds(store)), store.overview().totals.programs
    lost, doubled = (Counter(wanted) - stored).total(), (stored - Counter(wanted)).total()
    causes = [cause for _, cause in store.causes(TARGET)]
    twins = len(causes) - len(set(causes))
    print(
        f"{name}: {counted} of {programs} programs, {len(wanted)} failures in {len(causes)} findings; "
        f"{lost} lost, {doubled} stored twice, {twins} findings twice",
        flush=True,
    )
    return counted == programs and not (lost or doubled or twins)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--programs", type=int, default=480)
    arguments = parser.parse_args()
    programs, rng = arguments.programs, random.Random()
    wanted = failing_seeds(TARGET, SEED, programs)
    words = "daemon", "--target", TARGET, "--seed", SEED, "--programs", programs, "--jobs", 1
    daemon = partial(running, "fuzzer", *words, stderr=subprocess.DEVNULL)

    with tempfile.TemporaryDirectory() as folder:
        store, during = Store(url := f"sqlite:///{folder}/soak.db"), Counter[str]()
        for _ in range(arguments.kills):
            with daemon("--db", url) as process:
                eventually(lambda: any(c.process.split()[0] == str(process.pid) for c in store.campaigns()))
                let_work(process, rng.uniform(0, 6))
                jobs = store.jobs(state=State.RUNNING)
                during["too late" if process.poll() is not None else jobs[0].kind if jobs else "hunt"] += 1
        with daemon("--db", url) as process:
            process.wait()
        good = report(f"SQLite, {arguments.kills} SIGKILLs {dict(during)}", store, wanted, programs)

    with closing(Postgres()) as postgres, Cluster() as cluster:
        store = Store(url := postgres.new_database())
        cluster.add_scheduler()
        worker = cluster.add_worker()
        with daemon("--db", url, "--scheduler", cluster.address) as process:
            eventually(lambda: store.jobs(state=State.RUNNING))
            worker.kill()
            cluster.add_worker()
            eventually(lambda: store.overview().totals.programs > programs / 2, 600)
            postgres.crash()
            time.sleep(10)
            postgres.start()
            process.wait()
        good &= report("Dask and PostgreSQL, a worker killed and the server crashed", store, wanted, programs)
    raise SystemExit(not good)


if __name__ == "__main__":
    main()
