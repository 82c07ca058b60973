"""Parameters that the REST routes and the pages share."""

from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import Depends, Query, Request

from fuzzer.store.models import Status
from fuzzer.store.search import AFTER, Search, Sort
from fuzzer.store.store import Store

TEXT = r"^[^\x00]*$"  # PostgreSQL's text cannot hold a NUL
Word = Annotated[str, Query(max_length=200, pattern=TEXT)]
Limit = Annotated[int, Query(ge=1, le=1000)]


async def _store(request: Request) -> Store:
    store: Store = request.app.state.store
    return store


async def _search(
    q: Annotated[
        str, Query(max_length=200, pattern=TEXT, description="Words that must all occur. #4 is finding 4.")
    ] = "",
    status: Annotated[list[Status | Literal["open", ""]], Query(max_length=16)] = [],  # noqa: B006
    verdict: Word = "",
    component: Word = "",
    pass_name: Annotated[str, Query(alias="pass", max_length=200, pattern=TEXT)] = "",
    target: Word = "",
    arch: Word = "",
    known: Annotated[Literal["true", "false", ""], Query(description="In the catalogue of known bugs.")] = "",
    sort: Sort = "id",
    after: Annotated[str, Query(pattern=rf"^({AFTER})?$", description="Set by `next`.")] = "",
    limit: Limit = 100,
) -> Search:
    is_known = known == "true" if known else None
    return Search(q, status, verdict, component, pass_name, target, arch, is_known, sort, after, limit)


def link_with(request: Request, **changes: str) -> str:
    """This request's path and query, with some parameters replaced, or dropped if empty."""
    kept = [pair for pair in request.query_params.multi_items() if pair[0] not in changes]
    return f"{request.scope['path']}?{urlencode([*kept, *(pair for pair in changes.items() if pair[1])])}"


TheStore = Annotated[Store, Depends(_store)]
TheSearch = Annotated[Search, Depends(_search)]
