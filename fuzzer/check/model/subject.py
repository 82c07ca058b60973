"""A program on one input, with what the reference gives and how noisy that is."""

from collections.abc import Sequence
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
from fuzzer.check.model.trace import Trace

_LARGE = 1 << 22  # elements computed
_LOUD_RUNS = 6
_FEW_ROUNDINGS = 6


class Subject:
    """It does not depend on the target or its settings, so one serves a whole matrix."""

    def __init__(self, module: Module, arguments: Sequence[Array], steps: int = limits.LOOP_STEPS) -> None:
        self.module, self.arguments, self._steps = module, arguments, steps
        self.flat = flattened(on_one_device(module))
        self.inputs = Inputs.single(arguments)

    @cached_property
    def is_narrow(self) -> bool:
        """Whether it computes in floats so short that one op's rounding can hide a fault."""
        return any(i.type.is_narrow_float for i in self.flat.all_instructions())

    @cached_property
    def trace(self) -> Trace:
        return Trace(self.flat, self.arguments, rounder=Rounder(steps=self._steps))

    @cached_property
    def is_shallow(self) -> bool:
        """Whether it rounds so few times that the oracle's bounds on it mean something."""
        runs = self.trace.executions
        leaves = (i for i in runs if i.opcode not in ("while", "conditional"))
        return sum(runs[i] for i in leaves if rounds(i)) <= _FEW_ROUNDINGS

    @cached_property
    def is_large(self) -> bool:
        """Whether the oracle would take much longer over it than a compiler does."""
        runs = self.trace.executions
        return sum(i.shape.size * runs[i] for i in runs if i.opcode != "get-tuple-element") > _LARGE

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
            runs.append(Trace(self.flat, self.arguments, rounder=Rounder(seed, loud=True)).results)
        return [Noise(np.stack([noise.value for noise in same])) for same in zip(*runs, strict=True)]

    def may_be_ties(self, actual: Sequence[Array]) -> bool:
        """Whether near ties could move the results this far. Of a shallow program, ask the oracle instead."""
        if self.is_shallow:
            return False
        pairs = zip(self.noise_with_ties, actual, strict=True)
        return all(noise.excess(x, singly=False) <= 1 for noise, x in pairs)
