"""Templates, and the names that they can use. Everything is escaped unless `markup` made it."""

from datetime import datetime
from typing import Any

import jinja2
from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse

from api import graph, markup
from api.parameters import link_with
from compiler.hlo.ops import OPS, Family
from fuzzer.campaign.uploads import UPLOAD_BYTES
from fuzzer.store.models import Status, now
from fuzzer.targets.registry import DEFAULT_TARGET
from fuzzer.targets.settings import describe
from fuzzer.triage.catalogue import catalogue
from fuzzer.triage.export import MISSES_THE_BUG
from fuzzer.triage.report import title

_SILENT_SECONDS = 20


def _ago(instant: datetime) -> str:
    seconds = (now() - instant).total_seconds()
    for size, unit in ((86400, "d"), (3600, "h"), (60, "min")):
        if seconds >= size:
            return f"{seconds // size:.0f} {unit} ago"
    return "just now"


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("api"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.filters.update(
    ago=_ago,
    commas="{:,.0f}".format,
    describe=describe,
    graphs=graph.graphs,
    hlo=markup.hlo,
    headline=title,
)
# A live campaign writes its heartbeat every few seconds.
_TEMPLATES.tests.update(overdue=lambda heartbeat: (now() - heartbeat).total_seconds() > _SILENT_SECONDS)
_TEMPLATES.globals.update(
    catalogue=catalogue,
    default_target=DEFAULT_TARGET,
    diff=markup.diff,
    misses_the_bug=MISSES_THE_BUG,
    upload_bytes=UPLOAD_BYTES,
    link_with=link_with,
    statuses=list(Status),
    opcodes=sorted(name for name, op in OPS.items() if op.family is not Family.OPAQUE),
)


def render(request: Request, template: str, status: int = 200, /, **context: Any) -> HTMLResponse:
    page = _TEMPLATES.get_template(template).render(request=request, status=status, **context)
    return HTMLResponse(page.encode(errors="replace"), status)


def redirect(link: str) -> RedirectResponse:
    return RedirectResponse(link, 303)
