"""A program on one input, with what the reference gives and how noisy that is."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from compiler.hlo import limits
from compiler.hlo.ir import Module
from compiler.hlo.spmd.unrolling import on_one_device
from compiler.hlo.types import Array
from fuzzer.case.inputs import Inputs
from fuzzer.check.model.noise import Noise
from fuzzer.check.model.pieces import flattened
from fuzzer.check.model.rounding import Rounder, rounds
from fuzzer.check.model.trace import Observations, Trace

_LARGE = 1 << 22  # elements computed
_OP_ELEMENTS = 1000  # the reference takes as long to start an op as to compute so many elements
_COMPILE_ELEMENTS = 50_000  # and a compiler as long over one instruction
_LOUD_RUNS = 6
FEW_ROUNDINGS = 6


class Subject:
    """It does not depend on the target or its settings, so one serves a whole matrix."""

    def __init__(
        self,
        module: Module,
        arguments: Sequence[Array],
        steps: int = limits.LOOP_STEPS,
        report: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.module, self.arguments, self._steps, self._report = module, arguments, steps, report
        self.flat = flattened(on_one_device(module))
        self.inputs = Inputs.single(arguments)

    @cached_property
    def is_narrow(self) -> bool:
        """Whether it computes in floats so short that one op's rounding can hide a fault."""
        return any(i.type.is_narrow_float for i in self.flat.all_instructions())

    @cached_property
    def trace(self) -> Trace:
        return self.traced(Rounder(steps=self._steps))

    def traced(self, rounder: Rounder | None = None, observed: Observations | None = None) -> Trace:
        return Trace(self.flat, self.arguments, observed, rounder, self._report)

    @cached_property
    def is_shallow(self) -> bool:
        """Whether it rounds so few times that the oracle's bounds on it mean something."""
        runs = self.trace.executions
        leaves = (i for i in runs if i.opcode not in ("while", "conditional"))
        return sum(runs[i] for i in leaves if rounds(i)) <= FEW_ROUNDINGS

    @cached_property
    def _elements_computed(self) -> int:
        runs = self.trace.executions
        return sum(i.shape.size * runs[i] for i in runs if i.opcode != "get-tuple-element")

    @property
    def is_large(self) -> bool:
        """Whether the oracle would take much longer over it than a compiler does."""
        return self._elements_computed > _LARGE

    @property
    def is_quick(self) -> bool:
        """Whether running the reference once more takes no longer than about two compiles."""
        work = self._elements_computed + _OP_ELEMENTS * self.trace.executions.total()
        return work <= _COMPILE_ELEMENTS * self.flat.instruction_count

    @cached_property
    def vague(self) -> list[int]:
        """The results on which agreement says little."""
        results = enumerate(self.trace.results)
        return [k for k, noise in results if noise.is_blurred or noise.unknown > noise.value.size / 10]

    def excess(self, actual: Sequence[Array], expected: Sequence[Array] | None = None) -> float:
        """Above 1, some result departs from what is `expected`, by default the reference's."""
        centres = expected or [noise.value for noise in self.trace.results]
        triples = zip(self.trace.results, actual, centres, strict=True)
        return max((noise.excess(x, centre) for noise, x, centre in triples), default=0.0)

    def distance(self, actual: Sequence[Array], expected: Sequence[Array] | None = None) -> float:
        centres = expected or [noise.value for noise in self.trace.results]
        triples = zip(self.trace.results, actual, centres, strict=True)
        return max((noise.weighted_distance(x, centre) for noise, x, centre in triples), default=0.0)

    @cached_property
    def noise_with_ties(self) -> list[Noise]:
        """Each result's noise if near ties may also fall either way."""
        runs = [self.trace.results]
        for seed in range(_LOUD_RUNS):
            runs.append(self.traced(Rounder(seed, loud=True)).results)
        return [Noise(np.stack([noise.value for noise in same])) for same in zip(*runs, strict=True)]

    def may_be_ties(self, actual: Sequence[Array]) -> bool:
        """Whether near ties could move the results this far. Of a shallow program, ask the oracle instead."""
        if self.is_shallow:
            return False
        pairs = zip(self.noise_with_ties, actual, strict=True)
        return all(noise.excess(x, singly=False) <= 1 for noise, x in pairs)
