"""Checks one case under many settings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from compiler.hlo.ir import Module
from fuzzer.case.case import Case
from fuzzer.case.inputs import Inputs
from fuzzer.check.check import confirm, fails_on, is_large
from fuzzer.check.given_calls import take_as_given
from fuzzer.check.model.examine import Report, quiet
from fuzzer.check.program import Program, ProgramCheck
from fuzzer.oracle.coverage import unjudged_in, where_precision_is_lost
from fuzzer.oracle.judge import Counts, expect
from fuzzer.targets.registry import kind_of, own_settings
from fuzzer.targets.result import Result, Verdict
from fuzzer.targets.settings import Settings, Values, describe
from fuzzer.targets.target import Target


def check_each(
    target: Target,
    module: Module,
    inputs: Inputs | None,
    matrix: Sequence[Settings],
    seed: int = 0,
    report: Report = quiet,
    thorough: bool = True,
) -> Iterator[Result]:
    """Check under each settings in turn. Failures are not yet confirmed.

    A `thorough` check also looks inside a model whose results are right, for a fault that is damped.
    """
    given = take_as_given(target, module, inputs, matrix[0], seed)
    module, inputs = given.module, given.inputs
    stage = ""
    program = Program(module, inputs, seed, lambda text: report(stage + text))
    checker = ProgramCheck(target, program, thorough)
    for number, settings in enumerate(matrix, 1):
        stage = f"settings {number} of {len(matrix)}: " if len(matrix) > 1 else ""
        result = given.applied_to(checker.under(settings))
        ignored = target.ignored(result.trial) if result.verdict.is_pass else ()
        yield result.inconclusive(why_ignored(ignored)) if ignored else result


@dataclass(frozen=True)
class Summary:
    """One case under many settings."""

    results: Sequence[Result]

    @property
    def worst(self) -> Result:
        """A pass stands only if the first settings, which are the case's own or the default, pass too,
        and no failure was seen that could not be confirmed."""
        worst = max(self.results, key=lambda result: list(Verdict).index(result.verdict))
        if worst.verdict.is_failure_or_suspect:
            return worst
        unconfirmed = (result for result in self.results if not result.repeats.failed)
        return next(unconfirmed, worst if self.results[0].verdict.is_pass else self.results[0])

    @property
    def counts(self) -> Counts:
        return self.worst.counts if self.worst.verdict.is_failure else self.results[0].counts

    @property
    def resolution(self) -> float | None:
        """The coarsest under any settings, if the case passes."""
        known = [result.resolution for result in self.results if result.resolution is not None]
        return max(known) if known and self.worst.verdict.is_pass else None

    @property
    def hidden(self) -> int:
        return sum(result.hidden for result in self.results)


def check_case(
    target: Target,
    case: Case,
    matrix: Sequence[Settings],
    baseline: Target | None = None,
    stop_at_failure: bool = False,
    report: Report = quiet,
    thorough: bool = True,
) -> Summary:
    results: list[Result] = []
    for result in check_each(target, case.module, case.inputs, matrix, case.seed or 0, report, thorough):
        if result.verdict.is_failure:
            report(f"repeating a {result.verdict} in fresh processes")
            result = confirm(target, result)
        if result.verdict.is_failure and baseline and fails_on(baseline, result):
            detail = f"A {result.verdict} is hidden, since the baseline {baseline.name} fails too."
            result = replace(result, verdict=Verdict.AGREE, detail=detail, mismatch=None, hidden=True)
        results.append(result)
        # Narrowing a model down is slow, and would most likely end at the same place again.
        is_narrowed = result.whole is not None and not result.hidden
        if (
            result.verdict is Verdict.TIMEOUT
            or is_narrowed
            or (stop_at_failure and result.verdict.is_failure)
        ):
            break
    return Summary(results)


def _with_lost_precision(target: Target, result: Result) -> Result:
    """Names the op after which the results could not be judged. That costs two more runs of the oracle."""
    trial = result.trial
    if is_large(trial.module):
        return result
    expectation = expect(trial.module, trial.inputs, target.freedoms(trial.settings))
    if not (unjudged := unjudged_in(trial.module, expectation)):
        return result
    lost = where_precision_is_lost(trial.module, expectation, next(iter(unjudged)))
    return result.inconclusive(
        f"{result.detail}; precision is lost at {lost.name} = {lost.shape} {lost.opcode}"
    )


def explained(target: Target, case: Case, pins: Values, summary: Summary) -> Summary:
    """Says why the first settings could not be judged, or that they were not the case's own."""
    first, recorded = summary.results[0], case.settings or {}
    is_own_kind = kind_of(case.target).component == target.component
    unmet = {k: v for k, v in target.unmet(recorded).items() if k not in pins} if is_own_kind else {}
    if first.verdict.is_pass and unmet:
        first = first.inconclusive(why_unmet(target, unmet))
    elif first is summary.worst and first.verdict is Verdict.INCONCLUSIVE and first.repeats.failed:
        first = _with_lost_precision(target, first)
    return Summary([first, *summary.results[1:]])


def why_ignored(ignored: Sequence[str]) -> str:
    return f"it passes, but was run without its {', '.join(ignored)}"


def why_unmet(target: Target, unmet: Values) -> str:
    return (
        f"it passes under other settings, since {target.name} {target.version} cannot take {describe(unmet)}"
    )


def check_file(
    target: Target,
    case: Case,
    pins: Values,
    sweep: bool,
    baseline: Target | None = None,
    report: Report = quiet,
) -> Summary:
    """What `fuzz check` does: the case's own settings; or the matrix, if it has none or with `sweep`."""
    case = replace(case, settings=None) if sweep else case
    own = own_settings(target, case, pins)
    return explained(
        target,
        case,
        pins,
        check_case(
            target, case, [own] if own else target.matrix_for(case.module, pins), baseline, report=report
        ),
    )
