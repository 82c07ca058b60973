"""How fast the server answers over HTTP with 10,000 findings and 500,000 hits, while a daemon writes."""

import argparse
import os
import random
import statistics
import subprocess
import tempfile
import time
from contextlib import closing

import httpx
from prometheus_client.parser import text_string_to_metric_families
from sqlalchemy import insert, literal, select, text

from benchmarks.service_rig import ROOT, Postgres, eventually, running, serving
from compiler.hlo.ops import OPS
from fuzzer.case.case import CaseFile
from fuzzer.store.filing import show_by
from fuzzer.store.models import Event, Finding, Hit, Report, Status, now
from fuzzer.store.store import Store
from fuzzer.targets.diagnosis import Diagnosis
from fuzzer.triage.examine import Upload, examine

FINDINGS, HITS_EACH = 10_000, 50
TARGET, EXAMPLE_TARGET = "planted:sign-extend+abort", "planted:d74185"


def fill(store: Store, real: Diagnosis, rng: random.Random) -> None:
    """Copies of one real finding, each with a pass and ops of its own."""
    hit = {"target": TARGET, "version": real.version, "settings": dict(real.settings), "seed": "1"}
    with store.writing() as session:
        show_by(model := Finding(spec=TARGET, tested_build=real.version), real)
        common = {name: value for name, value in vars(model).items() if name in Finding.__table__.c}
        rows = []
        for _ in range(FINDINGS):
            name, ops = f"pass-{rng.randrange(200)}", rng.sample(list(OPS), 3)
            cause = {**model.cause, "place": name, "essentials": ops}
            own = {
                "pass_name": name,
                "essentials": ", ".join(ops),
                "words": " ".join([model.words, name, *ops]),
            }
            state = {"status": rng.choice(list(Status)), "hits": rng.randrange(HITS_EACH, 10_000)}
            rows.append({**common, **own, **state, "cause": cause})
        session.connection().execute(insert(Finding), rows)
        reports = select(Finding.id, literal(model.report.diagnosis))
        session.execute(insert(Report).from_select(["finding_id", "diagnosis"], reports))
        for k in range(1, HITS_EACH + 1):
            row = {**hit, "number": k, "seen": now(), "case_text": real.case.text if k > 45 else None}
            values = (literal(value, Hit.__table__.c[name].type) for name, value in row.items())
            session.execute(insert(Hit).from_select(["finding_id", *row], select(Finding.id, *values)))
        notes = [
            {"finding_id": k, "kind": "note", "text": f"Seen in model {k}."} for k in range(1, FINDINGS, 5)
        ]
        session.execute(insert(Event), notes)
        if store.engine.dialect.name == "postgresql":
            session.execute(text("ANALYZE"))  # as autovacuum would have by then


def server_cpu_seconds(client: httpx.Client) -> float:
    families = text_string_to_metric_families(client.get("/metrics").text)
    return next(family for family in families if family.name == "process_cpu_seconds").samples[0].value


def measure(name: str, url: str, real: Diagnosis, requests: int) -> None:
    store, rng = Store(url), random.Random(1)
    fill(store, real, rng)
    sorts = ["id", "-id", "-hits", "-last_seen", "instructions"]
    paths = {
        "list": lambda: f"/findings?sort={rng.choice(sorts)}&status={rng.choice(['', 'open', 'fixed'])}",
        "search": lambda: f"/findings?sort=-hits&q={rng.choice([*OPS, *['absent', 'model 7'] * 20])}",
        "detail": lambda: f"/findings/{rng.randint(1, FINDINGS)}",
    }
    words = "daemon", "--target", TARGET, "--jobs", 1, "--seed", 1, "--db", url
    with (
        running("fuzzer", *words, stderr=subprocess.DEVNULL, start_new_session=True),
        serving(url, stderr=subprocess.DEVNULL, start_new_session=True) as address,
        httpx.Client(base_url=address, timeout=60, trust_env=False) as client,
    ):
        eventually(store.campaigns)
        for prefix in ("/api/v1", ""):
            for kind, path in paths.items():
                times, before = [], server_cpu_seconds(client)
                for _ in range(requests):
                    start = time.perf_counter()
                    client.get(prefix + path()).raise_for_status()
                    times.append(1000 * (time.perf_counter() - start))
                median, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
                cpu = 1000 * (server_cpu_seconds(client) - before) / requests
                figures = f"median {median:.0f} ms, p95 {p95:.0f} ms, server CPU {cpu:.0f} ms"
                print(f"{name} {'REST' if prefix else 'page'} {kind}: {figures}", flush=True)
        programs, load = store.campaign(1).programs, os.getloadavg()[0]
        print(f"the daemon stored {programs} programs meanwhile; load {load:.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=200)
    requests = parser.parse_args().requests
    done = examine(
        Upload(EXAMPLE_TARGET, CaseFile((ROOT / "examples" / "wrong_lane.hlo").read_text(), None))
    ).triage
    assert done and done.diagnosis
    with tempfile.TemporaryDirectory() as folder:
        measure("SQLite", f"sqlite:///{folder}/latency.db", done.diagnosis, requests)
    with closing(Postgres()) as postgres:
        measure("PostgreSQL", postgres.new_database(), done.diagnosis, requests)


if __name__ == "__main__":
    main()
