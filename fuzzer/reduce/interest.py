"""What makes a candidate interesting: failing as the original did, or passing the user's own check."""

import math
import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from compiler.errors import UserError
from compiler.hlo import builder as b
from fuzzer.case import arrays
from fuzzer.case.case import Case, serialize, sidecar_path, write_files
from fuzzer.case.inputs import Inputs
from fuzzer.check.check import Result, Verdict, check, confirm, passes_on, tries_to_repeat
from fuzzer.generate.inputs import choose_inputs
from fuzzer.reduce.edit import Editor, Proposal
from fuzzer.targets.llvm.blame import Blame, blame
from fuzzer.targets.llvm.matrix import FUSION_ALONE, NO_HLO_PASSES
from fuzzer.targets.settings import Settings, Values
from fuzzer.targets.target import Target, Trial
from fuzzer.triage.cause import crash_kind

_EXTRA_INPUTS = 8
_STEPS = 2000  # beyond those that the original takes
_EXPOSED = 400


def _keeps(settings: Settings, pins: Values) -> bool:
    return all(
        set(value) <= set(settings[name]) if name == "flags" else settings[name] == value
        for name, value in pins.items()
    )


class SameFailure:
    def __init__(
        self,
        targets: Sequence[Target],
        original: Result,
        culprit: Blame,
        pins: Values,
        baseline: Target | None = None,
    ) -> None:
        """One instance of the target for each candidate that is tested at once."""
        self._targets, self._original, self._culprit = targets, original, culprit
        self._pins, self._baseline = pins, baseline
        self.width = len(targets)
        self._tries = tries_to_repeat(original.repeats)
        # Most of a hang's candidates hang too, and `same_cause` has more patience.
        self._patience = 0.25 if original.verdict is Verdict.TIMEOUT else 1
        self._steps = _STEPS + 2 * original.steps

    def _alike(self, result: Result) -> bool:
        original = self._original
        if result.verdict is not original.verdict or result.phase != original.phase:
            return False
        if result.is_miscompile:  # code that has no meaning, such as a sort in no order, may well crash
            return result.counts.can_judge or not original.counts.can_judge
        return result.verdict is not Verdict.CRASH or crash_kind(result.detail) == crash_kind(original.detail)

    def __call__(self, trial: Trial, slot: int, vary_inputs: bool) -> Trial | None:
        """More inputs cost little beside the compile, and a changed program may need other values."""
        if vary_inputs and self._original.verdict is Verdict.WRONG and trial.inputs.arrays:
            more = choose_inputs(trial.module, most=_EXTRA_INPUTS)
            if more.count == _EXTRA_INPUTS:
                joined = [np.concatenate(pair) for pair in zip(trial.inputs.arrays, more.arrays, strict=True)]
                trial = replace(trial, inputs=Inputs(joined, 1 + more.count))
        for _ in range(self._tries):
            result = check(self._targets[slot], trial, patience=self._patience, steps=self._steps)
            if self._alike(result):
                return replace(result.trial, inputs=result.trial.inputs.take([0]))
        return None

    def same_cause(self, trial: Trial) -> bool:
        target = self._targets[0]
        if self._original.verdict is Verdict.TIMEOUT:
            return check(target, trial, patience=3).verdict is Verdict.TIMEOUT
        result = confirm(target, replace(self._original, trial=trial, ours=False), repeats=1)
        if result.verdict is not self._original.verdict or (
            self._baseline and not passes_on(self._baseline, result)
        ):
            return False
        return blame(target, result).culprit == self._culprit.culprit

    def first_wrong(self, e: Editor) -> Iterator[Proposal]:
        """Make every value a result. That may hide the bug, and then other passes find the place."""
        worked = [i for i in e.entry.live if i.operands and i.shape.is_array]
        worked = worked[:: len(worked) // _EXPOSED + 1]
        if self._original.verdict is Verdict.WRONG and len(worked) > 8:
            result = check(self._targets[0], e.with_root(b.pack(worked)), steps=self._steps)
            if result.mismatch:
                yield partial(e.with_root, worked[result.mismatch.output])

    def simpler_settings(self, settings: Settings) -> Iterator[Settings]:
        found = list(self._targets[0].simpler(settings))
        if self._targets[0].component == "llvm":
            found += [settings.updated({"passes_only": only}) for only in (NO_HLO_PASSES, FUSION_ALONE)]
        return (simpler for simpler in found if _keeps(simpler, self._pins))


class Command:
    """As in C-Vise: the command runs in a scratch folder that holds the candidate under the file's
    own name, and exit status 0 means that it is interesting. The path is also `{}`, or else the last
    argument."""

    def __init__(self, command: str, name: str, width: int, as_case: Callable[[Trial], Case]) -> None:
        self._name, self.width, self._as_case = name, width, as_case
        self._command, self._seconds = _anchored(command), math.inf

    def __call__(self, trial: Trial, slot: int, vary_inputs: bool) -> Trial | None:
        with tempfile.TemporaryDirectory(prefix="hlofuzz-") as folder:
            path = Path(folder, self._name)
            file = serialize(self._as_case(trial))
            write_files(path, file)
            if trial.inputs.arrays and file.sidecar is None:
                sidecar_path(path).write_bytes(
                    arrays.to_npz({f"arg{k}": x for k, x in enumerate(trial.inputs.row(0))})
                )
            quoted = shlex.quote(str(path))
            if "{}" in self._command:
                line = self._command.replace("{}", quoted)
            else:
                line = (
                    self._command
                    if self._name in self._command or "$1" in self._command
                    else f"{self._command} {quoted}"
                )
            return trial if self._run(line, folder, path) == 0 else None

    def _run(self, line: str, folder: str, path: Path) -> int | None:
        started, quiet = time.monotonic(), subprocess.DEVNULL
        process = subprocess.Popen(
            ["sh", "-c", line, "sh", path],
            cwd=folder,
            stdin=quiet,
            stdout=quiet,
            stderr=quiet,
            start_new_session=True,
        )
        try:
            status = process.wait(None if self._seconds == math.inf else self._seconds)
        except subprocess.TimeoutExpired:
            return None
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        if self._seconds == math.inf:  # the first run is the original's
            self._seconds = 10 * (time.monotonic() - started) + 10
            if status in (126, 127):
                raise UserError(f"the test command cannot be run: {self._command}")
        return status

    def same_cause(self, trial: Trial) -> bool:
        return True

    def first_wrong(self, e: Editor) -> Iterator[Proposal]:
        return iter(())

    def simpler_settings(self, settings: Settings) -> Iterator[Settings]:
        return iter(())


def _anchored(command: str) -> str:
    """Scripts that the command names relative to this folder are still found from the scratch one."""

    def anchor(word: re.Match[str]) -> str:
        path = Path(word[0])
        is_script = path.suffix not in (".hlo", ".npz", ".txt") and (
            "/" in word[0] or "." in word[0] or word.start() == 0
        )
        return shlex.quote(str(path.absolute())) if is_script and os.path.isfile(path) else word[0]

    return re.sub(r"(?<!\S)[\w.][\w./-]*(?!\S)", anchor, command)
