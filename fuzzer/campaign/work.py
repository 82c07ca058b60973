"""Checks a batch of programs. Like every task, it takes and gives only what can go between machines."""

import time
from collections.abc import Iterator
from dataclasses import replace

from compiler.hlo.types import type_of
from fuzzer.campaign.plan import Batch, plan
from fuzzer.check.check import confirm, passes_on
from fuzzer.check.stats import Stats, charged
from fuzzer.generate.program import Program
from fuzzer.oracle.allowed import value_of
from fuzzer.oracle.judge import Counts
from fuzzer.targets.registry import open_target
from fuzzer.targets.result import Result, Verdict, judge
from fuzzer.targets.target import Target
from fuzzer.triage.failure import BatchDone, Failure, StopSignal, TargetConfig, never


def _count_program(stats: Stats, program: Program) -> None:
    stats.programs += 1
    stats.instructions += program.module.instruction_count
    stats.ops.update({i.opcode for i in program.module.all_instructions()})
    for result in program.expectation.results:
        kind = "float" if type_of(value_of(result)).is_inexact else "other"
        stats.elements.update(
            {f"{kind} {name}": count for name, count in Counts.of([result])._asdict().items()}
        )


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
                stats.settings.update(trial.settings.labels())
                if result.verdict.is_failure:
                    yield seed, result
                else:
                    stats.verdicts[result.verdict] += 1


def _examined(
    target: Target, config: TargetConfig, seed: int, suspect: Result
) -> tuple[Verdict, Failure | None]:
    # Making sure of a hang takes ten times its limit, so that waits until it is known to be a new one.
    result = suspect if suspect.verdict is Verdict.TIMEOUT else confirm(target, suspect)
    if result.verdict.is_failure and config.baseline and not passes_on(open_target(config.baseline), result):
        return Verdict.INCONCLUSIVE, None
    if not result.repeats.failed:  # it is kept apart, under the verdict that it had
        return result.verdict, Failure.of(config, replace(result, verdict=suspect.verdict), seed)
    return result.verdict, Failure.of(config, result, seed) if result.verdict.is_failure else None


def hunt(batch: Batch, should_stop: StopSignal = never) -> BatchDone:
    stats = Stats()
    with charged(stats):
        target = open_target(batch.config.target)
        suspects = list(_failing_results(target, batch, stats, should_stop))
    with charged(stats, triage=True):
        seen: dict[tuple[int, Verdict], tuple[Verdict, Failure | None]] = {}
        for seed, suspect in suspects:
            if (seed, suspect.verdict) not in seen:  # one program failing twice is nearly always one bug
                seen[seed, suspect.verdict] = _examined(target, batch.config, seed, suspect)
            stats.verdicts[seen[seed, suspect.verdict][0]] += 1
    return BatchDone(stats, [failure for _, failure in seen.values() if failure])
