"""Makes candidates: a case with some change, and whatever must change with it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from compiler.errors import UserError
from compiler.hlo import builder as b
from compiler.hlo.ir import Computation, Instruction, Module, post_order
from compiler.hlo.rewrite import map_computations, rewrite
from compiler.hlo.shape import flatten
from compiler.hlo.verifier import require_runnable
from compiler.interpreter import Interpreter
from compiler.interpreter.context import Value
from fuzzer.case.inputs import Inputs
from fuzzer.generate.values import Flavour, draw
from fuzzer.targets.trial import Trial

T = TypeVar("T")
Proposal = Callable[[], Trial | None]  # may raise InvalidHloError, which is as good as None
_TRACE_STEPS = 20_000


class _Tracer(Interpreter):
    """Where it cannot run an op, it makes up the result."""

    def evaluate(self, i: Instruction, operands: Sequence[Value]) -> Value:
        try:
            return super().evaluate(i, operands)
        except (KeyError, UserError, TypeError):
            bits = np.random.PCG64(0)
            leaves = i.shape.leaves()
            return i.shape.nest(
                draw(bits, s.type, s.dims, [Flavour.SMALL]) if s.is_array else None for s in leaves
            )


class Editor:
    """Edits of one case, which has exactly one input, or none if the user's test supplies its own."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.module, self.entry = trial, trial.module, trial.module.entry
        self.has_inputs = trial.inputs.count > 0
        leaves = iter(trial.inputs.arrays)
        parameters = self.entry.parameters if self.has_inputs else ()
        self.arguments: dict[Instruction, Value] = {p: p.shape.nest(leaves) for p in parameters}

    @cached_property
    def traced(self) -> Mapping[Instruction, Value]:
        """The reference's value of each live instruction of the entry."""
        with np.errstate(all="ignore"):
            return _Tracer(_TRACE_STEPS).values(self.entry, list(self.arguments.values()))

    def as_parameter(self, i: Instruction, given: dict[Instruction, Value]) -> Instruction:
        """A new parameter that holds what `i` computes. Its value is added to `given`."""
        parameter = replace(b.parameter(-1, i.shape), name=i.name and f"was_{i.name}")
        if self.has_inputs:
            given[parameter] = self.traced[i]
        return parameter

    def with_root(
        self,
        root: Instruction,
        given: Mapping[Instruction, Value] | None = None,
        module: Module | None = None,
    ) -> Trial:
        """Drops what `root` does not need, and numbers the parameters that are left."""
        order = post_order([root])
        parameters = sorted(
            (i for i in order if i.opcode == "parameter"), key=lambda p: p.attrs["number"] % (1 << 30)
        )
        numbers = {p: k for k, p in enumerate(parameters)}

        def renumber(i: Instruction) -> Instruction | None:
            return (
                i.with_attrs(number=numbers[i]) if i in numbers and i.attrs["number"] != numbers[i] else None
            )

        entry = rewrite(Computation(self.entry.name, tuple(order), root), renumber)
        values = {**self.arguments, **(given or {})}
        arrays = [x for p in parameters for x in flatten(values[p])] if self.has_inputs else []
        return Trial(
            (module or self.module).with_entry(entry),
            self.trial.settings,
            Inputs(arrays, self.trial.inputs.count),
        )

    def substituted(
        self,
        computation: Computation,
        rule: Callable[[Instruction, Instruction], Instruction | None],
        given: Mapping[Instruction, Value] | None = None,
    ) -> Trial:
        """`rule` sees each instruction as it was, and with its operands already replaced."""
        new: dict[Instruction, Instruction] = {}
        for i in computation.live:
            current = i.with_operands([new[operand] for operand in i.operands])
            new[i] = rule(i, current) or current
        root = new[computation.root]
        if computation is self.entry:
            return self.with_root(root, given)
        edited = Computation.of(computation.name, root, computation.parameters)
        # Callees come first, so `computation` is met before anything that it calls can have changed.
        return self.with_module(map_computations(self.module, lambda c: edited if c is computation else c))

    def with_module(self, module: Module) -> Trial:
        """`module` has the same parameters."""
        given = dict(zip(module.entry.parameters, self.arguments.values(), strict=False))
        return self.with_root(module.entry.root, given, module)

    def instructions(self) -> Iterator[tuple[Computation, Instruction]]:
        """Users before what they use: a change there removes the most."""
        for computation in reversed(self.module.computations):
            for i in reversed(computation.live):
                yield computation, i

    def replacing(
        self, computation: Computation, old: Instruction, make: Callable[[Instruction], Instruction | None]
    ) -> Trial:
        return self.substituted(computation, lambda i, current: make(current) if i is old else None)

    @cached_property
    def is_runnable(self) -> bool:
        try:
            require_runnable(self.module)
        except UserError:
            return False
        return True


def chunks(items: Sequence[T], smallest: int = 1) -> Iterator[Sequence[T]]:
    """All of the items, then halves, then quarters, and so on."""
    size = len(items)
    while size >= max(smallest, 1):
        yield from (items[start : start + size] for start in range(0, len(items), size))
        size = 0 if size == 1 else (size + 1) // 2
