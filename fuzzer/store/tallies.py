"""Keeps, for each target, the tally by which hunts are steered."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from sqlalchemy.orm import Session

from fuzzer.store.codec import decode, encode
from fuzzer.store.database import Database
from fuzzer.store.models import StoredTally
from fuzzer.triage.steering import Tally, Weights


def _tally(session: Session, spec: str) -> Tally:
    row = session.get(StoredTally, spec)
    return decode(Tally, row.tally) if row else Tally()


@contextmanager
def changing_tally(session: Session, spec: str) -> Iterator[Tally]:
    yield (tally := _tally(session, spec))
    session.merge(StoredTally(spec=spec, tally=encode(tally)))


def add_runs(session: Session, spec: str, build: str, runs: Mapping[str, int]) -> None:
    with changing_tally(session, spec) as tally:
        if tally.build != build:  # a new build may have fixed what was steered around
            tally.start_again(build)
        tally.runs.update(runs)


class Tallies(Database):
    def steering_weights(self, spec: str) -> Weights:
        with self.reading() as session:
            return _tally(session, spec).weights()
