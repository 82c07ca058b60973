"""Chooses between local workers and a cluster."""

import re

from compiler.errors import UserError
from fuzzer.campaign.workers import LocalWorkers, Workers, usable_cores


def open_workers(jobs: int | None, scheduler: str | None = None, spare: int = 0) -> Workers:
    if scheduler is None:
        return LocalWorkers(jobs or usable_cores(), spare)
    # Given less, Dask hangs or starts a cluster of its own.
    if not re.fullmatch(r"(?:[a-z]+://)?(?:[\w.-]+|\[[0-9a-fA-F:]+\]):[0-9]{1,5}", scheduler):
        raise UserError(f"{scheduler!r} is not a scheduler's address; write it as tcp://HOST:PORT")
    try:
        from fuzzer.campaign.cluster import ClusterWorkers
    except ImportError:
        raise UserError("--scheduler needs Dask; `pip install 'hlofuzz[cluster]'`") from None
    return ClusterWorkers(scheduler, jobs)
