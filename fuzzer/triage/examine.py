"""Takes a user's own case to a verdict and, if it fails, to a diagnosis that can be filed."""

import signal
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from fuzzer.case.case import Case, CaseFile, from_file, serialize
from fuzzer.check.model.examine import Report, quiet
from fuzzer.check.search import search
from fuzzer.check.stats import Stats
from fuzzer.check.sweep import Summary
from fuzzer.targets.registry import open_target
from fuzzer.targets.result import Result, Verdict
from fuzzer.triage import advice
from fuzzer.triage.diagnose import Effort
from fuzzer.triage.failure import Failure, StopSignal, TargetConfig, never
from fuzzer.triage.report import resolution_text
from fuzzer.triage.review import review
from fuzzer.triage.tasks import REDUCTION_SECONDS, TriageDone


@dataclass(frozen=True)
class Upload:
    spec: str
    case: CaseFile
    step_seconds: float | None = None  # of CPU time outside the compiler, for any one step of the check


@dataclass(frozen=True)
class Outcome:
    """What the user is told."""

    summary: str  # one sentence
    explanation: str = ""
    inputs: str = ""  # a sentence on which inputs the verdict rests on
    source: tuple[str, ...] = ()
    workaround: str = ""


@dataclass(frozen=True)
class Examined:
    verdict: Verdict
    detail: str  # the outcome as plain text
    failure: Failure | None = None
    triage: TriageDone | None = None
    reduced: str | None = None  # with its inputs inside, if they fit
    outcome: Outcome | None = None


class _StuckError(BaseException):
    """Not an Exception, or code that recovers from its own errors might swallow it."""


@contextmanager
def _limiting_steps(seconds: float, report: Report) -> Iterator[Report]:
    """The compiler's time is limited by its sandbox. This limits the reference's, between two reports."""
    step = "starting"

    def next_step(text: str) -> None:
        nonlocal step
        step = text
        signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
        report(text)

    def give_up(*_: object) -> None:
        raise _StuckError(
            f"One step ({step}) took over {seconds:g} s of CPU time. A loop may not end. "
            "`fuzz check` has no such limit."
        )

    before = signal.signal(signal.SIGVTALRM, give_up)
    try:
        next_step(step)
        yield next_step
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def _inputs_used(case: Case, worst: Result) -> str:
    """A search goes on to inputs of its own when the user's show nothing."""
    if not case.module.argument_shapes:
        return "The program takes no inputs."
    if case.inputs is None:
        return "No inputs were given, so hlofuzz chose its own."
    if not worst.verdict.is_failure_or_suspect:
        return "Your inputs were used, and then others that hlofuzz chose."
    # The results of custom calls that were taken as given follow the user's own arguments.
    used = zip((worst.whole or worst.trial).inputs.row(0), case.inputs.row(0), strict=False)
    if all(x.tobytes() == y.tobytes() for x, y in used):
        return "It was seen on your inputs."
    return "It was seen on inputs that hlofuzz chose. Yours were tried first, and did not show it."


def _without_failure(where: str, summary: Summary, worst: Result) -> str:
    if worst.verdict is Verdict.SUSPECT:
        return f"Its results on {where} are off by more than rounding explains, but are not proved wrong."
    if not worst.verdict.is_pass:
        return f"It could not be checked on {where}."
    passes = Counter(result.verdict.is_pass for result in summary.results)
    unjudged = f" {passes[False]} more could not be judged." if passes[False] else ""
    return f"{passes[True]} checks on {where} found no failure.{unjudged}"


def _text(outcome: Outcome, *more: str) -> str:
    return "\n".join(filter(None, [outcome.summary, outcome.explanation, outcome.inputs, *more]))


def examine(upload: Upload, should_stop: StopSignal = never, report: Report = quiet) -> Examined:
    target, case = open_target(upload.spec), from_file(upload.case)
    where, limit = f"{target.name} {target.version}", upload.step_seconds
    try:
        with _limiting_steps(limit, report) if limit else nullcontext(report) as report_step:
            summary = search(target, case, {}, report=report_step)
    except _StuckError as stuck:
        outcome = Outcome(f"It could not be checked on {where}.", str(stuck))
        return Examined(Verdict.INCONCLUSIVE, _text(outcome), outcome=outcome)
    if summary.worst.verdict.is_failure:
        report(f"reducing a {summary.worst.verdict}")
    effort = Effort(REDUCTION_SECONDS, report=lambda at: report(f"reducing: {at}"), should_stop=should_stop)
    done = review(target, summary, case.seed, report, effort)
    worst, d, inputs = done.worst, done.diagnosis, _inputs_used(case, summary.worst)
    if d is None:
        sharpness = "" if done.resolution is None else resolution_text(done.resolution)
        explanation = "\n".join(filter(None, [worst.describe(), sharpness]))
        outcome = Outcome(_without_failure(where, summary, worst), explanation, inputs)
        is_suspect = worst.verdict is Verdict.SUSPECT
        smallest = serialize(target.case_of(worst.trial, case.seed), inline=True).text if is_suspect else None
        return Examined(worst.verdict, _text(outcome), reduced=smallest, outcome=outcome)
    outcome = Outcome(
        f"It fails on {where}, in {d.culprit.name}. Reduction took it from "
        f"{case.module.instruction_count} instructions to {d.instructions}, in {d.tests} tests.",
        worst.describe(),
        inputs,
        d.source,
        d.workaround,
    )
    return Examined(
        d.verdict,
        _text(outcome, *advice.describe(d)),
        Failure.of(TargetConfig(upload.spec), worst, case.seed),
        TriageDone(Stats(), d),
        serialize(from_file(d.case), inline=True).text,
        outcome,
    )
