"""Who is working on this database, and how far each has come."""

from collections.abc import Collection, Sequence

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from fuzzer.store.database import Database, existing
from fuzzer.store.jobs import UNFINISHED, add_failure
from fuzzer.store.liveness import is_gone, is_ours, live_campaigns, this_process
from fuzzer.store.models import Campaign, State, StoredJob, now
from fuzzer.store.statistics import add_stats
from fuzzer.triage.failure import BatchDone


def _as_it_is(detached: Campaign) -> Campaign:
    """A campaign that was killed could not say so, and no other may be there to notice."""
    detached.running = detached.running and not is_gone(detached)
    return detached


def _retire(session: Session, campaign: Campaign) -> None:
    campaign.running = False
    held = update(StoredJob).where(StoredJob.owner == campaign.id, UNFINISHED)
    session.execute(held.values(state=State.WAITING, owner=None))


def _retire_the_gone(session: Session) -> None:
    for campaign in filter(is_gone, session.scalars(select(Campaign).filter_by(running=True)).all()):
        _retire(session, campaign)


class Campaigns(Database):
    def enrol(self, command: str, targets: Sequence[str], seed: int, signature: str = "") -> Campaign:
        """Resumes a stopped campaign that has this signature, if one is given. Else begins one."""
        stopped = select(Campaign).filter_by(command=command, signature=signature, running=False)
        with self.writing() as session:
            _retire_the_gone(session)
            campaign = (
                session.scalar(stopped.order_by(Campaign.heartbeat.desc()).limit(1)) if signature else None
            )
            campaign = campaign or Campaign(command=command, signature=signature, seed=str(seed))
            campaign.host, campaign.process = this_process()
            campaign.targets, campaign.running, campaign.heartbeat = list(targets), True, now()
            session.add(campaign)
        return campaign

    def beat(self, number: int, workers: int, jobs: Collection[int]) -> bool:
        """Keeps the `jobs` under way. False if another process has resumed the campaign."""
        with self.writing() as session:
            campaign = session.get_one(Campaign, number)
            if not is_ours(campaign):
                return False
            campaign.heartbeat, campaign.workers, campaign.running = now(), workers, True
            # A claim can be committed though its answer never arrives.
            strays = update(StoredJob).filter_by(owner=number, state=State.RUNNING)
            session.execute(strays.where(StoredJob.id.not_in(jobs)).values(state=State.WAITING))
            _retire_the_gone(session)
            return True

    def leave(self, number: int) -> None:
        with self.writing() as session:
            if is_ours(campaign := session.get_one(Campaign, number)):
                campaign.heartbeat = now()
                _retire(session, campaign)

    def finish_batch(self, number: int, batch: int, done: BatchDone) -> None:
        """Its failures and the campaign's place move together, so a batch counts exactly once."""
        with self.writing() as session:
            campaign = session.get_one(Campaign, number)
            missing = [*campaign.gaps, *range(campaign.next_batch, batch + 1)]
            if batch in missing:
                missing.remove(batch)
                campaign.gaps, campaign.next_batch = missing, max(campaign.next_batch, batch + 1)
                add_stats(session, number, done.stats)
                for failure in done.failures:
                    add_failure(session, failure, number)

    def campaigns(self, limit: int = 50) -> list[Campaign]:
        with self.reading() as session:
            query = select(Campaign).order_by(Campaign.running.desc(), Campaign.id.desc())
            rows = list(session.scalars(query.limit(limit)))
        return [_as_it_is(row) for row in rows]

    def campaign(self, number: int) -> Campaign:
        with self.reading() as session:
            row = existing(session, Campaign, number)
        return _as_it_is(row)

    def live_campaigns(self) -> list[Campaign]:
        with self.reading() as session:
            return live_campaigns(session)
