"""What an operator watches: logs, metrics and the health check."""

import json
import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from fuzzer.campaign.listening import bears, names_loopback, token_from_environment
from fuzzer.store.database import UnavailableError
from fuzzer.store.models import Kind
from fuzzer.store.store import Store

METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_STANDARD = {*vars(logging.makeLogRecord({})), "message", "color_message"}


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name not in _STANDARD},
            **({"trace": self.formatException(record.exc_info)} if record.exc_info else {}),
        }
        return json.dumps(line, default=str)


def log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("hlofuzz").setLevel(logging.INFO)
    logging.raiseExceptions = False  # the log's disk may be full


def _labelled(metric: CounterMetricFamily | GaugeMetricFamily, counts: dict[str, int]) -> Metric:
    for label, count in counts.items():
        metric.add_metric([label], count)
    return metric


class _StoreCollector(Collector):
    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[Metric]:
        try:
            o = self._store.overview()
        except UnavailableError:
            o = None
        yield GaugeMetricFamily("hlofuzz_database_up", "Whether the database answers.", int(o is not None))
        if o is None:
            return
        yield CounterMetricFamily("hlofuzz_programs", "Programs generated.", o.totals.programs)
        yield CounterMetricFamily("hlofuzz_cpu_seconds", "CPU time of hunts.", o.totals.cpu_seconds)
        yield CounterMetricFamily("hlofuzz_hits", "Failures filed under a finding.", o.hits)
        yield GaugeMetricFamily("hlofuzz_workers", "Workers of live campaigns.", o.workers)
        yield _labelled(
            CounterMetricFamily("hlofuzz_checks", "Checks.", labels=["verdict"]), o.totals.verdicts
        )
        yield _labelled(GaugeMetricFamily("hlofuzz_findings", "Findings.", labels=["status"]), o.findings)
        jobs = {kind.value: o.waiting.get(kind, 0) for kind in Kind}
        yield _labelled(GaugeMetricFamily("hlofuzz_jobs", "Unfinished jobs.", labels=["kind"]), jobs)


def metrics(store: Store) -> bytes:
    """Of the whole database, and of this process."""
    registry = CollectorRegistry()
    registry.register(_StoreCollector(store))
    ProcessCollector(registry=registry)
    return generate_latest(registry)


@contextmanager
def monitored(listener: socket.socket, store: Store, trouble: Callable[[], str]) -> Iterator[None]:
    """Answers /healthz and /metrics from a thread."""
    token = token_from_environment()

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def _answer(self) -> tuple[HTTPStatus, bytes]:
            if self.path == "/healthz":  # open to all, so the reason is left to the log
                return (
                    (HTTPStatus.SERVICE_UNAVAILABLE, b"unhealthy\n")
                    if trouble()
                    else (HTTPStatus.OK, b"ok\n")
                )
            header = self.headers.get
            if not (
                bears(header("Authorization", ""), token) if token else names_loopback(header("Host", ""))
            ):
                return HTTPStatus.UNAUTHORIZED, b"this needs the token\n"
            if self.path == "/metrics":
                return HTTPStatus.OK, metrics(store)
            return HTTPStatus.NOT_FOUND, b"there are /healthz and /metrics\n"

        def do_GET(self) -> None:
            status, body = self._answer()
            self.send_response(status)
            self.send_header("Content-Type", METRICS_TYPE)
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object, **__: object) -> None:
            pass

    with ThreadingHTTPServer(listener.getsockname()[:2], Handler, bind_and_activate=False) as server:
        server.socket.close()
        server.socket = listener
        Thread(target=server.serve_forever, args=[0.2], daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()
