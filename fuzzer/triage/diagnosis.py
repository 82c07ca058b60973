"""A confirmed failure's way to a report: blame, reduce, and blame again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from fuzzer.case.case import Case, CaseFile, serialize
from fuzzer.check.check import Result, Verdict, check, confirm
from fuzzer.reduce.interest import SameFailure
from fuzzer.reduce.reducer import Progress, Reducer
from fuzzer.targets.llvm.blame import Blame, blame
from fuzzer.targets.settings import Settings, Values
from fuzzer.targets.target import Target, Trial
from fuzzer.triage.cause import Cause
from fuzzer.triage.grid import Grid


@dataclass(frozen=True)
class Diagnosis:
    """All that is stored and shown of a failure. It holds no live object, so it can be sent anywhere."""

    verdict: Verdict
    target: str
    version: str
    settings: Values
    case: CaseFile
    instructions: int
    culprit: Blame
    cause: Cause
    symptom: str  # the mismatch, or how it crashed
    repeats: tuple[int, int]
    tests: int = 0
    grid: Grid | None = None

    @staticmethod
    def of(
        target: Target, result: Result, culprit: Blame, seed: int | None = None, tests: int = 0
    ) -> "Diagnosis":
        how = target.how_it_ran(result.trial.settings)
        culprit = replace(culprit, evidence=(*culprit.evidence, *filter(None, [how])))
        note = f"{result.verdict} in {culprit.component}, pass {culprit.name}"
        case: Case = replace(result.case(target, seed), notes=(note,))
        return Diagnosis(
            result.verdict,
            target.name,
            target.version,
            target.record(result.trial.settings),
            serialize(case),
            case.module.instruction_count,
            culprit,
            Cause.of(result, culprit),
            result.describe(),
            result.repeats,
            tests,
            Grid.of(result.mismatch) if result.mismatch else None,
        )


def reduce_failure(
    targets: Sequence[Target],
    result: Result,
    culprit: Blame,
    pins: Values | None = None,
    baseline: Target | None = None,
    report: Callable[[Progress], None] = lambda _: None,
    should_stop: Callable[[], bool] = lambda: False,
) -> tuple[Result, Blame, int]:
    """The smallest case found, its culprit, and the number of candidates tested.

    `targets` are instances of one target, one for each candidate to test at once.
    """
    target = targets[0]
    reducer = Reducer(
        result.trial, SameFailure(targets, result, culprit, pins or {}, baseline), report, should_stop
    )
    best = reducer.run()
    if best is not result.trial:
        final = confirm(target, replace(result, trial=best, ours=False))
        if final.verdict is result.verdict:
            return final, blame(target, final), reducer.tests
    return result, culprit, reducer.tests


def stored_trial(target: Target, case: Case) -> Trial:
    assert case.settings is not None
    return Trial(case.module, target.adapt(Settings().updated(case.settings)), case.one_input())


def recheck(target: Target, case: Case) -> Result:
    """A stored case under its own settings, confirmed if it fails."""
    result = check(target, stored_trial(target, case))
    return confirm(target, result) if result.verdict.is_failure else result
