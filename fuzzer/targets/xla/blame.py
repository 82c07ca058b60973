"""Blame within XLA: replay of its per-pass dumps, then its switches."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from compiler.errors import UserError
from fuzzer.oracle.judge import expect
from fuzzer.targets import replay
from fuzzer.targets.blame import OWN_COMPILER, Blame
from fuzzer.targets.cause import crash_kind
from fuzzer.targets.result import CERTAIN, Repeats, Result, Verdict, judge
from fuzzer.targets.settings import Values, describe
from fuzzer.targets.trial import Ending, Trial
from fuzzer.targets.xla.dumps import PARTITIONER, PIPELINE_START, dumped_stages
from fuzzer.targets.xla.freedoms import XLA
from fuzzer.targets.xla.runner import XlaRunner, passes_started
from fuzzer.targets.xla.settings import XlaSettings

IMPORT = "stablehlo-import"
_EMITTER = "emitter"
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


class Dumped(NamedTuple):
    stages: list[replay.Stage]
    log: str


def dump(runner: XlaRunner, trial: Trial, fresh: bool = False, logged: bool = False) -> Dumped:
    with tempfile.TemporaryDirectory(prefix="hlofuzz-") as folder:
        options = {"xla_dump_to": folder, "xla_dump_hlo_pass_re": ".*", "xla_dump_hlo_as_text": True}
        large = {"xla_dump_large_constants": True} if runner.takes("xla_dump_large_constants", True) else {}
        reply = runner.request(trial, fresh, extra=options | large, logged=logged)
        if reply.failed and not fresh:  # an earlier run may have damaged that process's heap
            return dump(runner, trial, True, logged)
        try:
            found = dumped_stages(Path(folder), 1)
        except UserError:
            found = []
    named = [replay.Stage(IMPORT, stage.source) if stage.name == replay.INPUT else stage for stage in found]
    return Dumped(named, reply.log)


def stages(runner: XlaRunner, trial: Trial) -> list[replay.Stage]:
    return dump(runner, trial).stages


def _cured(runner: XlaRunner, result: Result, values: Values) -> bool:
    trial = replace(result.trial, settings=result.trial.settings.updated({**values, "screen": False}))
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


def _stopped_in(result: Result, dumped: Dumped) -> str:
    """The pass in which a compile ended, or after which the verifier ended it."""
    if verified := re.match(r"invalid HLO after ([^\s,:]+)", result.detail):
        return verified[1]
    if "[hlo verifier]" in result.detail and {s.name for s in dumped.stages} <= {IMPORT, PIPELINE_START}:
        return IMPORT
    # XLA dumps only after a pass that changed something, so the dumps do not show which came next.
    started = passes_started(dumped.log)
    return started[-1] if started else f"after-{dumped.stages[-1].name}"


def blame(runner: XlaRunner, result: Result) -> Blame:
    """A failure that shows on one device too is not the partitioner's."""
    if result.our_fault:
        return Blame(OWN_COMPILER, "reference", (result.detail,))
    if not runner.prepare(result.trial).partitioner:
        return _blame(runner, result)
    trial = replace(result.trial, settings=result.trial.settings.updated({"devices": 1, "screen": False}))
    outcome = runner.run(trial)
    alone = judge(trial, expect(trial.module, trial.inputs, XLA), outcome)
    if alone.verdict is result.verdict and crash_kind(alone.detail) == crash_kind(result.detail):
        found, remark = _blame(runner, replace(alone, repeats=result.repeats)), "It fails on one device too."
    else:
        found, remark = _blame(runner, result), f"On one device: {alone.verdict}. {alone.detail}"
        if outcome.ending is Ending.RAN and not alone.verdict.is_failure:
            remark = f"It {'is right' if alone.verdict.is_pass else 'runs'} on one device."
    return replace(found, evidence=(*found.evidence, remark))


def _blame(runner: XlaRunner, result: Result) -> Blame:
    trial, has_died = result.trial, result.verdict is not Verdict.WRONG
    dumped = dump(runner, trial, fresh=has_died, logged=has_died and result.phase != "run")
    stages, evidence = dumped.stages, [result.detail] if has_died else []
    if not stages:
        return Blame("xla", IMPORT, (*evidence, "XLA stopped before its first pass."))
    last = stages[-1]
    if has_died and last.name != "final":
        name = _stopped_in(result, dumped)
        where = name.replace("-", " ", 1) if name.startswith("after-") else f"in {name}"
        return Blame("xla", name, (*evidence, f"It stopped {where}."), last.text)
    # A module that runs as it stands takes the place of another, so the dumps before that are not its own.
    if runner.prepare(trial).optimized:
        return _by_switches(runner, result, last, [*evidence, "It ran as it stands, past all HLO passes."])
    replayed = replay.replay(trial.module, stages, trial.inputs, XLA)
    evidence.append(replayed.describe())
    if change := replayed.change:
        return Blame("xla", change.stage.name, tuple(evidence), change.before.text, change.stage.text)
    unjudged = [stages[place].name for place in replayed.skipped]
    if last.name in unjudged:
        evidence.append(f"So the fault may be in an HLO pass. The first not judged is {unjudged[0]}.")
    return _by_switches(runner, result, last, evidence, PARTITIONER if PARTITIONER in unjudged else _EMITTER)


def _by_switches(
    runner: XlaRunner, result: Result, last: replay.Stage, evidence: Sequence[str], otherwise: str = _EMITTER
) -> Blame:
    for name, values in _switches(result.trial.settings):
        if (name != _TRIP_COUNTS or "known_trip_count" in last.text) and _cured(runner, result, values):
            return Blame("xla", name, (*evidence, f"It is right with {describe(values)}."), last.text)
    return Blame("xla", otherwise, (*evidence, "None of XLA's switches avoids it."), last.text)
