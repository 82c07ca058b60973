"""Reduces a user's file, keeping the best case so far on disk."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from compiler.errors import UserError
from fuzzer.blame.blame import blame
from fuzzer.case import Case, CaseFile, serialize, sidecar_path, write_files
from fuzzer.check import Result
from fuzzer.diagnose import Diagnosis, reduce_failure
from fuzzer.oracle.judge import Inputs
from fuzzer.reduce.interest import Command
from fuzzer.reduce.reducer import Progress, Reducer
from fuzzer.settings import Settings, Values
from fuzzer.targets.registry import create_target
from fuzzer.targets.target import Job, Target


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
    _saved: Job | None = None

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

    def _reporter(self, as_case: Callable[[Job], Case]) -> Callable[[Progress], None]:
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
        report = self._reporter(lambda job: replace(failure, job=job).case(target, self.case.seed))
        report(Progress(failure.job, 0, "finding the pass at fault"))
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

        def as_case(job: Job) -> Case:
            return replace(self.case, module=job.module, inputs=job.inputs if job.inputs.count else None)

        job = Job(
            self.case.module,
            Settings(),
            self.case.inputs or Inputs([], int(not self.case.module.argument_shapes)),
        )
        test, report = Command(command, self.source.name, self.width, as_case), self._reporter(as_case)
        if test(job, 0, False) is None:
            return None
        report(Progress(job, 1, "starting"))
        reducer = Reducer(job, test, report, self.should_stop)
        best = reducer.run()
        return self._finish(serialize(as_case(best)), best.module.instruction_count, reducer.tests + 1)
