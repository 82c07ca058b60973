"""Finds the first of IREE's passes after which the IR, as we interpret it, gives a wrong result."""

import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from compiler.errors import UnsupportedError
from compiler.hlo.types import Array
from fuzzer.case.inputs import Inputs
from fuzzer.oracle.judge import Expectation
from fuzzer.targets.iree.mlir.interpreter import interpret
from fuzzer.targets.iree.mlir.reader import read_module
from fuzzer.targets.iree.mlir.tensors import OutOfBoundsError
from fuzzer.targets.iree.runner import ENTRY, IreeRunner, compile_seconds
from fuzzer.targets.iree.settings import IreeSettings
from fuzzer.targets.replay import ForeignStage, Stage, UndefinedError
from fuzzer.targets.trial import Trial

IMPORT = "import"
_AFTER_EACH_CHANGE = (
    "--mlir-print-ir-after-all",
    "--mlir-print-ir-after-change",
    "--mlir-print-ir-module-scope",
)
_HEADER = re.compile(r"(?m)^// -----// IR Dump (?:After|Before) (?:\S+: |\S+ \()([\w-]+).*\n")


class Dump(NamedTuple):
    pass_name: str
    text: str


class Reading(NamedTuple):
    is_wrong: bool
    why: str = ""


def dumps_in(log: str) -> list[Dump]:
    parts = _HEADER.split(log)
    return [Dump(name, text.strip() + "\n") for name, text in zip(parts[1::2], parts[2::2], strict=True)]


class Replay:
    def __init__(self, runner: IreeRunner, trial: Trial[IreeSettings]) -> None:
        self._runner, self._trial = runner, trial
        self._seconds = 3 * compile_seconds(trial.module)  # printing is slow
        self.source = runner.source(trial.module)

    def dumps_through(self, phase: str) -> list[Dump]:
        """Constant expressions are left for run time, since evaluating them is a whole compile of its own."""
        flags = (*self._trial.settings.with_switch("no-const-eval").flags(), *_AFTER_EACH_CHANGE)
        reply = self._runner.compile(self.source, flags, self._seconds, last_phase=phase)
        if reply.value is None or not (dumps := dumps_in(reply.log)):
            raise UnsupportedError(f"IREE does not show its IR after the phase {phase}")
        return dumps

    def dumps_from_import(self) -> list[Dump]:
        """What the import from StableHLO leaves, and then each change until dispatch creation ends."""
        imported, dumps = self.dumps_through("input")[-1], self.dumps_through("dispatch-creation")
        # The log keeps only its end, so it may have lost the import's dumps.
        start = dumps.index(imported) + 1 if imported in dumps else 0
        return [Dump(IMPORT, imported.text), *dumps[start:]]

    def results(self, dump: Dump, inputs: Inputs) -> list[Array]:
        """Raises UnsupportedError if the IR cannot be interpreted, or UndefinedError."""
        if not (generic := self._runner.transform(dump.text, "linalg-generalize-named-ops", self._seconds)):
            raise UnsupportedError("IREE cannot read the IR back")
        shapes = self._trial.module.result_shapes
        try:
            parsed = read_module(generic)
            rows = [interpret(parsed, ENTRY, inputs.row(k), shapes) for k in range(inputs.count)]
        except OutOfBoundsError as error:
            raise UndefinedError(str(error)) from None
        except (LookupError, TypeError, ValueError) as error:  # another release may spell an op otherwise
            raise UnsupportedError(f"the IR has a form that is not known here: {error!r}") from None
        return list(map(np.stack, zip(*rows, strict=True)))

    def stages(self) -> list[Stage]:
        return [ForeignStage(*dump, partial(self.results, dump)) for dump in self.dumps_from_import()]

    def read(self, dump: Dump, expectation: Expectation) -> Reading:
        """Raises UnsupportedError if the IR cannot be interpreted."""
        try:
            is_wrong = bool(expectation.wrong_rows(self.results(dump, expectation.inputs)).any())
        except UndefinedError as error:
            return Reading(True, f"has undefined behaviour: {error}")
        return Reading(is_wrong, "gives a wrong result" if is_wrong else "")

    def first_wrong(self, dumps: Sequence[Dump], expectation: Expectation) -> tuple[Dump, Dump, int]:
        """Bisects between a first dump that is right and a last that is wrong.

        Gives the last right one, the first wrong one, and how many between them cannot be interpreted.
        """
        left = list(range(len(dumps)))
        while len(left) > 2:
            middle = len(left) // 2
            try:
                is_wrong = self.read(dumps[left[middle]], expectation).is_wrong
                left = left[: middle + 1] if is_wrong else left[middle:]
            except UnsupportedError:
                del left[middle]
        return dumps[left[0]], dumps[left[-1]], max(left[-1] - left[0] - 1, 0)
