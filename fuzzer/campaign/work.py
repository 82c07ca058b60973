"""The two things that a worker does. Each takes and gives only what can be sent between machines."""

import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from random import Random

from compiler.hlo.types import type_of
from fuzzer import llvm_flags
from fuzzer.blame.blame import blame
from fuzzer.blame.cause import Cause, feature, features
from fuzzer.campaign.stats import Stats
from fuzzer.case import CaseFile, from_file, serialize
from fuzzer.check import Result, Verdict, check, confirm, judge, passes_on
from fuzzer.diagnose import Diagnosis, recheck, reduce_failure
from fuzzer.generate.policy import Aim
from fuzzer.generate.program import Program, generate
from fuzzer.oracle.allowed import value_of
from fuzzer.oracle.judge import Counts
from fuzzer.reduce import graph
from fuzzer.reduce.edit import Editor
from fuzzer.settings import LLVM_ONLY, XLA_ONLY, Settings, Values
from fuzzer.targets.registry import open_target, sandbox_cpu_seconds
from fuzzer.targets.target import Job, Target

StopSignal = Callable[[], bool]
_REDUCTION_SECONDS = 120


def never() -> bool:
    return False


def program_seed(seed: int, number: int) -> int:
    """The first program of a hunt has the hunt's seed. Hunts with different seeds share no others."""
    return int.from_bytes(hashlib.sha256(f"{seed} {number}".encode()).digest()[:7]) if number else seed


@dataclass(frozen=True)
class Quarry:
    """What is being hunted."""

    target: str
    pins: Values = field(default_factory=dict)
    baseline: str | None = None
    aim: Aim | None = None  # in place of the target's own


def quarries_for(
    specs: Sequence[str], pins: Values, baseline: str | None = None, all_ops: bool = False
) -> list[Quarry]:
    """Raises UserError now for whatever would stop a worker later.

    With targets of both kinds, each takes the pins that apply to it.
    """
    targets = [open_target(spec) for spec in specs]
    mixed, quarries = len({target.component for target in targets}) > 1, []
    for target in targets:
        foreign = (LLVM_ONLY if target.component == "xla" else XLA_ONLY) if mixed else frozenset()
        own = {name: value for name, value in pins.items() if name not in foreign}
        target.require_runnable(target.resolve(own))
        quarries.append(
            Quarry(
                target.spec, own, baseline and open_target(baseline).spec, Aim.EVERYTHING if all_ops else None
            )
        )
    return quarries


@dataclass(frozen=True)
class Failure:
    """Confirmed, unless `repeats[0]` is 0, but not yet reduced."""

    quarry: Quarry
    verdict: Verdict
    case: CaseFile
    symptom: str
    repeats: tuple[int, int]


@dataclass(frozen=True)
class Batch:
    quarry: Quarry
    seed: int
    first: int  # the number of its first program in the hunt
    count: int
    deadline: float = float("inf")  # by time.time()


@dataclass(frozen=True)
class BatchDone:
    stats: Stats
    failures: Sequence[Failure]


@contextmanager
def _charged(stats: Stats, triage: bool = False) -> Iterator[None]:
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
    """Each program is generated and interpreted once, and its IR is reused under several settings."""
    rng, pins = Random(f"{batch.seed} {batch.first}"), batch.quarry.pins
    first = target.sample(rng, pins)
    shared = {"fast_math": first.style.fast_math} if target.component == "llvm" else {}
    variants = [first, *(target.sample(rng, {**pins, **shared}) for _ in range(target.variants - 1))]
    scope = target.scope(first)
    scope = replace(scope, aim=batch.quarry.aim or scope.aim)
    seeds = [program_seed(batch.seed, number) for number in range(batch.first, batch.first + batch.count)]
    step = target.together(first)
    for start in range(0, len(seeds), step):
        if should_stop() or time.time() > batch.deadline:
            return
        plan: list[tuple[int, Program, Job]] = []
        for seed in seeds[start : start + step]:
            program = generate(seed, scope)
            _count_program(stats, program)
            for number, settings in enumerate(variants if program.expectation.inputs.count else ()):
                if number % 2 == 0:
                    style = target.restyle(rng, pins, program.module)
                plan.append(
                    (seed, program, Job(program.module, settings.updated(style), program.expectation.inputs))
                )
        for (seed, program, job), outcome in zip(plan, target.run([job for _, _, job in plan]), strict=True):
            result = judge(job, program.expectation, outcome)
            stats.checks += 1
            stats.settings.update(_setting_names(target, job.settings))
            if result.verdict.is_failure:
                yield seed, result
            else:
                stats.verdicts[result.verdict] += 1


def hunt(batch: Batch, should_stop: StopSignal = never) -> BatchDone:
    stats, failures, quarry = Stats(), [], batch.quarry
    with _charged(stats):
        target = open_target(quarry.target)
        suspects = list(_failing_results(target, batch, stats, should_stop))
    with _charged(stats, triage=True):
        seen: dict[tuple[int, Verdict], Verdict] = {}
        for seed, suspect in suspects:
            if (seed, suspect.verdict) not in seen:  # one program failing twice is nearly always one bug
                result = confirm(target, suspect)
                excused = (
                    result.verdict.is_failure
                    and quarry.baseline
                    and not passes_on(open_target(quarry.baseline), result)
                )
                seen[seed, suspect.verdict] = Verdict.INCONCLUSIVE if excused else result.verdict
                if not excused and (result.verdict.is_failure or not result.repeats[0]):
                    verdict = result.verdict if result.repeats[0] else suspect.verdict
                    failures.append(
                        Failure(
                            quarry,
                            verdict,
                            serialize(result.case(target, seed)),
                            result.describe(),
                            result.repeats,
                        )
                    )
            stats.verdicts[seen[seed, suspect.verdict]] += 1
    return BatchDone(stats, failures)


@dataclass(frozen=True)
class Triage:
    failure: Failure
    known: Sequence[tuple[int, Cause]] = ()  # findings that may explain it without a reduction
    seconds: float = _REDUCTION_SECONDS


@dataclass(frozen=True)
class TriageDone:
    """With neither a diagnosis nor a finding, the failure did not repeat."""

    stats: Stats
    diagnosis: Diagnosis | None = None
    repeat_of: int | None = None


def _without(target: Target, result: Result, cause: Cause) -> Result:
    """The same case with the known cause's instructions replaced by their values."""
    e = Editor(result.job)
    job = graph.cut(e, [i for i in e.entry.live if feature(i) in cause.essentials])
    return check(target, job) if job else result


def triage(task: Triage, should_stop: StopSignal = never) -> TriageDone:
    stats, quarry = Stats(), task.failure.quarry
    with _charged(stats, triage=True):
        diagnosis, repeat_of = _diagnose(open_target(quarry.target), task, should_stop)
    return TriageDone(stats, diagnosis, repeat_of)


def _diagnose(target: Target, task: Triage, should_stop: StopSignal) -> tuple[Diagnosis | None, int | None]:
    case, quarry, deadline = (
        from_file(task.failure.case),
        task.failure.quarry,
        time.monotonic() + task.seconds,
    )
    result = recheck(target, case)
    if not result.verdict.is_failure:
        return None, None
    culprit = blame(target, result)
    site, present = Cause.site_of(result, culprit), features(result.job.module)
    suspects = [
        (number, cause)
        for number, cause in task.known
        if cause.site == site and (cause.essentials <= present or cause.is_site_enough)
    ]
    for number, cause in sorted(suspects, key=lambda known: -len(known[1].essentials))[:1]:
        rest = result if cause.is_site_enough else _without(target, result, cause)
        if cause.is_site_enough or not rest.verdict.is_failure:
            return None, number
        # It fails without the known trigger, so something else is behind it.
        if (rest := confirm(target, rest)).verdict.is_failure:
            result, culprit = rest, blame(target, rest)
    baseline = open_target(quarry.baseline) if quarry.baseline else None
    result, culprit, tests = reduce_failure(
        [target],
        result,
        culprit,
        quarry.pins,
        baseline,
        should_stop=lambda: should_stop() or time.monotonic() > deadline,
    )
    return Diagnosis.of(target, result, culprit, case.seed, tests), None
