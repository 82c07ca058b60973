"""Who is at work on a database, and how to start whoever is missing."""

import shlex

from fuzzer.store.store import Store
from fuzzer.targets.registry import is_portable


class Staffing:
    def __init__(self, store: Store) -> None:
        self._live, self._address = store.live_campaigns(), store.address

    @property
    def is_hunting(self) -> bool:
        return any(campaign.targets for campaign in self._live)

    def may_take(self, spec: str) -> bool:
        """Whether any worker might take a job on that target. Only its hunters know one with a path."""
        takers = (campaign for campaign in self._live if campaign.workers and campaign.command != "run")
        return any(is_portable(spec) or spec in campaign.targets for campaign in takers)

    def daemon_command(self, spec: str | None = None) -> str:
        return shlex.join(["fuzz", "daemon", "--db", self._address, *(["--target", spec] if spec else [])])
