"""Blame within XLA: replay of its per-pass dumps, then its switches."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from compiler.errors import UserError
from fuzzer.oracle.judge import expect
from fuzzer.targets import replay
from fuzzer.targets.blame import Blame
from fuzzer.targets.result import CERTAIN, Repeats, Result, Verdict, judge
from fuzzer.targets.settings import Values, describe
from fuzzer.targets.trial import Trial
from fuzzer.targets.xla.dumps import PARTITIONER, dumped_stages
from fuzzer.targets.xla.freedoms import XLA
from fuzzer.targets.xla.runner import XlaRunner, passes_started
from fuzzer.targets.xla.settings import XlaSettings

IMPORT = "stablehlo-import"
_TRIP_COUNTS = "while-loop-trip-count-annotator"  # it only leaves a note, which the run time trusts


def _switches(options: XlaSettings) -> Iterator[tuple[str, Values]]:
    """What replay cannot see, each with the switch that takes it out of the way. The narrowest come first."""
    yield "ynn-fusion", {"library_fusions": False}
    yield _TRIP_COUNTS, {"xla_passes_off": (_TRIP_COUNTS,)}
    for mode in options.xla_modes:
        yield mode, {"xla_modes": tuple(other for other in options.xla_modes if other != mode)}
    yield "donation", {"donate": False}
    yield "llvm", {"opt": 0}
    if options.fusion_emitters:
        yield "fusion-emitter", {"fusion_emitters": False}
        yield "fusion-emitter", {"xla_passes_off": ("fusion",)}


def stages(runner: XlaRunner, trial: Trial, fresh: bool = False) -> list[replay.Stage]:
    with tempfile.TemporaryDirectory(prefix="hlofuzz-") as folder:
        dump = {"xla_dump_to": folder, "xla_dump_hlo_pass_re": ".*", "xla_dump_hlo_as_text": True}
        large = {"xla_dump_large_constants": True} if runner.takes("xla_dump_large_constants", True) else {}
        if runner.request(trial, fresh, extra=dump | large).failed and not fresh:
            return stages(runner, trial, fresh=True)  # an earlier run may have damaged that process's heap
        try:
            found = dumped_stages(Path(folder), 1)
        except UserError:
            return []
    return [replay.Stage(IMPORT, stage.source) if stage.name == replay.INPUT else stage for stage in found]


def _cured(runner: XlaRunner, result: Result, values: Values) -> bool:
    trial = replace(result.trial, settings=result.trial.settings.updated(values))
    old, new = result.trial, trial
    if (runner.options(new.settings), runner.prepare(new)) == (
        runner.options(old.settings),
        runner.prepare(old),
    ):
        return False
    # Whether damage to memory ends in a crash depends on what the process has done, and a deadlock on
    # timing. So such a failure counts as flaky, however often it has repeated.
    fresh = result.verdict is not Verdict.WRONG and result.phase == "run"
    repeats = Repeats(3, 4) if fresh and result.repeats.tries(CERTAIN) == 1 else result.repeats
    expectation = expect(trial.module, trial.inputs, XLA)
    runs = (judge(trial, expectation, runner.run(trial, fresh)) for _ in range(repeats.tries(CERTAIN)))
    return all(run.verdict.is_pass for run in runs)


def _stopped_in(runner: XlaRunner, result: Result, dumped: Sequence[replay.Stage]) -> str | None:
    """The pass in which a compile ended, or after which the verifier ended it."""
    if verified := re.match(r"invalid HLO after ([^\s,:]+)", result.detail):
        return verified[1]
    if "[hlo verifier]" in result.detail and {stage.name for stage in dumped} <= {IMPORT, "pipeline-start"}:
        return IMPORT
    started = passes_started(runner.request(result.trial, logged=True).log)
    return started[-1] if started else None


def blame(runner: XlaRunner, result: Result) -> Blame:
    """A failure that shows on one device too is not the partitioner's."""
    if not runner.prepare(result.trial).partitioner:
        return _blame(runner, result)
    trial = replace(result.trial, settings=result.trial.settings.updated({"devices": 1}))
    alone = judge(trial, expect(trial.module, trial.inputs, XLA), runner.run(trial))
    if alone.verdict is result.verdict:
        found, remark = _blame(runner, replace(alone, repeats=result.repeats)), "It fails on one device too."
    else:
        found = _blame(runner, result)
        remark = "It is right on one device." if alone.verdict.is_pass else f"On one device: {alone.verdict}."
    return replace(found, evidence=(*found.evidence, remark))


def _blame(runner: XlaRunner, result: Result) -> Blame:
    trial, dumped = result.trial, stages(runner, result.trial, fresh=result.verdict is not Verdict.WRONG)
    evidence = [] if result.verdict is Verdict.WRONG else [result.detail]
    replayed = replay.replay(trial.module, dumped, trial.inputs, XLA)
    # A module that runs as it stands takes the place of another, so the dumps before that are not its own.
    if (change := replayed.change) and not runner.prepare(trial).optimized:
        return Blame(
            "xla", change.stage.name, (*evidence, change.describe()), change.before.text, change.stage.text
        )
    if not dumped:
        return Blame("xla", IMPORT, (*evidence, "XLA stopped before its first pass."))
    last = dumped[-1].text
    if result.verdict is not Verdict.WRONG and dumped[-1].name != "final":
        # XLA dumps only after a pass that changed something, so the dumps do not show which came next.
        if name := _stopped_in(runner, result, dumped):
            return Blame("xla", name, (*evidence, f"It stopped in {name}."), last)
        return Blame(
            "xla", f"after-{dumped[-1].name}", (*evidence, f"It stopped after {dumped[-1].name}."), last
        )
    unread = [dumped[place].name for place in replayed.skipped]
    evidence.append("It ran as it stands, past all HLO passes." if replayed.change else replayed.describe())
    for name, values in _switches(trial.settings):
        if (name != _TRIP_COUNTS or "known_trip_count" in last) and _cured(runner, result, values):
            return Blame("xla", name, (*evidence, f"It is right with {describe(values)}."), last)
    culprit = PARTITIONER if PARTITIONER in unread else "emitter"
    return Blame("xla", culprit, (*evidence, "None of XLA's switches avoids it."), last)
