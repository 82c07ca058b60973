"""Counts of work and of findings."""

from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from fuzzer.check.stats import Stats
from fuzzer.store.codec import decode, encode
from fuzzer.store.database import Database
from fuzzer.store.liveness import live_campaigns
from fuzzer.store.models import OPEN, Campaign, Finding, Period, State, Status, StoredJob, Totals, now

_PERIOD, _PERIODS, _DAYS = timedelta(minutes=10), 144, 30


def _period_start() -> datetime:
    instant = now()
    return instant.replace(minute=instant.minute // 10 * 10, second=0, microsecond=0)


def add_stats(session: Session, campaign: int | None, stats: Stats) -> None:
    if campaign and (row := session.get(Campaign, campaign)):
        row.programs, row.checks = row.programs + stats.programs, row.checks + stats.checks
        row.cpu_seconds += stats.cpu_seconds
    totals = session.get(Totals, 1) or Totals(id=1, stats=encode(Stats()))
    summed = decode(Stats, totals.stats)
    summed.add(stats)
    totals.stats = encode(summed)
    if (period := session.get(Period, start := _period_start())) is None:
        period = Period(start=start, checks=0)
        session.execute(delete(Period).where(Period.start < start - _PERIODS * _PERIOD))
    period.checks += stats.checks
    session.add_all([totals, period])


@dataclass(frozen=True)
class Overview:
    totals: Stats
    findings: dict[str, int]  # by status
    open_findings: int
    hits: int
    waiting: dict[str, int]  # jobs by kind, with those under way
    workers: int
    exact_share: float | None  # of the result elements that were judged
    findings_by_day: list[tuple[date, int]]
    checks_by_period: list[tuple[datetime, int]]  # each ten minutes of the last day


class Statistics(Database):
    def overview(self) -> Overview:
        latest = _period_start()
        days = [latest.date() - timedelta(days=k) for k in reversed(range(_DAYS))]
        starts = [latest - k * _PERIOD for k in reversed(range(_PERIODS))]
        with self.reading() as session:
            row = session.get(Totals, 1)
            statuses = dict(
                session.execute(select(Finding.status, func.count()).group_by(Finding.status)).all()
            )
            hits = session.scalar(select(func.sum(Finding.hits)).filter_by(merged_into=None))
            queued = select(StoredJob.kind, func.count()).where(
                StoredJob.state.in_((State.WAITING, State.RUNNING))
            )
            waiting = dict(session.execute(queued.group_by(StoredJob.kind)).all())
            workers = sum(campaign.workers for campaign in live_campaigns(session))
            recent = select(Finding.first_seen).where(Finding.first_seen > latest - timedelta(days=_DAYS))
            found = Counter(seen.date() for seen in session.scalars(recent))
            checks = {period.start: period.checks for period in session.scalars(select(Period))}
        totals = decode(Stats, row.stats) if row else Stats()
        exact = sum(count for name, count in totals.elements.items() if name.endswith(" exact"))
        return Overview(
            totals,
            {status.value: statuses.get(status, 0) for status in Status},
            sum(statuses.get(status, 0) for status in OPEN),
            int(hits or 0),
            waiting,
            workers,
            exact / totals.elements.total() if totals.elements.total() else None,
            [(day, found[day]) for day in days],
            [(start, checks.get(start, 0)) for start in starts],
        )
