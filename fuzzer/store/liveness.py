"""Whether the process behind a campaign still lives."""

import os
import socket
from contextlib import suppress

import psutil
from sqlalchemy import select
from sqlalchemy.orm import Session

from fuzzer.store.models import Campaign


def _process(pid: int) -> str:
    """Names a live process by its id and its start in clock ticks since boot, which no other shares."""
    with suppress(psutil.Error):
        booted, process = psutil.boot_time(), psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            return f"{pid} {round((process.create_time() - booted) * os.sysconf('SC_CLK_TCK'))}"
    return ""


def this_process() -> tuple[str, str]:
    """A campaign's `host` and `process`."""
    return socket.gethostname(), _process(os.getpid())


def is_gone(campaign: Campaign) -> bool:
    """On this host that is known at once. Elsewhere it takes a lease without a heartbeat."""
    is_here, pid = campaign.host == socket.gethostname(), int(campaign.process.split()[0])
    return not campaign.alive or (is_here and _process(pid) != campaign.process)


def is_ours(campaign: Campaign) -> bool:
    return (campaign.host, campaign.process) == this_process()


def live_campaigns(session: Session) -> list[Campaign]:
    return [each for each in session.scalars(select(Campaign).filter_by(running=True)) if not is_gone(each)]
