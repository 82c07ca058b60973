"""Replay for a program too deep for the oracle: each stage is held to the original's rounding noise."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from compiler.errors import UserError
from compiler.hlo.literal import scalar_texts
from compiler.hlo.types import Array
from compiler.interpreter import interpret
from fuzzer.check.model.examine import Report
from fuzzer.check.model.subject import Subject
from fuzzer.targets.replay import INPUT, Change, Replay, Stage


@dataclass(frozen=True)
class Suspicion(Replay):
    """Its change is far beyond the noise, which proves nothing."""

    def describe(self) -> str:
        return (
            f"{super().describe()}\nThat is far beyond rounding noise, but the oracle cannot prove it wrong. "
            "`fuzz check` on the program, with a target, cuts out a piece that it can."
        )


def _results(subject: Subject, stage: Stage) -> list[Array] | str:
    """Or why there are none."""
    if isinstance(module := stage.module, str):
        return module
    original = subject.module
    if (module.argument_shapes, module.result_shapes) != (original.argument_shapes, original.result_shapes):
        return "its arguments or results are not the program's"
    try:
        return interpret(module, subject.arguments)
    except UserError as error:
        return str(error)


def _change(subject: Subject, before: Stage, stage: Stage, results: Sequence[Array]) -> Change:
    noises = subject.trace.results
    worst = max(range(len(results)), key=lambda k: noises[k].excess(results[k]))
    was, now = noises[worst].value, results[worst]
    place = tuple(map(int, np.unravel_index(noises[worst].distances(now).argmax(), now.shape)))
    old, new = (scalar_texts(np.asarray(x[place]))[0] for x in (was, now))
    return Change(before, stage, f"out{worst}", (0, *place), old, new)


def replay_by_noise(subject: Subject, stages: Sequence[Stage], report: Report) -> Replay:
    before, skipped = Stage(INPUT, subject.module), dict[int, str]()
    for place, stage in enumerate(stages):
        if stage.source is before.source:
            continue
        report(f"interpreting stage {place + 1} of {len(stages)}, {stage.name}")
        if isinstance(results := _results(subject, stage), str):
            skipped[place] = results
        elif subject.excess(results) > 1 and not subject.may_be_ties(results):
            return Suspicion(_change(subject, before, stage, results), skipped)
        else:
            before = stage
    if subject.vague:
        return Replay(
            None, dict.fromkeys(range(len(stages)), "some results are NaN, or mostly rounding noise")
        )
    return Replay(None, skipped)
