"""Tells a URL of each new or reopened finding, at least once."""

import html
import json
import logging
import re
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPException
from threading import Event, Thread

from fuzzer import VERSION
from fuzzer.store.database import UnavailableError
from fuzzer.store.store import Store, diagnosis_of, summary
from fuzzer.triage.report import title

_POLL_SECONDS, _TIMEOUT_SECONDS = 2, 10
_DISCORD_CHARACTERS = 2000
# Discord refuses urllib's own User-Agent.
_HEADERS = {"Content-Type": "application/json", "User-Agent": f"hlofuzz/{VERSION}"}
_log = logging.getLogger("hlofuzz")


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """urllib would follow one with a GET, and we would take the finding for delivered."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def _for_chat_services(message: str) -> dict[str, object]:
    """Slack reads `text`, where <...> is a mention or a link. Discord reads `content`, which is Markdown."""
    return {
        "text": html.escape(message, quote=False),
        "content": re.sub(r"[\\*_~`|<>\[\]]", r"\\\g<0>", message)[:_DISCORD_CHARACTERS],
        "allowed_mentions": {"parse": []},
    }


def deliver(store: Store, url: str) -> None:
    """Those that are due, until one fails."""
    while finding := store.claim_announcement():
        message = f"Finding {finding.id}: {title(diagnosis_of(store.finding(finding.id)))}"
        body = json.dumps({**_for_chat_services(message), "finding": summary(finding)}).encode()
        try:
            request = urllib.request.Request(url, body, _HEADERS)
            urllib.request.build_opener(_NoRedirects).open(request, timeout=_TIMEOUT_SECONDS).close()
        except (OSError, HTTPException, ValueError) as error:  # the URL is a secret, and stays out of the log
            problem = str(error) if isinstance(error, OSError) else type(error).__name__
            _log.warning("the webhook failed", extra={"finding": finding.id, "problem": problem})
            return
        store.announced(finding.id)


@contextmanager
def announcing(store: Store, url: str) -> Iterator[None]:
    """From a thread, so that a slow receiver does not hold up the hunt."""
    leaving = Event()

    def keep_delivering() -> None:
        last = False
        while not last:
            last = leaving.wait(_POLL_SECONDS)
            with suppress(UnavailableError):
                deliver(store, url)

    thread = Thread(target=keep_delivering, daemon=True)
    thread.start()
    try:
        yield
    finally:
        leaving.set()
        thread.join(_POLL_SECONDS)
