"""Reduces a user's file, keeping the best case so far on disk."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from compiler.errors import UserError
from fuzzer.case.case import Case, CaseFile, serialize, sidecar_path, write_files
from fuzzer.case.inputs import Inputs
from fuzzer.check.search import NotFailingError
from fuzzer.reduce.command import Command
from fuzzer.reduce.reducer import Progress, Reducer
from fuzzer.reduce.suspicion import pursue
from fuzzer.targets.diagnosis import Diagnosis
from fuzzer.targets.registry import open_target
from fuzzer.targets.result import Result, Verdict
from fuzzer.targets.settings import Settings
from fuzzer.targets.trial import Trial
from fuzzer.triage.advice import advised
from fuzzer.triage.diagnose import Effort, diagnose
from fuzzer.triage.failure import TargetConfig


@dataclass(frozen=True)
class Reduced:
    text: str
    instructions: int
    tests: int
    diagnosis: Diagnosis | None = None
    suspicion: str = ""  # if the case still departs from the reference, but is not proved wrong


@dataclass
class FileReduction:
    case: Case
    source: Path
    output: Path
    inputs_file: Path | None
    width: int
    show: Callable[[str], None]
    should_stop: Callable[[], bool]
    _saved: Trial | None = None
    _tests: int = 0

    def __post_init__(self) -> None:
        if self.output.resolve() == self.source.resolve() or (
            self.output.exists() and self.output.samefile(self.source)
        ):
            raise UserError(f"the output {self.output} is the file being reduced, which is never overwritten")
        given = [
            path.resolve() for path in (sidecar_path(self.source), self.inputs_file) if path and path.exists()
        ]
        beside = sidecar_path(self.output)
        if beside.resolve() in given or (beside.exists() and not self.output.exists()):
            raise UserError(f"the output's inputs would replace {beside}; choose another name")

    def _reporter(self, as_case: Callable[[Trial], Case]) -> Callable[[Progress], None]:
        def report(progress: Progress) -> None:
            if progress.best is not self._saved:
                # In one file, which can be replaced in one step.
                write_files(self.output, serialize(as_case(progress.best), inline=True))
                self._saved = progress.best
            self._tests = progress.tests
            self.show(str(progress))

        return report

    def _finish(
        self, file: CaseFile, instructions: int, tests: int, diagnosis: Diagnosis | None = None
    ) -> Reduced:
        write_files(self.output, file)
        return Reduced(file.text, instructions, tests, diagnosis)

    def on_target(self, config: TargetConfig, failure: Result) -> Reduced:
        report = self._reporter(lambda trial: open_target(config.target).case_of(trial, self.case.seed))
        target = open_target(config.target)
        report(Progress(failure.trial, 0, "starting"))
        if failure.verdict is Verdict.SUSPECT:
            failure = pursue(target, failure, report, self.should_stop)
        if failure.verdict is Verdict.SUSPECT:
            file, size = serialize(target.case_of(failure.trial)), failure.trial.module.instruction_count
            return replace(self._finish(file, size, self._tests), suspicion=failure.describe())
        diagnosis = diagnose(
            config, failure, self.case.seed, Effort(math.inf, self.width, report, self.should_stop)
        )
        if not self.should_stop():
            diagnosis = advised(target, diagnosis, failure, self.show)
        return self._finish(diagnosis.case, diagnosis.instructions, diagnosis.tests, diagnosis)

    def by_command(self, command: str) -> Reduced:
        def as_case(trial: Trial) -> Case:
            return replace(
                self.case, module=trial.module, inputs=trial.inputs if trial.inputs.count else None
            )

        trial = Trial(
            self.case.module,
            Settings(),
            self.case.inputs or Inputs([], int(not self.case.module.argument_shapes)),
        )
        test, report = (
            Command(command, self.source.name, self.width, as_case, self.should_stop),
            self._reporter(as_case),
        )
        if test(trial, 0, False) is None:
            if self.should_stop():
                raise KeyboardInterrupt
            raise NotFailingError(
                "it is not interesting: the test does not exit 0 on it, as hlofuzz prints it."
            )
        report(Progress(trial, 1, "starting"))
        reducer = Reducer(trial, test, report, self.should_stop)
        best = reducer.run()
        return self._finish(serialize(as_case(best)), best.module.instruction_count, reducer.tests + 1)
