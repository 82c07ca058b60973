"""What is found out about the user's own program: the verdict, and what to do about a failure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from compiler.errors import UserError
from fuzzer.case.case import Case
from fuzzer.check.model.examine import Report, quiet
from fuzzer.check.model.source import names_source
from fuzzer.check.search import find_failure, search
from fuzzer.check.sweep import Summary
from fuzzer.reduce.suspicion import settled
from fuzzer.targets.diagnosis import Diagnosis
from fuzzer.targets.registry import open_target, spec_for
from fuzzer.targets.result import Result, Verdict
from fuzzer.targets.settings import Values
from fuzzer.targets.target import Target
from fuzzer.triage.advice import advised
from fuzzer.triage.diagnose import Effort, diagnose, diagnosis_from, with_smaller_arrays
from fuzzer.triage.failure import TargetConfig

_LOCATING_SECONDS = 15  # of reduction, to find the source line of a failure that has not been narrowed down


@dataclass(frozen=True)
class Review:
    worst: Result
    resolution: float | None = None
    diagnosis: Diagnosis | None = None


def _blamed(target: Target, failure: Result, seed: int | None, show: Report) -> Diagnosis:
    show("finding the pass at fault")
    return advised(target, diagnosis_from(target, failure, target.blame(failure), seed), failure, show)


def review(
    target: Target,
    summary: Summary,
    seed: int | None,
    show: Report = quiet,
    effort: Effort | None = None,
    pins: Values | None = None,
) -> Review:
    """Without an `effort` to reduce with, a failure is diagnosed only where that helps a model's author."""
    worst = settled(target, summary.worst, show)
    is_located = any(map(names_source, worst.trial.module.all_instructions()))
    if effort is None and worst.whole is None and is_located and worst.verdict is not Verdict.TIMEOUT:
        effort = Effort(_LOCATING_SECONDS, report=lambda progress: show(str(progress)))
    if not worst.verdict.is_failure or not (worst.whole or effort):
        return Review(worst, summary.resolution)
    if effort is None:
        return Review(worst, None, _blamed(target, worst, seed, show))
    diagnosis = diagnose(TargetConfig(target.spec, pins or {}), worst, seed, effort)
    return Review(worst, None, advised(target, diagnosis, worst, show))


def blame_case(
    case: Case, specs: Sequence[str], pins: Values, show: Report = quiet
) -> tuple[Diagnosis, list[tuple[str, str, Verdict]]]:
    """Blames the first target that the case fails on, without reducing. Also gives each target's verdict."""
    targets = [open_target(spec) for spec in specs or [spec_for(case)]]
    results = {}
    for each in targets if len(targets) > 1 else ():
        results[each] = settled(each, search(each, case, pins, report=show).worst, show)
    target = next((each for each in results if results[each].verdict.is_failure), None)
    if target is None:
        target = targets[0]
        results[target] = settled(target, find_failure(target, case, pins, report=show), show)
    if (failure := results[target]).verdict is Verdict.SUSPECT:
        raise UserError(f"suspect: {failure.describe()}")
    smaller, _ = with_smaller_arrays(target, failure, TargetConfig(target.spec, pins), Effort())
    versions = [(each.name, each.version, result.verdict) for each, result in results.items()]
    return _blamed(target, replace(smaller, whole=failure.whole or failure.trial), None, show), versions
