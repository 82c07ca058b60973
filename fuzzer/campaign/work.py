"""Checks a batch of programs. Like every task, it takes and gives only what can go between machines."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from compiler.hlo.types import type_of
from fuzzer.campaign.plan import Batch, plan
from fuzzer.check.check import confirm, fails_on
from fuzzer.check.stats import Stats, charged
from fuzzer.generate.program import Program
from fuzzer.oracle.allowed import value_of
from fuzzer.oracle.judge import Counts
from fuzzer.targets.registry import open_target
from fuzzer.targets.result import Result, Verdict, judge
from fuzzer.targets.sandbox.client import AbandonedError, abandoning_when
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Ending
from fuzzer.triage.failure import BatchDone, Failure, StopSignal, never
from fuzzer.triage.recognition import repeated_cause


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
        if should_stop():
            return
        outcomes = iter(target.run([trial for planned in group for trial in planned.trials]))
        for seed, program, trials in group:
            _count_program(stats, program)
            for trial in trials:
                if (outcome := next(outcomes)).ending is Ending.ABANDONED:
                    continue
                result = judge(trial, program.expectation, outcome)
                stats.checks += 1
                stats.settings.update(trial.settings.labels())
                stats.watch(outcome.watched)
                if result.verdict.is_failure:
                    yield seed, result
                else:
                    stats.verdicts[result.verdict] += 1


def _repeat(batch: Batch, seed: int, suspect: Result) -> Failure | None:
    """Most failures repeat a known cause, and that is seen far sooner than a new one is made sure of."""
    if batch.config.baseline:  # every failure must be tried on that
        return None
    match = repeated_cause(open_target(batch.config.target), suspect, batch.known, batch.is_thrifty)
    if match is None:
        return None
    return replace(Failure.of(batch.config, suspect, seed), is_screened=False, repeat_of=match)


def _screened(
    batch: Batch, seed: int, suspect: Result, should_stop: StopSignal
) -> tuple[Result, Failure | None]:
    """What a suspect turns out to be, and the failure to store, if any."""
    config = batch.config
    with suppress(AbandonedError):
        if (repeat := _repeat(batch, seed, suspect)) and not should_stop():
            return suspect, repeat
        # Making sure of a hang takes ten times its limit, so that waits until it is known to be a new one.
        result = (
            suspect if suspect.verdict is Verdict.TIMEOUT else confirm(open_target(config.target), suspect)
        )
        if result.verdict.is_failure and config.baseline and fails_on(open_target(config.baseline), result):
            return replace(result, verdict=Verdict.INCONCLUSIVE, hidden=True), None
        if should_stop():  # some of those runs may have been cut short
            raise AbandonedError
        if not result.repeats.failed:  # it is kept apart, under the verdict that it had
            return result, Failure.of(config, replace(result, verdict=suspect.verdict), seed)
        return result, Failure.of(config, result, seed) if result.verdict.is_failure else None
    return suspect, replace(Failure.of(config, suspect, seed), is_screened=False)


def hunt(batch: Batch, stop_signal: StopSignal = never) -> BatchDone:
    """When it is stopped, it gives back every failure that it has seen so far."""
    stats, suspects = Stats(), list[tuple[int, Result]]()
    seen: dict[tuple[int, Verdict], tuple[Result, Failure | None]] = {}

    def should_stop() -> bool:
        return stop_signal() or time.time() > batch.deadline

    with abandoning_when(should_stop):
        with charged(stats), suppress(AbandonedError):
            suspects.extend(_failing_results(open_target(batch.config.target), batch, stats, should_stop))
        with charged(stats, triage=True):
            for seed, suspect in suspects:
                if (
                    key := (seed, suspect.verdict)
                ) not in seen:  # one program failing twice is nearly always one bug
                    seen[key] = _screened(batch, seed, suspect, should_stop)
                stats.verdicts[seen[key][0].verdict] += 1
                stats.hidden += seen[key][0].hidden
    return BatchDone(stats, [failure for _, failure in seen.values() if failure])
