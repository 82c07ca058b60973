"""Every query, on one object."""

from fuzzer.store.campaigns import Campaigns
from fuzzer.store.findings import Findings, diagnosis_of, summary
from fuzzer.store.search import Searches
from fuzzer.store.statistics import Statistics
from fuzzer.store.statuses import Statuses
from fuzzer.store.uploads import Uploads

__all__ = ["Store", "diagnosis_of", "summary"]


class Store(Findings, Searches, Statuses, Uploads, Campaigns, Statistics):
    """Each method is one transaction, and threads may share a store that is not in memory."""
