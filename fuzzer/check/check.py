"""Runs a program on a target and judges the result; and makes sure of a failure."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from compiler.errors import UnsupportedError
from compiler.hlo import limits
from compiler.hlo.ir import Module
from compiler.hlo.types import Array
from compiler.hlo.verifier import require_runnable
from compiler.toolchain.cpus import Execution
from compiler.toolchain.options import NO_PASSES
from fuzzer.case.case import Case
from fuzzer.case.inputs import Inputs
from fuzzer.generate.inputs import choose_inputs
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.oracle.judge import Counts, Expectation, expect
from fuzzer.oracle.mismatch import Mismatch
from fuzzer.targets.llvm.target import LlvmTarget
from fuzzer.targets.settings import Settings, Values, require_listed
from fuzzer.targets.target import Ending, Outcome, Target, Trial

_REPEATS = 3
_FLAKY_REPEATS = 8
_CHOSEN_STEPS = 3000  # inputs of our own choosing are dropped if loops run longer on them


class Verdict(StrEnum):
    """In the order in which one outweighs another across settings."""

    UNSUPPORTED = "unsupported"
    INCONCLUSIVE = "inconclusive"
    AGREE = "agree"
    NUMERIC = "numeric"
    TIMEOUT = "timeout"
    CRASH = "crash"
    WRONG = "wrong-result"
    INVALID = "invalid"

    @property
    def is_failure(self) -> bool:
        return self in (Verdict.WRONG, Verdict.CRASH, Verdict.TIMEOUT)

    @property
    def exit_status(self) -> int:
        return 1 if self.is_failure else 0 if self in (Verdict.AGREE, Verdict.NUMERIC) else 2


@dataclass(frozen=True)
class Result:
    verdict: Verdict
    trial: Trial  # after a wrong result, with only the input that gave it
    counts: Counts = Counts()
    detail: str = ""
    mismatch: Mismatch | None = None
    phase: str = ""
    log: str = ""
    ours: bool = False  # our own compiler is at fault, not the target
    steps: int = 0  # that the reference's loops took
    repeats: tuple[int, int] = (1, 1)  # it failed this way k times out of n

    def case(self, target: Target, seed: int | None = None) -> Case:
        trial = self.trial
        return Case(
            trial.module,
            trial.inputs.take([0]),
            target.name,
            target.version,
            target.record(trial.settings),
            seed,
        )

    @property
    def is_miscompile(self) -> bool:
        """Code that crashes is wrong code, and where it dies after damaging memory says little."""
        return self.verdict is Verdict.WRONG or (self.verdict is Verdict.CRASH and self.phase == "run")

    def describe(self) -> str:
        return "\n".join(filter(None, [self.mismatch.describe() if self.mismatch else "", self.detail]))


_VERDICTS = {
    Ending.CRASHED: Verdict.CRASH,
    Ending.OUR_FAULT: Verdict.CRASH,
    Ending.TIMED_OUT: Verdict.TIMEOUT,
    Ending.REFUSED: Verdict.UNSUPPORTED,
    Ending.UNRELIABLE: Verdict.INCONCLUSIVE,
}


def _why_unjudgeable(expectation: Expectation) -> str:
    if expectation.inputs.count:
        return "no result element is determined on these inputs"
    if expectation.out_of_steps:
        return "a loop does not end within the step limit"
    return "on these inputs, control flow or fast-math arithmetic depends on undetermined values"


def judge(trial: Trial, expectation: Expectation, outcome: Outcome) -> Result:
    counts = expectation.counts
    if outcome.ending is not Ending.RAN:
        ours = outcome.ending is Ending.OUR_FAULT
        return Result(
            _VERDICTS[outcome.ending], trial, counts, outcome.detail, None, outcome.phase, outcome.log, ours
        )
    wrong, verdict = expectation.wrong_rows(outcome.results), Verdict.WRONG
    if wrong.any() and expectation.freedoms.debatable_algebra:
        lenient = expect(trial.module, trial.inputs, replace(expectation.freedoms, real_algebra=True))
        # Where it cannot follow the control flow, the lenient oracle allows anything.
        results = [x[lenient.rows] for x in outcome.results]
        if (still := lenient.wrong_rows(results)).any():
            return _wrong(
                verdict, replace(trial, inputs=lenient.inputs), counts, lenient, results, int(still.argmax())
            )
        verdict = Verdict.NUMERIC
    if wrong.any():
        return _wrong(verdict, trial, counts, expectation, outcome.results, int(wrong.argmax()))
    if outcome.detail:
        return Result(Verdict.WRONG, trial, counts, outcome.detail)
    if not expectation.can_judge:
        return Result(Verdict.INCONCLUSIVE, trial, counts, _why_unjudgeable(expectation))
    return Result(Verdict.AGREE, trial, counts)


def _wrong(
    verdict: Verdict,
    trial: Trial,
    counts: Counts,
    expectation: Expectation,
    actual: Sequence[Array],
    row: int,
) -> Result:
    detail = "Only algebra that ignores overflow and NaN explains this." * (verdict is Verdict.NUMERIC)
    return Result(
        verdict,
        replace(trial, inputs=trial.inputs.take([row])),
        counts,
        detail,
        Mismatch.first(expectation, actual, row),
    )


def check(
    target: Target,
    trial: Trial,
    expectation: Expectation | None = None,
    fresh: bool = False,
    patience: float = 1,
    steps: int = limits.LOOP_STEPS,
) -> Result:
    try:
        expectation = expectation or expect(
            trial.module, trial.inputs, target.freedoms(trial.settings), steps
        )
    except UnsupportedError as error:
        return Result(Verdict.UNSUPPORTED, trial, detail=str(error))
    if not expectation.inputs.count:
        return Result(Verdict.INCONCLUSIVE, trial, detail=_why_unjudgeable(expectation))
    trial = replace(trial, inputs=expectation.inputs)
    return judge(trial, expectation, target.run([trial], fresh, patience)[0])


def _one_input(target: Target, result: Result) -> Result:
    """A crash does not say which input caused it."""
    inputs = result.trial.inputs
    for row in range(inputs.count) if inputs.count > 1 and result.phase in ("run", "") else ():
        alone = check(target, replace(result.trial, inputs=inputs.take([row])))
        if alone.verdict is result.verdict:
            return alone
    return replace(result, trial=replace(result.trial, inputs=inputs.take([0])))


def _attributed(target: Target, result: Result, expectation: Expectation) -> Result:
    """LLVM is charged only if our IR is right, and an emulator only trusted if it runs -O0 code."""
    if not isinstance(target, LlvmTarget) or result.ours:
        return result
    trial = result.trial
    checked = judge(trial, expectation, target.run_checked(trial))
    if checked.verdict is Verdict.TIMEOUT or (
        checked.verdict is Verdict.INCONCLUSIVE and result.verdict is Verdict.WRONG
    ):
        return replace(
            result,
            verdict=Verdict.INCONCLUSIVE,
            detail=f"the checked build cannot confirm it: {checked.detail}",
        )
    if checked.verdict.is_failure:
        detail = f"The checked build fails too, so the fault is in hlofuzz's compiler. {checked.detail}"
        return replace(result, ours=True, detail=detail.strip())
    if trial.settings.llvm.execution is Execution.EMULATED and result.phase in ("run", ""):
        plain = trial.settings.updated({"opt": 0, "passes": NO_PASSES, "flags": (), "vector_lanes": 1})
        if (
            check(target, replace(trial, settings=plain), expectation, patience=10).verdict
            is not Verdict.AGREE
        ):
            detail = "the unoptimized build fails under the emulator too, so the emulator may be at fault"
            return replace(result, verdict=Verdict.INCONCLUSIVE, detail=detail)
    return result


def confirm(target: Target, result: Result, repeats: int = _REPEATS) -> Result:
    """Repeat a failure alone, in fresh processes. One that never repeats has `repeats[0] == 0`."""
    trial = _one_input(target, result).trial
    expectation = expect(trial.module, trial.inputs, target.freedoms(trial.settings))
    if result.verdict is Verdict.TIMEOUT:
        patient = check(target, trial, expectation, fresh=True, patience=10)
        if patient.verdict is not Verdict.TIMEOUT:
            return confirm(target, patient) if patient.verdict.is_failure else patient
        return _attributed(target, patient, expectation)
    runs: list[Result] = []
    while len(runs) < (repeats if any(r.verdict.is_failure for r in runs) else _FLAKY_REPEATS):
        runs.append(check(target, trial, expectation, fresh=True))
    failed = [run for run in runs if run.verdict in (Verdict.WRONG, Verdict.CRASH)]
    if not failed:
        detail = f"a {result.verdict} did not repeat in {len(runs)} fresh processes"
        return replace(result, verdict=Verdict.INCONCLUSIVE, detail=detail, repeats=(0, len(runs)))
    first = next((run for run in failed if run.verdict is result.verdict), failed[0])
    return _attributed(
        target,
        replace(first, counts=result.counts, steps=expectation.steps, repeats=(len(failed), len(runs))),
        expectation,
    )


def tries_to_repeat(repeats: tuple[int, int]) -> int:
    """How many runs will most likely show a failure that has shown k times out of n."""
    failed, runs = repeats
    return 1 if failed == runs else math.ceil(2 * runs / max(failed, 1))


def own_settings(target: Target, case: Case, pins: Values) -> Settings | None:
    """The case's settings under the pins, if it has any for this kind of target."""
    if case.settings is None or (case.target == "xla") != (target.component == "xla"):
        return None
    require_listed(case.settings, pins)
    if case.version in ("", target.version):
        return target.resolve(pins, case.settings)
    return target.resolve(pins, target.record(target.adapt(Settings().updated(case.settings))))


def settings_for(target: Target, case: Case, pins: Values, sweep: bool = False) -> list[Settings]:
    own = None if sweep else own_settings(target, case, pins)
    return [own] if own else target.matrix(pins)


def check_each(
    target: Target, module: Module, inputs: Inputs | None, matrix: Sequence[Settings], seed: int = 0
) -> Iterator[Result]:
    """Check under each settings in turn. Failures are not yet confirmed."""
    require_runnable(module)
    steps = limits.LOOP_STEPS if inputs or not module.argument_shapes else _CHOSEN_STEPS
    inputs = inputs or choose_inputs(module, seed)
    expectations: dict[Freedoms, Expectation] = {}
    for settings in matrix:
        freedoms = target.freedoms(settings)
        if freedoms not in expectations:
            expectations[freedoms] = expect(module, inputs, freedoms, steps)
            if (
                not expectations[freedoms].inputs.count
                and expectations[freedoms].out_of_steps
                and steps < limits.LOOP_STEPS
            ):
                expectations[freedoms] = expect(module, inputs.take([0]), freedoms)
        yield check(target, Trial(module, settings, inputs), expectations[freedoms])


def passes_on(baseline: Target, result: Result) -> bool:
    """Whether another target gets a failing case right, under settings as near as it takes."""
    trial = result.trial
    return check(baseline, replace(trial, settings=baseline.adapt(trial.settings))).verdict.exit_status == 0


@dataclass(frozen=True)
class Summary:
    """One case under many settings."""

    results: Sequence[Result]

    @property
    def worst(self) -> Result:
        return max(self.results, key=lambda result: list(Verdict).index(result.verdict))

    @property
    def counts(self) -> Counts:
        return self.results[0].counts if not self.worst.verdict.is_failure else self.worst.counts


def check_case(
    target: Target,
    case: Case,
    matrix: Sequence[Settings],
    baseline: Target | None = None,
    stop_at_failure: bool = False,
) -> Summary:
    results: list[Result] = []
    for result in check_each(target, case.module, case.inputs, matrix, case.seed or 0):
        if result.verdict.is_failure:
            result = confirm(target, result)
        if result.verdict.is_failure and baseline and not passes_on(baseline, result):
            detail = f"a {result.verdict}, but the baseline {baseline.name} does not get it right either"
            result = replace(result, verdict=Verdict.AGREE, detail=detail, mismatch=None)
        results.append(result)
        if result.verdict is Verdict.TIMEOUT or (stop_at_failure and result.verdict.is_failure):
            break
    return Summary(results)
