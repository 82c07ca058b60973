from dataclasses import replace

import pytest
from sqlalchemy import select

from fuzzer.case.case import CaseFile
from fuzzer.check.stats import Stats
from fuzzer.store import jobs, uploads
from fuzzer.store.jobs import BusyError, JobFilter, failure_of
from fuzzer.store.models import LEASE, Campaign, JobPart, Kind, StoredJob, now
from fuzzer.targets.result import Repeats
from fuzzer.triage.failure import BatchDone, TargetConfig
from tests.fuzzer.store.fixtures import PLANTED, examined, file, reduced

REACH = JobFilter([Kind.REDUCE], [PLANTED])


def found(**changes):
    return BatchDone(Stats(programs=32), [replace(examined().failure, **changes)])


def enrol(store, signature="", seed=1):
    return store.enrol("daemon", [PLANTED], seed, signature)


def test_a_result_that_is_stored_twice_counts_once(store):
    campaign = enrol(store).id
    done = found(config=TargetConfig(PLANTED, {"flags": ("-slp-threshold=-5",)}, "llvm", True))
    for _ in range(2):
        store.finish_batch(campaign, 0, done)
    job = store.claim(campaign, REACH, Kind.REDUCE)
    assert failure_of(job) == done.failures[0]
    assert store.claim(campaign, REACH, Kind.REDUCE) is None
    assert [store.finish_reduction(job.id, reduced()) for _ in range(2)] == [(1, True), None]
    assert (store.overview().totals.programs, store.overview().hits) == (32, 1)


def test_a_stopped_campaign_is_resumed_with_its_gaps_but_a_live_one_is_not(store):
    first = enrol(store, "same", seed=2**70)
    for batch in (0, 3, 1):
        store.finish_batch(first.id, batch, BatchDone(Stats(), []))
    assert enrol(store, "same").id != first.id
    store.leave(first.id)
    assert enrol(store, "other").id != first.id
    again = enrol(store, "same")
    assert (again.id, again.seed, again.gaps, again.next_batch) == (first.id, str(2**70), [2], 4)


def test_another_daemon_takes_a_job_only_when_the_lease_ends(store):
    theirs, ours = enrol(store).id, enrol(store).id
    store.finish_batch(theirs, 0, found())
    job = store.claim(theirs, REACH, Kind.REDUCE)
    for silence, waiting in ((LEASE / 2, {}), (LEASE * 2, {"reduce": 1})):
        with store.writing() as session:
            row = session.get(Campaign, theirs)
            row.host, row.heartbeat = "elsewhere", now() - silence
        store.beat(ours, 1, [])
        assert store.waiting(ours, REACH) == waiting
    assert store.waiting(ours, JobFilter([Kind.REDUCE], ["llvm"], ["planted:"])) == {}
    assert store.claim(ours, REACH, Kind.REDUCE).id == job.id


def test_a_claim_whose_answer_was_lost_is_released(store):
    campaign = enrol(store).id
    store.finish_batch(campaign, 0, found())
    job = store.claim(campaign, REACH, Kind.REDUCE)
    store.beat(campaign, 1, [job.id])
    assert store.job(job.id).state == "running"
    store.beat(campaign, 1, [])
    assert store.job(job.id).state == "waiting"


def test_a_failure_that_keeps_killing_workers_is_set_aside_and_kept(store):
    store.finish_batch(campaign := enrol(store).id, 0, found())
    for _ in range(jobs.ATTEMPTS):
        store.give_back(store.claim(campaign, REACH, Kind.REDUCE).id, "the worker died")
    assert store.waiting(campaign, REACH) == {}
    assert store.unrepeated_failures() == [(1, examined().failure)]
    store.retry_failed([PLANTED])
    assert store.waiting(campaign, REACH) == {"reduce": 1}


def test_the_queue_is_bounded(store, monkeypatch):
    monkeypatch.setattr(jobs, "ENDED_KEPT", 3)
    monkeypatch.setattr(uploads, "WAITING_UPLOADS", 1)
    campaign = enrol(store).id
    for batch in range(6):
        store.finish_batch(campaign, batch, found(repeats=Repeats(0, 8)))
    assert [number for number, _ in store.unrepeated_failures()] == [4, 5, 6]
    store.add_upload(PLANTED, examined().failure.case)
    with pytest.raises(BusyError):
        store.add_upload(PLANTED, examined().failure.case)
    file(store)
    assert store.queue_retest(1).id == store.queue_retest(1).id


def test_an_upload_is_kept_in_parts_until_its_job_ends(store, monkeypatch):
    monkeypatch.setattr(uploads, "_PART_BYTES", 7)
    monkeypatch.setattr(uploads, "WAITING_BYTES", 400)
    case = CaseFile("é" * 20, bytes(range(256)))
    job = store.add_upload(PLANTED, case)
    assert store.uploaded_case(job) == case
    with pytest.raises(BusyError):
        store.add_upload(PLANTED, case)
    store.give_back(job.id, "the worker died", jobs.ATTEMPTS)
    with store.reading() as session:
        assert not session.scalars(select(JobPart)).all()


def test_an_upload_that_the_first_release_queued_is_still_read(sqlite_store):
    job = StoredJob(payload='[{"text": "HloModule m", "sidecar": "UEs="}]')
    assert sqlite_store.uploaded_case(job) == CaseFile("HloModule m", b"PK")
