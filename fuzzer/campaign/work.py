"""Checks a batch of programs. Like every task, it takes and gives only what can go between machines."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from compiler.hlo.types import type_of
from fuzzer.campaign.plan import Batch, Quarry, plan
from fuzzer.campaign.stats import Stats
from fuzzer.case.case import CaseFile, serialize
from fuzzer.check.check import Result, Verdict, confirm, judge, passes_on
from fuzzer.generate.program import Program
from fuzzer.oracle.allowed import value_of
from fuzzer.oracle.judge import Counts
from fuzzer.targets.llvm import flags as llvm_flags
from fuzzer.targets.registry import open_target, sandbox_cpu_seconds
from fuzzer.targets.settings import Settings
from fuzzer.targets.target import Target

StopSignal = Callable[[], bool]


def never() -> bool:
    return False


@dataclass(frozen=True)
class Failure:
    """Not yet reduced. Confirmed, unless `repeats[0]` is 0 or it is a timeout."""

    quarry: Quarry
    verdict: Verdict
    case: CaseFile
    symptom: str
    repeats: tuple[int, int]
    ours: bool = False  # our own compiler is at fault


@dataclass(frozen=True)
class BatchDone:
    stats: Stats
    failures: Sequence[Failure]


@contextmanager
def charged(stats: Stats, triage: bool = False) -> Iterator[None]:
    own, theirs = time.process_time(), sandbox_cpu_seconds()
    yield
    own, theirs = time.process_time() - own, sandbox_cpu_seconds() - theirs
    stats.add(Stats(triage_seconds=own + theirs) if triage else Stats(own_seconds=own, target_seconds=theirs))


def _count_program(stats: Stats, program: Program) -> None:
    stats.programs += 1
    stats.instructions += program.module.instruction_count
    stats.ops.update({i.opcode for i in program.module.all_instructions()})
    for result in program.expectation.results:
        kind = "float" if type_of(value_of(result)).is_inexact else "other"
        stats.elements.update(
            {f"{kind} {name}": count for name, count in Counts.of([result])._asdict().items()}
        )


def _setting_names(target: Target, settings: Settings) -> list[str]:
    values = dict(target.record(settings))
    flags = [f"-{llvm_flags.name_of(flag)}" for flag in values.pop("flags", ())]
    return flags + [
        name if isinstance(value, tuple) or name == "passes" else f"{name}={value}"
        for name, value in values.items()
    ]


def _failing_results(
    target: Target, batch: Batch, stats: Stats, should_stop: StopSignal
) -> Iterator[tuple[int, Result]]:
    for group in plan(target, batch):
        if should_stop() or time.time() > batch.deadline:
            return
        outcomes = iter(target.run([trial for planned in group for trial in planned.trials]))
        for seed, program, trials in group:
            _count_program(stats, program)
            for trial in trials:
                result = judge(trial, program.expectation, next(outcomes))
                stats.checks += 1
                stats.settings.update(_setting_names(target, trial.settings))
                if result.verdict.is_failure:
                    yield seed, result
                else:
                    stats.verdicts[result.verdict] += 1


def _examined(target: Target, quarry: Quarry, seed: int, suspect: Result) -> tuple[Verdict, Failure | None]:
    # Making sure of a hang takes ten times its limit, so that waits until it is known to be a new one.
    result = suspect if suspect.verdict is Verdict.TIMEOUT else confirm(target, suspect)
    if result.verdict.is_failure and quarry.baseline and not passes_on(open_target(quarry.baseline), result):
        return Verdict.INCONCLUSIVE, None
    if not result.verdict.is_failure and result.repeats[0]:
        return result.verdict, None
    verdict, file = (result if result.repeats[0] else suspect).verdict, serialize(result.case(target, seed))
    return result.verdict, Failure(quarry, verdict, file, result.describe(), result.repeats, result.ours)


def hunt(batch: Batch, should_stop: StopSignal = never) -> BatchDone:
    stats = Stats()
    with charged(stats):
        target = open_target(batch.quarry.target)
        suspects = list(_failing_results(target, batch, stats, should_stop))
    with charged(stats, triage=True):
        seen: dict[tuple[int, Verdict], tuple[Verdict, Failure | None]] = {}
        for seed, suspect in suspects:
            if (seed, suspect.verdict) not in seen:  # one program failing twice is nearly always one bug
                seen[seed, suspect.verdict] = _examined(target, batch.quarry, seed, suspect)
            stats.verdicts[seen[seed, suspect.verdict][0]] += 1
    return BatchDone(stats, [failure for _, failure in seen.values() if failure])
