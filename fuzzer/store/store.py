"""Every query, on one object."""

from fuzzer.store.campaigns import Campaigns
from fuzzer.store.findings import Findings, diagnosis_of, summary
from fuzzer.store.jobs import Jobs
from fuzzer.store.statistics import Statistics
from fuzzer.store.statuses import Statuses

__all__ = ["Store", "diagnosis_of", "summary"]


class Store(Findings, Statuses, Jobs, Campaigns, Statistics):
    """Each method is one transaction, and threads may share a store that is not in memory."""
