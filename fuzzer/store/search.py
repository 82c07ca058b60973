"""Filtering, ordering and paging the findings."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, case, func, or_, select, tuple_

from compiler.errors import UserError
from fuzzer.store.database import Database
from fuzzer.store.models import OPEN, Event, Finding, VersionResult, folded
from fuzzer.targets.result import Verdict

_Ascending = Literal["id", "hits", "instructions", "last_seen", "verdict"]
Sort = Literal[_Ascending, "-id", "-hits", "-instructions", "-last_seen", "-verdict"]
AFTER = r"([0-9]{1,17})-([0-9]{1,9})"  # the last row's place in the order, and its id
FACETS = ("verdict", "component", "pass_name", "target", "arch")  # columns that are filtered by exact value
_EPOCH, _TICK = datetime.fromtimestamp(0, UTC), timedelta(microseconds=1)
_VERDICT_RANKS = {verdict: rank for rank, verdict in enumerate(sorted(each.value for each in Verdict))}


def _mentions(word: str) -> ColumnElement[bool]:
    def has_word(column: Any) -> Any:
        return column.contains(word, autoescape=True)

    noted = select(Event.finding_id).where(Event.kind == "note", has_word(Event.words))
    tried = func.lower(VersionResult.target + " " + VersionResult.version)
    mentioned = or_(
        has_word(Finding.words),
        has_word(func.lower(Finding.upstream)),
        Finding.id.in_(noted),
        Finding.id.in_(select(VersionResult.finding_id).where(has_word(tried))),
    )
    return mentioned | (Finding.id == int(word[1:])) if re.fullmatch("#[0-9]{1,9}", word) else mentioned


@dataclass(frozen=True)
class Search:
    q: str = ""  # words that must all occur; #4 stands for finding 4
    status: Sequence[str] = ()  # "open" stands for those that are
    verdict: str = ""
    component: str = ""
    pass_name: str = ""
    target: str = ""
    arch: str = ""
    known: bool | None = None  # whether it is in the catalogue of known bugs
    sort: Sort = "id"
    after: str = ""  # from the page before
    limit: int = 50

    def conditions(self) -> list[ColumnElement[bool]]:
        found = [getattr(Finding, name) == getattr(self, name) for name in FACETS if getattr(self, name)]
        if statuses := [s for name in self.status if name for s in (OPEN if name == "open" else [name])]:
            found.append(Finding.status.in_(statuses))
        if self.known is not None:
            found.append(Finding.known.is_not(None) if self.known else Finding.known.is_(None))
        return found + [_mentions(word) for word in folded(self.q).split()]


def _sort_key(name: str) -> Any:
    return case(_VERDICT_RANKS, value=Finding.verdict) if name == "verdict" else getattr(Finding, name)


def _place_of(finding: Finding, name: str) -> int:
    """Where it stands in the order, as a number that fits in a link."""
    if name == "last_seen":
        return (finding.last_seen - _EPOCH) // _TICK
    return _VERDICT_RANKS[finding.verdict] if name == "verdict" else int(getattr(finding, name))


def _key_at(place: int, name: str) -> datetime | int:
    if name == "last_seen":
        return _EPOCH + place * _TICK
    return place if name == "hits" else min(place, 10**9)  # PostgreSQL will not overflow a narrow column


class Searches(Database):
    def search(self, search: Search) -> tuple[list[Finding], str | None]:
        """A page, and the next one's `after`. That is a place in the order, so new findings shift nothing."""
        name, descending = search.sort.lstrip("-"), search.sort.startswith("-")
        key = _sort_key(name), Finding.id
        query = select(Finding).where(*search.conditions())
        if search.after:
            if not (parts := re.fullmatch(AFTER, search.after)):
                raise UserError("`after` must come from the page before")
            start = _key_at(int(parts[1]), name), int(parts[2])
            query = query.where(tuple_(*key) < start if descending else tuple_(*key) > start)
        query = query.order_by(*(column.desc() if descending else column for column in key))
        with self.reading() as session:
            rows = list(session.scalars(query.limit(search.limit + 1)))
        if len(rows) <= search.limit:
            return rows, None
        return rows[:-1], f"{_place_of(rows[-2], name)}-{rows[-2].id}"

    def count(self, search: Search) -> int:
        """Over all pages."""
        with self.reading() as session:
            return session.scalars(select(func.count(Finding.id)).where(*search.conditions())).one()

    def facets(self) -> dict[str, list[str]]:
        """For each filter, the values that some finding has."""
        with self.reading() as session:
            rows = session.execute(select(*(getattr(Finding, name) for name in FACETS)).distinct()).all()
        return {name: sorted({row[k] for row in rows} - {""}) for k, name in enumerate(FACETS)}
