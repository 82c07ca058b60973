"""A module after each pass, and what replaying it shows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

from compiler.hlo.ir import Module
from compiler.hlo.verifier import require_runnable
from fuzzer.case.inputs import Inputs
from fuzzer.check.sweep import why_ignored
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.targets import replay
from fuzzer.targets.replay import Stage
from fuzzer.targets.result import Verdict
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Trial


@dataclass(frozen=True)
class Recording:
    original: Module
    stages: Sequence[Stage]  # the first is the original
    inputs: Inputs
    freedoms: Freedoms
    ignored: Sequence[str] = ()  # what the target left out of the program

    @cached_property
    def replayed(self) -> replay.Replay:
        found = replay.replay(self.original, self.stages[1:], self.inputs, self.freedoms)
        if self.ignored and not found.change:
            return replay.Replay(None, dict.fromkeys(range(len(self.stages) - 1), why_ignored(self.ignored)))
        return found

    @property
    def verdict(self) -> Verdict:
        if self.replayed.change:
            return Verdict.WRONG
        return Verdict.INCONCLUSIVE if self.replayed.skipped or len(self.stages) < 2 else Verdict.AGREE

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
