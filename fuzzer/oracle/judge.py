"""What a program may give on its inputs, and whether what it gave is that."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from compiler.hlo import limits
from compiler.hlo.ir import Module
from compiler.hlo.types import Array, type_of
from compiler.interpreter.evaluator import with_batch
from fuzzer.case.inputs import Inputs
from fuzzer.oracle import tiles
from fuzzer.oracle.allowed import errors, is_plain, per_row, value_of, wide
from fuzzer.oracle.evaluator import Oracle
from fuzzer.oracle.freedoms import Freedoms


class Counts(NamedTuple):
    """Of result elements."""

    exact: int = 0
    bounded: int = 0
    undetermined: int = 0

    @staticmethod
    def of(results: Sequence[Array]) -> "Counts":
        inexact = sum(int(np.count_nonzero(x["error"])) for x in results if not is_plain(x))
        unknown = sum(int(np.isinf(x["error"]).sum()) for x in results if not is_plain(x))
        return Counts(sum(x.size for x in results) - inexact, inexact - unknown, unknown)

    @property
    def can_judge(self) -> bool:
        """A result that has no elements is trivially right; one with no known elements is not."""
        return self.exact + self.bounded > 0 or not self.undetermined

    def plus(self, other: "Counts") -> "Counts":
        return Counts(*(a + b for a, b in zip(self, other, strict=True)))


@dataclass(frozen=True)
class Expectation:
    """Holds only the inputs on which the program is safe to run."""

    freedoms: Freedoms
    inputs: Inputs
    results: Sequence[Array]
    rows: Array  # which of the inputs that were offered these are
    steps: int
    out_of_steps: bool

    @staticmethod
    def of(oracle: Oracle, inputs: Inputs, results: Sequence[Array]) -> "Expectation":
        results = [with_batch(x, inputs.count) for x in results]
        safe = np.flatnonzero(~oracle.unsafe)
        if len(safe) < inputs.count:
            inputs, results = inputs.take(safe), [x[safe] for x in results]
        out_of_steps = oracle.steps > oracle.step_limit
        return Expectation(oracle.freedoms, inputs, results, safe, oracle.steps, out_of_steps)

    @cached_property
    def counts(self) -> Counts:
        return Counts.of(self.results)

    @property
    def can_judge(self) -> bool:
        return self.inputs.count > 0 and self.counts.can_judge

    def wrong_rows(self, actual: Sequence[Array]) -> Array:
        wrong = np.zeros(self.inputs.count, bool)
        for wanted, got in zip(self.results, actual, strict=True):
            if not (is_plain(wanted) and wanted.tobytes() == got.tobytes()):
                wrong |= per_row(outside(wanted, got, self.freedoms))
        return wrong


def expect(module: Module, inputs: Inputs, freedoms: Freedoms, steps: int = limits.LOOP_STEPS) -> Expectation:
    oracle = Oracle(freedoms, inputs.count, steps)
    with np.errstate(all="ignore"):
        arguments = [oracle.admit(x) for x in inputs.arrays]
    return Expectation.of(oracle, inputs, oracle.run(module, arguments, inputs.count))


def _same(x: Array, y: Array, freedoms: Freedoms) -> Any:
    if x.dtype.kind == "c":
        return _same(x.real, y.real, freedoms) & _same(x.imag, y.imag, freedoms)
    signs = freedoms.unsigned_zeros | (np.signbit(x) == np.signbit(y))
    return ((x == y) & signs) | (np.isnan(x) & np.isnan(y))


def outside(wanted: Array, actual: Array, freedoms: Freedoms) -> Array:
    """The elements of `actual` that `wanted` does not allow."""
    return tiles.elementwise(partial(_outside, freedoms), wanted, actual)


def _outside(freedoms: Freedoms, wanted: Array, actual: Array) -> Array:
    error = errors(wanted)
    if not type_of(actual).is_inexact:
        return np.asarray((value_of(wanted) != actual) & (error == 0))
    with np.errstate(all="ignore"):
        x, y = wide(wanted), wide(actual)
        within = np.where(error == 0, _same(x, y, freedoms), np.abs(x - y) <= error)
    return np.asarray(~within & (error < np.inf))
