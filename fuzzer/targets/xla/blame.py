"""Blame within XLA: replay of its per-pass dumps, then its switches."""

import re
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from compiler.errors import UserError
from fuzzer.check.check import Result, Verdict, check
from fuzzer.targets import replay
from fuzzer.targets.blame import Blame
from fuzzer.targets.settings import Values, XlaOptions, describe
from fuzzer.targets.target import Trial
from fuzzer.targets.xla.target import XlaTarget

IMPORT = "stablehlo-import"
_TRIP_COUNTS = "while-loop-trip-count-annotator"  # it only leaves a note, which the run time trusts


def _switches(options: XlaOptions) -> Iterator[tuple[str, Values]]:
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


def stages(target: XlaTarget, trial: Trial, fresh: bool = False) -> list[replay.Stage]:
    with tempfile.TemporaryDirectory(prefix="hlofuzz-") as folder:
        dump = {"xla_dump_to": folder, "xla_dump_hlo_pass_re": ".*", "xla_dump_hlo_as_text": True}
        large = {"xla_dump_large_constants": True} if target.takes("xla_dump_large_constants", True) else {}
        if target.request(trial, fresh, extra=dump | large).failed and not fresh:
            return stages(target, trial, fresh=True)  # an earlier run may have damaged that process's heap
        try:
            found = replay.dumped_stages(Path(folder), 1)
        except UserError:
            return []
    return [replay.Stage(IMPORT, stage.source) if stage.name == replay.INPUT else stage for stage in found]


def _cured(target: XlaTarget, result: Result, values: Values) -> bool:
    trial = replace(result.trial, settings=result.trial.settings.updated(values))
    old, new = result.trial.settings, trial.settings
    if (target.options(new), new.xla.donate) == (target.options(old), old.xla.donate):
        return False
    failed, runs = result.repeats
    # Whether damage to memory ends in a crash depends on what the process has done, and a deadlock on timing.
    fresh = result.verdict is not Verdict.WRONG and result.phase == "run"
    tries = 5 if failed < runs or fresh else 1
    return all(check(target, trial, fresh=fresh).verdict.exit_status == 0 for _ in range(tries))


def blame(target: XlaTarget, result: Result) -> Blame:
    trial, dumped = result.trial, stages(target, result.trial, fresh=result.verdict is not Verdict.WRONG)
    evidence = [] if result.verdict is Verdict.WRONG else [result.detail]
    if not trial.module.is_scheduled and (
        change := replay.first_change(trial.module, dumped, trial.inputs, target.freedoms(trial.settings))
    ):
        return Blame(
            "xla", change.stage.name, (*evidence, change.describe()), change.before.text, change.stage.text
        )
    if not dumped:
        return Blame("xla", IMPORT, (*evidence, "XLA stopped before its first pass."))
    last = dumped[-1].text
    if result.verdict is not Verdict.WRONG and dumped[-1].name != "final":
        # XLA dumps only after a pass that changed something, so the dumps do not show which came next.
        started = re.findall(r"(?m)\] +HLO pass (.+)$", target.request(trial, logged=True).log)
        name = started[-1].strip() if started else f"after-{dumped[-1].name}"
        return Blame("xla", name, (*evidence, f"It stopped {'in ' * bool(started)}{name}."), last)
    unread = [stage.name for stage in dumped if isinstance(stage.module, str)]
    evidence.append(
        f"No dump that can be interpreted changes the result; {len(unread)} cannot be, from {unread[0]} on."
        if unread
        else "No HLO pass changes the result."
    )
    for name, values in _switches(trial.settings.xla):
        if (name != _TRIP_COUNTS or "known_trip_count" in last) and _cured(target, result, values):
            return Blame(
                "xla",
                name,
                (*evidence, f"It is right with {describe(values)}."),
                last,
            )
    return Blame("xla", "emitter", (*evidence, "None of XLA's switches avoids it."), last)
