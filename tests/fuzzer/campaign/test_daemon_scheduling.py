"""The scheduler, on workers that answer at once and a clock that counts what each task would take."""

import time
from collections import Counter
from concurrent.futures import Future
from types import SimpleNamespace

import pytest

from compiler.errors import UserError
from fuzzer.campaign import scheduler
from fuzzer.campaign.config import load_config
from fuzzer.campaign.hunt import Hunt
from fuzzer.campaign.process import WorkerError
from fuzzer.campaign.scheduler import Role, Scheduler
from fuzzer.campaign.workers import Workers
from fuzzer.check.stats import Stats
from fuzzer.store.jobs import JobFilter
from fuzzer.store.models import Kind
from fuzzer.store.store import Store
from fuzzer.targets.result import Verdict
from fuzzer.triage.examine import Examined
from fuzzer.triage.failure import BatchDone, TargetConfig
from fuzzer.triage.retest import Retested
from fuzzer.triage.study import Studied, Study
from fuzzer.triage.tasks import TriageDone
from tests.fuzzer.store.fixtures import PLANTED, examined, file


class Scripted(Workers):
    count = 1

    def __init__(self, **answers):
        self.answers, self.clock, self.spent = answers, time.monotonic() + 1e6, Counter()

    def submit(self, function, task, seconds=0):
        lane, seconds, value = self.answers[function.__name__](task)
        self.clock += seconds
        self.spent[lane] += seconds
        future = Future()
        (future.set_exception if isinstance(value, Exception) else future.set_result)(value)
        return future

    def close(self):
        pass


@pytest.fixture
def memory():
    return Store("sqlite://")


@pytest.fixture
def drive(memory, monkeypatch):
    def drive(workers, steps, targets=(PLANTED,), programs=1e9, **role):
        def sleep(seconds):
            workers.clock += seconds

        def clock():
            return workers.clock

        monkeypatch.setattr(scheduler, "time", SimpleNamespace(monotonic=clock, time=time.time, sleep=sleep))
        reach = JobFilter(
            [Kind.REDUCE, Kind.UPLOAD, Kind.RETEST, *[Kind.STUDY] * ("study" in workers.answers)], targets
        )
        hunt = Hunt([TargetConfig(target) for target in targets], 1, programs=programs)
        running = Scheduler(hunt, Role("daemon", reach, patient=True, **role), memory, workers)
        for _ in range(steps):
            running.step()

    return drive


def test_targets_get_their_shares_of_time_whatever_a_batch_costs(drive):
    costs = {"quick": 1, "slow": 5}
    workers = Scripted(hunt=lambda b: (b.config.target, costs[b.config.target], BatchDone(Stats(), [])))
    drive(workers, 100, list(costs), shares={0: 1, 1: 3})
    assert workers.spent["slow"] / workers.spent["quick"] == pytest.approx(3, rel=0.15)


def test_a_target_that_has_gone_does_not_starve_the_others(drive):
    answers = {"gone": (0, UserError("no bin/opt")), "here": (1, BatchDone(Stats(), []))}
    workers = Scripted(hunt=lambda b: (b.config.target, *answers[b.config.target]))
    drive(workers, 60, list(answers), shares={0: 1, 1: 1})
    assert workers.spent["here"] > 50


def test_hunting_uploads_and_retests_share_the_workers(drive, memory):
    for k in range(40):
        memory.queue_retest(file(memory, f"pass{k}").finding)
        memory.add_upload(PLANTED, examined().failure.case)
    workers = Scripted(
        hunt=lambda _: ("hunt", 1, BatchDone(Stats(), [])),
        examine=lambda _: ("upload", 4, Examined(Verdict.AGREE, "")),
        retest=lambda _: ("retest", 2, Retested(PLANTED, PLANTED, "1", "1", Verdict.WRONG, "")),
    )
    drive(workers, 70)
    assert list(workers.spent.values()) == pytest.approx([40] * 3, abs=4)


def test_studies_take_little_from_the_hunt(drive, memory):
    for k in range(10):
        file(memory, f"pass{k}")
    workers = Scripted(
        hunt=lambda _: ("hunt", 10, BatchDone(Stats(), [])),
        study=lambda _: ("study", 5, Studied(Study(), {}, [])),
    )
    drive(workers, 100)
    assert 0.01 < workers.spent["study"] / workers.spent["hunt"] < 0.03


def test_hunting_waits_for_a_backlog_of_failures(drive, memory):
    file(memory)
    workers = Scripted(
        hunt=lambda _: ("hunt", 1, BatchDone(Stats(), [examined().failure] * 3)),
        triage=lambda _: ("reduce", 10, TriageDone(Stats(), repeat_of=1)),
    )
    drive(workers, 40, backlog=5)
    assert 5 <= memory.overview().waiting["reduce"] <= 8
    assert memory.finding(1).hits > 20


def test_a_batch_is_retried_and_in_the_end_skipped_but_not_for_a_full_disk(drive, memory):
    troubles = {0: [WorkerError("died")] * 99, 32: [WorkerError("died")], 64: [OSError(28, "full")] * 5}

    def hunt(batch):
        left = troubles[batch.first]
        return "hunt", 1, left.pop() if left else BatchDone(Stats(programs=batch.count), [])

    drive(Scripted(hunt=hunt), 100, programs=96)
    campaign = memory.campaign(1)
    assert (campaign.programs, campaign.gaps, campaign.next_batch) == (64, [], 3)


def test_a_result_that_cannot_be_stored_stops_only_its_own_job(drive, memory):
    workers = Scripted(
        hunt=lambda b: ("hunt", 1, BatchDone(Stats(programs=32), [examined().failure] * (b.first == 0))),
        triage=lambda _: ("reduce", 1, TriageDone(Stats(), repeat_of=404)),
    )
    drive(workers, 30, programs=64)
    assert (memory.job(1).state, memory.campaign(1).programs) == ("failed", 64)


def test_flags_win_over_the_file(tmp_path):
    (path := tmp_path / "daemon.toml").write_text(
        f'jobs = 2\nseed = 4\n[[target]]\nname = "llvm"\nshare = 3\nsettings = {{ opt = 1, index_bits = 32 }}\n'
        f'[[target]]\nname = "{PLANTED}"\n'
    )
    config = load_config(path, (), (), {"opt": 2}, jobs=1, seed=None)
    assert (config.jobs, config.seed) == (1, 4)
    assert config.configs() == [
        (TargetConfig("llvm", {"opt": 2, "index_bits": 32}), 3),
        (TargetConfig(PLANTED, {"opt": 2}), 1),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("jobs = ", "line 1|end of document"),
        ("job = 1", "job: extra inputs"),
        ('[[target]]\nname = "llvm"\nshare = 0', "target.0.share"),
        ('[[target]]\nname = "gcc"', "unknown target"),
        ("[settings]\nopt = 9", "opt cannot be 9"),
        ('webhook = "file:///x"', "webhook"),
    ],
)
def test_a_bad_file_is_explained(tmp_path, text, message):
    (path := tmp_path / "daemon.toml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_config(path, (), (), {}).configs()
