"""Reduces a user's file, keeping the best case so far on disk."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from compiler.errors import UserError
from fuzzer.case.case import Case, CaseFile, serialize, sidecar_path, write_files
from fuzzer.case.inputs import Inputs
from fuzzer.check.check import Result
from fuzzer.reduce.interest import Command
from fuzzer.reduce.reducer import Progress, Reducer
from fuzzer.targets.llvm.blame import blame
from fuzzer.targets.registry import create_target
from fuzzer.targets.settings import Settings, Values
from fuzzer.targets.target import Target, Trial
from fuzzer.triage.diagnosis import Diagnosis, reduce_failure


@dataclass(frozen=True)
class Reduced:
    text: str
    instructions: int
    tests: int
    diagnosis: Diagnosis | None = None


@dataclass
class Session:
    case: Case
    source: Path
    output: Path
    inputs_file: Path | None
    width: int
    show: Callable[[str], None]
    should_stop: Callable[[], bool]
    _saved: Trial | None = None

    def __post_init__(self) -> None:
        if self.output.resolve() == self.source.resolve() or (
            self.output.exists() and self.output.samefile(self.source)
        ):
            raise UserError(f"the output {self.output} is the file being reduced, which is never overwritten")
        given = [
            path.resolve() for path in (sidecar_path(self.source), self.inputs_file) if path and path.exists()
        ]
        if sidecar_path(self.output).resolve() in given:
            raise UserError(
                f"the output's inputs would go to {sidecar_path(self.output)}, which holds the "
                "original's; choose another name"
            )

    def _reporter(self, as_case: Callable[[Trial], Case]) -> Callable[[Progress], None]:
        def report(progress: Progress) -> None:
            if progress.best is not self._saved:
                # In one file, which can be replaced in one step.
                write_files(self.output, serialize(as_case(progress.best), inline=True))
                self._saved = progress.best
            self.show(
                f"{progress.best.module.instruction_count} instructions after {progress.tests} tests: "
                f"{progress.step}"
            )

        return report

    def _finish(
        self, file: CaseFile, instructions: int, tests: int, diagnosis: Diagnosis | None = None
    ) -> Reduced:
        write_files(self.output, file)
        return Reduced(file.text, instructions, tests, diagnosis)

    def on_target(self, target: Target, failure: Result, pins: Values, baseline: Target | None) -> Reduced:
        report = self._reporter(lambda trial: replace(failure, trial=trial).case(target, self.case.seed))
        report(Progress(failure.trial, 0, "finding the pass at fault"))
        others = [create_target(target.spec) for _ in range(self.width - 1)]
        try:
            result, culprit, tests = reduce_failure(
                [target, *others], failure, blame(target, failure), pins, baseline, report, self.should_stop
            )
        finally:
            for other in others:
                other.close()
        diagnosis = Diagnosis.of(target, result, culprit, self.case.seed, tests)
        return self._finish(diagnosis.case, diagnosis.instructions, tests, diagnosis)

    def by_command(self, command: str) -> Reduced | None:
        """None if the original is not interesting."""

        def as_case(trial: Trial) -> Case:
            return replace(
                self.case, module=trial.module, inputs=trial.inputs if trial.inputs.count else None
            )

        trial = Trial(
            self.case.module,
            Settings(),
            self.case.inputs or Inputs([], int(not self.case.module.argument_shapes)),
        )
        test, report = Command(command, self.source.name, self.width, as_case), self._reporter(as_case)
        if test(trial, 0, False) is None:
            return None
        report(Progress(trial, 1, "starting"))
        reducer = Reducer(trial, test, report, self.should_stop)
        best = reducer.run()
        return self._finish(serialize(as_case(best)), best.module.instruction_count, reducer.tests + 1)
