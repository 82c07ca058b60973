"""What a diagnosis means for the user's own program: which lines meet the bug, and a way around it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from compiler.hlo.ir import Module
from fuzzer.case.case import Case, from_file
from fuzzer.check.check import check
from fuzzer.check.model.examine import Report, quiet
from fuzzer.check.model.pieces import flattened
from fuzzer.check.model.source import instruction_names, source_lines
from fuzzer.check.sweep import check_case
from fuzzer.targets.blame import Blame
from fuzzer.targets.diagnosis import Diagnosis
from fuzzer.targets.result import CERTAIN, Result
from fuzzer.targets.settings import Settings
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Trial

NO_WORKAROUND = "No option of the compiler was found with which the whole program agrees."
_POINTED = 60  # instructions; a larger case points at no line in particular
_WHOLE_TRIES = 3


class _Search:
    """Each candidate is tried on the small case first, since the whole program is slow to compile."""

    def __init__(self, target: Target, whole: Trial, report: Report) -> None:
        self._target, self._whole, self._report = target, whole, report
        self._tries = _WHOLE_TRIES

    def _progress(self, text: str) -> None:
        self._report(f"trying a workaround on the whole program: {text}")

    def settings_around(self, failure: Result, culprit: Blame, start: Settings) -> Settings | None:
        target, case = self._target, Case(self._whole.module, self._whole.inputs.take([0]))
        candidates: Iterable[Settings] = dict.fromkeys(target.workarounds(start, culprit))
        for settings in candidates:
            if not self._tries or not target.spelling(start, settings):
                continue
            small = replace(failure.trial, settings=settings)
            if not all(check(target, small).verdict.is_pass for _ in range(failure.repeats.tries(CERTAIN))):
                continue
            self._tries -= 1
            result = check_case(target, case, [settings], report=self._progress, thorough=False).worst
            if result.verdict.is_pass:
                return settings
            if result.verdict.is_failure and result.whole:  # a second bug needs a second switch
                return self.settings_around(result, target.blame(result), settings)
        return None


def _source(d: Diagnosis, failure: Result, whole: Module) -> tuple[str, ...]:
    # Reduction strips the metadata, but leaves the names.
    kept = {(i.name, i.opcode) for i in from_file(d.case).module.all_instructions()}
    origins = [i for i in flattened(whole).all_instructions() if (i.name, i.opcode) in kept]
    cases = [origins] if d.instructions <= _POINTED else []
    if failure.trial.module.instruction_count <= _POINTED:
        cases.append(list(flattened(failure.trial.module).all_instructions()))
    found = [source_lines(whole, case) for case in cases]
    if failure.effect:  # it is a model, and too long to read
        found += map(instruction_names, cases)
    return next(filter(None, found), ())


def advised(target: Target, d: Diagnosis, failure: Result, report: Report = quiet) -> Diagnosis:
    """`failure` is what checking the user's program gave, and `d` its diagnosis, reduced or not."""
    whole = failure.whole or failure.trial
    source = _source(d, failure, whole.module)
    settings = _Search(target, whole, report).settings_around(failure, d.culprit, whole.settings)
    return replace(d, source=source, workaround=target.spelling(whole.settings, settings) if settings else "")


def describe(d: Diagnosis) -> list[str]:
    """As lines of plain text."""
    lines = ["In your code:", *(f"  {line}" for line in d.source)] if d.source else []
    if d.workaround:
        lines += ["Workaround, with which the whole program agrees:"]
        lines += [f"  {line}" for line in d.workaround.splitlines()]
    elif d.source:
        lines.append(NO_WORKAROUND)
    return lines


def record(d: Diagnosis) -> dict[str, Any]:
    """For `--json`."""
    culprit = {"component": d.culprit.component, "pass": d.culprit.name}
    return {**culprit, "source": list(d.source), "workaround": d.workaround or None}
