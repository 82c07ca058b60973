"""A module after each pass, and what replaying it shows."""

from collections.abc import Sequence
from dataclasses import dataclass

from compiler.hlo.ir import Module
from compiler.hlo.verifier import require_runnable
from fuzzer.case.inputs import Inputs
from fuzzer.oracle.freedoms import Freedoms
from fuzzer.targets import replay
from fuzzer.targets.replay import Change, Stage
from fuzzer.targets.target import Target
from fuzzer.targets.trial import Trial


@dataclass(frozen=True)
class Recording:
    original: Module
    stages: Sequence[Stage]  # the first is the original
    inputs: Inputs
    freedoms: Freedoms

    def first_change(self) -> Change | None:
        return replay.first_change(self.original, self.stages[1:], self.inputs, self.freedoms)

    def states(self, change: Change | None) -> list[tuple[str, str]]:
        """Each pass, and what is known of the result after it."""
        found: list[tuple[str, str]] = []
        for stage in self.stages:
            if change and stage is change.stage:
                return [
                    *found,
                    (stage.name, "CHANGED"),
                    *((s.name, "") for s in self.stages[len(found) + 1 :]),
                ]
            found.append(
                (stage.name, f"not interpreted: {stage.module}" if isinstance(stage.module, str) else "same")
            )
        return found


def record(target: Target, trial: Trial) -> Recording:
    require_runnable(trial.module)
    stages = [Stage(replay.INPUT, trial.module), *target.stages(trial)]
    return Recording(trial.module, stages, trial.inputs, target.freedoms(trial.settings))
