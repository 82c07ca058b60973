"""A module after each pass, and what replaying it shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

from compiler.hlo.ir import Module
from compiler.hlo.verifier import require_runnable
from fuzzer.case.inputs import Inputs
from fuzzer.check.model.examine import Report, quiet
from fuzzer.check.model.subject import Subject
from fuzzer.check.sweep import why_ignored
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.targets import replay
from fuzzer.targets.replay import Stage
from fuzzer.targets.result import Result, Verdict
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Trial
from fuzzer.triage.model_replay import Suspicion, replay_by_noise


@dataclass(frozen=True)
class Recording:
    original: Module
    stages: Sequence[Stage]  # the first is the original
    inputs: Inputs
    freedoms: Freedoms
    ignored: Sequence[str] = ()  # what the target left out of the program
    subject: Subject | None = None  # if the oracle's bounds are too wide, and the noise must serve
    failure: Result | None = None  # of the user's whole program, if `original` is a piece of it
    report: Report = quiet

    @cached_property
    def replayed(self) -> replay.Replay:
        if self.subject:
            found = replay_by_noise(self.subject, self.stages[1:], self.report)
        else:
            found = replay.replay(self.original, self.stages[1:], self.inputs, self.freedoms)
        if self.ignored and not found.change:
            return replay.Replay(None, dict.fromkeys(range(len(self.stages) - 1), why_ignored(self.ignored)))
        return found

    @property
    def verdict(self) -> Verdict:
        if self.failure:
            return self.failure.verdict
        if self.replayed.change:
            return Verdict.SUSPECT if isinstance(self.replayed, Suspicion) else Verdict.WRONG
        return Verdict.INCONCLUSIVE if self.replayed.skipped or len(self.stages) < 2 else Verdict.AGREE

    def describe(self) -> str:
        if self.failure is None:
            return self.replayed.describe()
        size = self.original.instruction_count
        lines = [
            self.failure.effect.partition("\n")[0],
            f"This replays the piece of {size} instructions that shows it.",
        ]
        lines.append(self.replayed.describe())
        if not self.replayed.change:
            lines.append("`fuzz blame` looks at what comes after the HLO passes.")
        return "\n".join(filter(None, lines))

    def states(self) -> list[tuple[str, str]]:
        """Each pass, and what is known of the result after it."""
        change, skipped, states = self.replayed.change, self.replayed.skipped, ["same"]
        for place, stage in enumerate(self.stages[1:]):
            if change and stage is change.stage:
                states.append("CHANGED")
                break
            states.append(f"not judged: {skipped[place]}" if place in skipped else "same")
        return list(zip_longest((stage.name for stage in self.stages), states, fillvalue=""))


def record(target: Target, trial: Trial) -> Recording:
    require_runnable(trial.module)
    stages = [Stage(replay.INPUT, trial.module), *target.stages(trial)]
    return Recording(
        trial.module, stages, trial.inputs, target.freedoms(trial.settings), target.ignored(trial)
    )
